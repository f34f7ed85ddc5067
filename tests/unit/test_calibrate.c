/* Calibration's arithmetic against plain references in double, and its place in dnk_model_convert. */
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "calibrate/feedback.h"
#include "calibrate/study.h"
#include "platform/memory.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/numbers.h"
#include "support/tiny_model.h"

/* No size is a whole number of bands, groups or sections. */
enum { DEPTH = 300, CHANNELS = 70, MOST_ROWS = 600, DEAD = 7 };
#define DAMPING 0.1F

typedef struct sample {
    dnk_team team;
    size_t rows;
    float x[MOST_ROWS][DEPTH];
    float weights[CHANNELS][DEPTH];
    double exact[DEPTH][DEPTH]; /* H plus the damping, by place. */
    dnk_levels levels;
    dnk_moments moments;
} sample;

static void sum_exactly(sample *s) {
    double trace = 0;
    for (size_t i = 0; i < DEPTH; i++) {
        for (size_t j = 0; j < DEPTH; j++) {
            for (size_t row = 0; row < s->rows; row++) {
                const double factor = s->levels.factors[row];
                s->exact[i][j] += factor * factor * s->x[row][s->moments.order[i]] * s->x[row][s->moments.order[j]];
            }
        }
        trace += s->exact[i][i];
    }
    for (size_t i = 0; i < DEPTH; i++) {
        for (size_t j = 0; j < DEPTH; j++) s->exact[i][j] = s->exact[i][j] * DEPTH / trace + (i == j ? DAMPING : 0);
    }
}

/* Neighbouring inputs are correlated, some are large, one is dead, and the first row is huge. */
static sample *sample_create(size_t rows) {
    sample *s = calloc(1, sizeof *s);
    require(s);
    dnk_random random = {rows};
    s->rows = rows;
    for (size_t row = 0; row < rows; row++) {
        float *x = s->x[row];
        random_floats(&random, row ? 1 : 1000, DEPTH, x);
        for (size_t k = 1; k < DEPTH; k++) x[k] += 0.9F * x[k - 1];
        for (size_t k = 0; k < DEPTH; k += 37) x[k] *= 5;
        x[DEAD] = 0;
    }
    for (size_t channel = 1; channel < CHANNELS; channel++) random_floats(&random, 1, DEPTH, s->weights[channel]);
    const dnk_inputs inputs = {.x = s->x[0], .rows = rows, .depth = DEPTH};
    assert_ok(dnk_team_create(2, &s->team, &test_error));
    assert_ok(dnk_levels_measure(&s->team, &inputs, &s->levels, &test_error));
    assert_ok(dnk_moments_measure(&s->team, &inputs, &s->levels, NULL, &s->moments, &test_error));
    assert_ok(dnk_moments_factor(&s->team, DAMPING, &s->moments, &test_error));
    sum_exactly(s);
    return s;
}

static void sample_destroy(sample *s) {
    dnk_moments_free(&s->moments);
    dnk_levels_free(&s->levels);
    dnk_team_free(&s->team);
    free(s);
}

static double upper(const sample *s, size_t i, size_t j) {
    return s->moments.values[i * s->moments.stride + j];
}

TEST(the_factors_multiply_to_the_moments_even_if_those_are_singular) {
    static const size_t rows[] = {5, MOST_ROWS};
    for (size_t c = 0; c < DNK_COUNT_OF(rows); c++) {
        sample *s = sample_create(rows[c]);
        assert_int_equal(s->moments.order[0], DEAD);
        assert_true(s->levels.factors[0] < 0.01F && s->levels.factors[1] == 1);
        for (size_t i = 0; i < DEPTH; i++) {
            assert_true(i == 0 || s->exact[i][i] > s->exact[i - 1][i - 1] - 1e-4);
            for (size_t j = i; j < DEPTH; j++) {
                double sum = 0;
                for (size_t k = 0; k <= i; k++) sum += upper(s, k, i) * s->moments.weights[k] * upper(s, k, j);
                assert_near(sum, s->exact[i][j], 1e-4 * sqrt(s->exact[i][i] * s->exact[j][j]));
            }
        }
        sample_destroy(s);
    }
}

static double cost(const sample *s, const double *errors) {
    double sum = 0;
    for (size_t i = 0; i < DEPTH; i++) {
        for (size_t j = 0; j < DEPTH; j++) sum += errors[i] * s->exact[i][j] * errors[j];
    }
    return sum;
}

static double nearest_value(const dnk_matrix *packed, size_t channel, size_t depth, double wanted, double *out_step) {
    dnk_block block;
    packed->layout->read_block(packed, channel / DNK_PANEL, depth / packed->group, &block);
    const double middle = dnk_format_middle(packed->format);
    const double zero = (double)block.zeros[channel % DNK_PANEL] * packed->format->zero_step;
    const double scale = block.scales[channel % DNK_PANEL];
    assert_true(zero == round(zero));
    *out_step = fabs(scale);
    return scale * (fmin(fmax(round(wanted / scale + zero), -middle), middle - 1) - zero);
}

/* Each weight is the nearest on its grid to where the earlier errors move it. Returns the cost of plain rounding. */
static double check_channel(const sample *s, const dnk_matrix *packed, size_t channel, const double *errors) {
    double plain[DEPTH];
    for (size_t place = 0; place < DEPTH; place++) {
        const size_t depth = s->moments.order[place];
        const double weight = s->weights[channel][depth];
        double wanted = weight;
        double step = 0;
        for (size_t k = place + 1; k < DEPTH; k++) wanted += upper(s, place, k) * errors[k];
        const double best = nearest_value(packed, channel, depth, wanted, &step);
        assert_near(fabs(weight - errors[place] - wanted), fabs(best - wanted), 1e-3 * step);
        plain[place] = weight - nearest_value(packed, channel, depth, weight, &step);
    }
    return cost(s, plain);
}

static double check_feedback(const sample *s, dnk_packing packing) {
    const dnk_matrix source = {
        &dnk_layout_rows, CHANNELS, DEPTH, {(const uint8_t *)s->weights, sizeof s->weights}, .dtype = DNK_F32};
    const dnk_panels panels = dnk_panels_measure(packing.format, packing.group, CHANNELS, DEPTH);
    dnk_region bytes;
    dnk_matrix packed;
    double loss = 0;
    name_case("%s", packing.format->name);
    assert_ok(dnk_region_create(panels.count * panels.panel_bytes, "panels", &bytes, &test_error));
    assert_ok(dnk_feedback_pack(&s->team, &source, &s->moments, &packing, bytes.data, &loss, &test_error));
    assert_ok(dnk_panels_open(packing.format, packing.group, CHANNELS, DEPTH, (dnk_bytes){bytes.data, bytes.size},
                              &packed, &test_error));
    double total = 0;
    for (size_t channel = 0; channel < CHANNELS; channel++) {
        float values[DEPTH];
        double errors[DEPTH];
        dnk_matrix_read(&packed, channel, 0, DEPTH, values);
        for (size_t i = 0; i < DEPTH; i++) {
            errors[i] = s->weights[channel][s->moments.order[i]] - values[s->moments.order[i]];
        }
        const double own = cost(s, errors);
        total += own;
        if (channel == 0) assert_true(own == 0);
        if (channel % 23 == 1 || channel == CHANNELS - 1) {
            assert_true(own < 0.7 * check_channel(s, &packed, channel, errors));
        }
    }
    assert_near(loss, total, 1e-3 * total);
    dnk_region_free(&bytes);
    return loss;
}

TEST(feedback_follows_its_rule_and_beats_plain_rounding) {
    sample *s = sample_create(MOST_ROWS);
    const double four = check_feedback(s, (dnk_packing){.format = &dnk_format_q4, .group = 64});
    const double five = check_feedback(s, (dnk_packing){.format = &dnk_format_q5_0, .group = 32});
    const double six = check_feedback(s, (dnk_packing){.format = &dnk_format_q6_k, .group = 16});
    assert_true(five < 0.35 * four && six < 0.35 * five);
    sample_destroy(s);
}

TEST(bytes_go_where_they_save_most_and_stay_within_the_budget) {
    const dnk_subject subject = {.forms = {{.bytes = 40, .loss = 16}, {.bytes = 50, .loss = 4}, {.bytes = 80}},
                                 .form_count = 3};
    dnk_subject subjects[] = {subject, subject, subject, subject};
    subjects[0].sensitivity = 1;
    subjects[1].sensitivity = 100;
    subjects[2].sensitivity = subjects[3].sensitivity = 2;
    subjects[3].follows = true;
    static const size_t cases[][5] = {
        {100, 0, 0, 0, 0}, {170, 0, 1, 0, 0}, {190, 0, 1, 1, 1}, {220, 0, 2, 1, 1}, {999, 2, 2, 2, 2}};
    for (size_t c = 0; c < DNK_COUNT_OF(cases); c++) {
        dnk_budget_spend(subjects, 4, cases[c][0]);
        for (size_t i = 0; i < 4; i++) assert_int_equal(subjects[i].chosen, cases[c][1 + i]);
    }
}

/* ---- Through the API ---- */

typedef struct watcher {
    uint64_t stop_at;
    uint64_t last;
} watcher;

static bool watch(void *context, uint64_t done, uint64_t total) {
    watcher *w = context;
    assert_true(total == 1000 && done >= w->last && done <= total && w->last < w->stop_at);
    w->last = done;
    return done < w->stop_at;
}

TEST(a_cancel_in_any_stage_leaves_nothing) {
    const dnk_path model = tiny_model_create((tiny_model){.context = 8});
    const dnk_path folder = folder_create();
    static const uint64_t stops[] = {1, 100, 500, 800, 1000};
    for (size_t i = 0; i < DNK_COUNT_OF(stops); i++) {
        watcher w = {.stop_at = stops[i]};
        const dnk_model_options options = {
            .struct_size = sizeof options, .threads = 1, .progress = watch, .user_data = &w, .calibration = "self"};
        assert_fails(dnk_model_convert(model.text, &options, folder_path(&folder, "out.dnk").text, &test_error),
                     DNK_CANCELLED, "cancelled");
        assert_int_equal(folder_count(&folder), 0);
    }
    const dnk_model_options options = {.struct_size = sizeof options, .calibration = "self"};
    dnk_model *opened = NULL;
    assert_fails(dnk_model_open(model.text, &options, &opened, &test_error), DNK_INVALID_ARGUMENT, "dnk_model_convert");
    folder_remove(&folder);
    folder_remove(&model);
}

TEST(inputs_that_are_not_finite_are_refused) {
    const float x[] = {1, 2, INFINITY, 4};
    dnk_team team;
    dnk_levels levels;
    assert_ok(dnk_team_create(1, &team, &test_error));
    assert_fails(dnk_levels_measure(&team, &(dnk_inputs){.x = x, .rows = 2, .depth = 2}, &levels, &test_error),
                 DNK_INVALID_MODEL, "not finite");
    dnk_levels_free(&levels);
    dnk_team_free(&team);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_factors_multiply_to_the_moments_even_if_those_are_singular),
        cmocka_unit_test(feedback_follows_its_rule_and_beats_plain_rounding),
        cmocka_unit_test(bytes_go_where_they_save_most_and_stay_within_the_budget),
        cmocka_unit_test(a_cancel_in_any_stage_leaves_nothing),
        cmocka_unit_test(inputs_that_are_not_finite_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
