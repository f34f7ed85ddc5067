#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "support/check.h"
#include "support/guarded.h"
#include "support/kernel_checks.h"
#include "support/numbers.h"

enum { PAGE = DNK_SCORE_BLOCK, ROWS = DNK_ATTENTION_ROWS, WIDEST = DNK_CODED_SPANS * DNK_CODED_SPAN, SHAPES = 6 };

static const size_t widths[] = {16, 48, 64, 80, 128, 272, WIDEST};

void check_hadamard(const dnk_kernels *kernels) {
    dnk_random random = {11};
    for (size_t count = 16; count <= WIDEST; count *= 2) {
        name_case("%zu values", count);
        float given[WIDEST];
        random_floats(&random, 2, count, given);
        float *x = guarded_copy(given, count * sizeof *x);
        kernels->attention->hadamard(x, count);
        for (size_t i = 0; i < count; i++) {
            double sum = 0;
            for (size_t k = 0; k < count; k++) sum += __builtin_parityl(i & k) ? -given[k] : given[k];
            assert_near(x[i], sum / sqrt((double)count), 2e-6);
        }
        guarded_free(x);
    }
}

/* Besides noise, those that strain narrow sums when they meet themselves or their opposites: all of the length in
 * every channel, in one 16-bit sum, in a few pairs, or in one pair. */
static void make_vector(dnk_random *random, size_t shape, size_t width, float *x) {
    const float size = (float)random_between(random, 1, 999) * (random_between(random, 0, 1) ? 0.01F : -0.01F);
    random_floats(random, size, width, x);
    for (size_t i = 0; i < width && shape > 1; i++) {
        const bool filled[SHAPES] = {[2] = true, [3] = i % 4 < 2, [4] = i % 4 >= 2 && i < 12, [5] = i >= width - 2};
        x[i] = filled[shape] ? size : 0;
    }
}

void check_coded_vectors(const dnk_kernels *kernels) {
    static const float specials[] = {NAN, INFINITY, -INFINITY};
    dnk_random random = {12};
    for (size_t n = 0; n < DNK_COUNT_OF(widths) * SHAPES * 3; n++) {
        const size_t width = widths[n / 3 / SHAPES];
        const dnk_coded_role role = (dnk_coded_role)(n % 3);
        name_case("width %zu, shape %zu, role %d", width, n / 3 % SHAPES, role);
        float *x = guarded_create(width * sizeof *x);
        dnk_coded_vector *coded = guarded_create(dnk_coded_vector_bytes(width));
        make_vector(&random, n / 3 % SHAPES, width, x);
        kernels->attention->quantize(x, width, role, coded);
        int largest = 0;
        for (size_t i = 0; i < width; i++) {
            assert_near((double)coded->codes[i] * coded->scale, x[i], 0.5001 * coded->scale);
            largest = abs(coded->codes[i]) > largest ? abs(coded->codes[i]) : largest;
        }
        assert_in_range(largest, role == DNK_CODED_VALUE ? 123 : 27, 127);
        require(dnk_coded_scale(coded->scale, 0) == coded->scale);

        x[random_between(&random, 0, (int)width - 1)] = specials[n / 3 % 3];
        kernels->attention->quantize(x, width, role, coded);
        require(!isfinite(coded->scale));
        memset(x, 0, width * sizeof *x);
        kernels->attention->quantize(x, width, role, coded);
        require(coded->scale == 0);
        guarded_free(coded);
        guarded_free(x);
    }
}

static dnk_coded_page *create_keys(const dnk_attention_kernels *kernels, size_t width, dnk_random *random) {
    dnk_coded_page *keys = guarded_create(dnk_coded_page_bytes(width));
    dnk_coded_vector *key = guarded_create(dnk_coded_vector_bytes(width));
    for (size_t position = 0; position < PAGE; position++) {
        float x[WIDEST];
        make_vector(random, position % SHAPES, width, x);
        kernels->quantize(x, width, DNK_CODED_KEY, key);
        keys->scales[position] = position == 17 ? NAN : key->scale;
        for (size_t i = 0; i < width; i++) {
            keys->codes[dnk_key_code_index(width, position, i)] = (uint8_t)key->codes[i] ^ kernels->key_flip;
        }
    }
    guarded_free(key);
    return keys;
}

static void check_scores(const dnk_attention_kernels *kernels, const dnk_coded_page *keys, size_t width, size_t rows,
                         dnk_random *random) {
    uint8_t *queries = guarded_create(rows * dnk_coded_vector_bytes(width));
    float *scores = guarded_create(rows * PAGE * sizeof *scores);
    for (size_t row = 0; row < rows; row++) {
        float x[WIDEST];
        make_vector(random, (row + rows) % SHAPES, width, x);
        kernels->quantize(x, width, DNK_CODED_QUERY, (void *)(queries + row * dnk_coded_vector_bytes(width)));
    }
    kernels->score((const void *)queries, rows, width, keys, scores);
    for (size_t n = 0; n < rows * PAGE; n++) {
        const dnk_coded_vector *query = dnk_coded_vector_at((const void *)queries, width, n / PAGE);
        double sum = 0;
        for (size_t i = 0; i < width; i++) {
            sum += query->codes[i] * (int8_t)(keys->codes[dnk_key_code_index(width, n % PAGE, i)] ^ kernels->key_flip);
        }
        const double expected = sum * query->scale * keys->scales[n % PAGE];
        assert_near(scores[n], expected, 3e-7 * fabs(expected));
    }
    guarded_free(scores);
    guarded_free(queries);
}

void check_coded_scores(const dnk_kernels *kernels) {
    dnk_random random = {13};
    for (size_t i = 0; i < DNK_COUNT_OF(widths); i++) {
        dnk_coded_page *keys = create_keys(kernels->attention, widths[i], &random);
        for (size_t rows = 1; rows <= ROWS; rows++) {
            name_case("%zu rows of %zu", rows, widths[i]);
            check_scores(kernels->attention, keys, widths[i], rows, &random);
        }
        guarded_free(keys);
    }
}

/* Even scores over some of the page, for the largest total that rounding can give; or noise, from flat to peaked. */
static void make_scores(dnk_random *random, float *scores) {
    static const float reaches[] = {0, 0, 0.5F, 3, 12, 200};
    const int kind = random_between(random, 0, DNK_COUNT_OF(reaches) - 1);
    random_floats(random, reaches[kind], PAGE, scores);
    const size_t hidden = kind % 2 ? (size_t)random_between(random, 0, PAGE - 1) : 0;
    for (size_t i = 0; i < hidden; i++) scores[kind == 3 ? i : PAGE - 1 - i] = -INFINITY;
}

/* The first two channels of each strip have the largest codes at every position. */
static dnk_coded_page *create_values(size_t width, bool even, dnk_random *random) {
    dnk_coded_page *values = guarded_create(dnk_coded_page_bytes(width));
    for (size_t position = 0; position < PAGE; position++) {
        values->scales[position] = even ? 0.02F : (float)random_between(random, 0, 99) / 1000;
        for (size_t i = 0; i < width; i++) {
            const int code = i % 16 == 0 ? 127 : i % 16 == 1 ? -127 : random_between(random, -127, 127);
            values->codes[dnk_value_code_index(position, i)] = (uint8_t)code;
        }
    }
    return values;
}

static void check_row_weights(const float *scores, const dnk_coded_page *values, dnk_softmax old, dnk_softmax fresh,
                              const dnk_page_weights *weights) {
    double largest = old.largest;
    for (size_t i = 0; i < PAGE; i++) largest = scores[i] > largest ? scores[i] : largest;
    assert_near(fresh.largest, largest, 0);
    const double keep = exp(old.largest - largest);
    assert_near(weights->keep, keep, keep == 1 ? 0 : 2e-4 * keep + 1e-19);
    double total = old.total * keep;
    double mass = 0;
    for (size_t i = 0; i < PAGE; i++) {
        const double expected = exp(scores[i] - largest) * values->scales[i];
        assert_near((double)weights->codes[i] * weights->step, expected, 0.5 * weights->step + 2e-4 * expected + 1e-19);
        require(isfinite(scores[i]) || weights->codes[i] == 0);
        total += exp(scores[i] - largest);
        mass += expected;
    }
    require(weights->step <= mass / 127 + 1e-30);
    assert_near(fresh.total, total, 2e-4 * total);
}

void check_coded_weights(const dnk_kernels *kernels) {
    dnk_random random = {14};
    for (size_t n = 0; n < 10 * ROWS; n++) {
        const size_t rows = n % ROWS + 1;
        dnk_coded_page *values = create_values(16, n % 5 == 0, &random);
        dnk_softmax *softmax = guarded_create(rows * sizeof *softmax);
        dnk_page_weights *weights = guarded_create(rows * sizeof *weights);
        for (size_t row = 0; row < rows; row++) softmax[row] = (dnk_softmax){-INFINITY, 0};
        for (size_t page = 0; page < 4; page++) {
            name_case("case %zu, page %zu", n, page);
            float given[ROWS][PAGE];
            dnk_softmax old[ROWS];
            memcpy(old, softmax, rows * sizeof *old);
            for (size_t row = 0; row < rows; row++) make_scores(&random, given[row]);
            const size_t spoiled = page == 3 ? n / ROWS % rows : ROWS;
            if (page == 3) given[spoiled][n] = NAN;
            float *scores = guarded_copy(given, rows * sizeof *given);
            kernels->attention->weigh(scores, rows, values, softmax, weights);
            for (size_t row = 0; row < rows; row++) {
                if (row != spoiled) check_row_weights(given[row], values, old[row], softmax[row], &weights[row]);
            }
            require(page < 3 || isnan(softmax[spoiled].total));
            guarded_free(scores);
        }
        guarded_free(weights);
        guarded_free(softmax);
        guarded_free(values);
    }
}

static void check_mix(const dnk_attention_kernels *kernels, const dnk_coded_page *values, size_t width, size_t rows,
                      dnk_random *random) {
    float scores[ROWS * PAGE];
    dnk_softmax softmax[ROWS];
    for (size_t row = 0; row < rows; row++) {
        make_scores(random, scores + row * PAGE);
        softmax[row] = (dnk_softmax){-0.5F, 1};
    }
    dnk_page_weights *weights = guarded_create(rows * sizeof *weights);
    kernels->weigh(scores, rows, values, softmax, weights);
    float before[ROWS * WIDEST];
    random_floats(random, 2, rows * width, before);
    float *sums = guarded_copy(before, rows * width * sizeof *sums);
    kernels->mix(weights, rows, width, values, sums);
    for (size_t n = 0; n < rows * width; n++) {
        const dnk_page_weights *row = &weights[n / width];
        double sum = 0;
        for (size_t i = 0; i < PAGE; i++) {
            sum += row->codes[i] * (int8_t)values->codes[dnk_value_code_index(i, n % width)];
        }
        assert_near(sums[n], (double)before[n] * row->keep + sum * row->step, 3e-7 * (2 + fabs(sum * row->step)));
    }
    guarded_free(sums);
    guarded_free(weights);
}

void check_coded_mixes(const dnk_kernels *kernels) {
    dnk_random random = {15};
    for (size_t n = 0; n < 2 * DNK_COUNT_OF(widths); n++) {
        dnk_coded_page *values = create_values(widths[n / 2], n % 2, &random);
        for (size_t rows = 1; rows <= ROWS; rows++) {
            name_case("%zu rows of %zu", rows, widths[n / 2]);
            check_mix(kernels->attention, values, widths[n / 2], rows, &random);
        }
        guarded_free(values);
    }
}
