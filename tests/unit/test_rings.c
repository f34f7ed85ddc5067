/* Sequences of a model whose local layers are rings. The CPU's hold whole pages, which is more than they promise, so
 * the texts are long enough to wrap them. */
#include "base/random.h"
#include "base/size.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/numbers.h"
#include "support/spy.h"
#include "support/tiny_model.h"

enum { WINDOW = 58, CHUNK = 6, RING = WINDOW + CHUNK, REACH = CHUNK + 1, LONG = 150, TEXT = 500, KEEP = 4 };

typedef struct rig {
    dnk_path folder;
    dnk_model *judge;
    dnk_model *model;
    dnk_sequence *sequence;
    spy seen;
} rig;

static int32_t text[TEXT];

/* With two layers, the first is global. A shift with no capacity is none. */
static void rig_open(rig *r, size_t layers, uint32_t shift_capacity) {
    const char *config = layers == 1
                             ? "{\"use_sliding_window\": true, \"sliding_window\": 58, \"max_window_layers\": 0}"
                             : "{\"use_sliding_window\": true, \"sliding_window\": 58, \"max_window_layers\": 1}";
    r->folder = tiny_model_create(
        (tiny_model){.architecture = TINY_QWEN2, .hidden = 32, .intermediate = 32, .layers = layers, .config = config});
    r->judge = judge_create(&r->folder);
    r->model = judge_open(
        &r->folder, (dnk_model_options){.device = "cpu", .threads = 1, .chunk = CHUNK, .context = shift_capacity});
    spy_attach(&r->seen, r->model);
    require(r->seen.program->rings && r->seen.program->layers[layers - 1].window == WINDOW);
    const dnk_sequence_options options = {.struct_size = sizeof options, .shift = shift_capacity != 0};
    assert_ok(dnk_sequence_create(r->model, &options, &r->sequence, &test_error));
    judge_make_tokens(1, text, TEXT);
}

static void rig_close(rig *r) {
    dnk_sequence_destroy(r->sequence);
    dnk_model_close(r->model);
    dnk_model_close(r->judge);
    folder_remove(&r->folder);
}

static void restart(rig *r, size_t count) {
    spy_reset(&r->seen, 0);
    assert_ok(dnk_sequence_rewind(r->sequence, 0, &test_error));
    assert_ok(dnk_sequence_append(r->sequence, text, count, &test_error));
    spy_reset(&r->seen, 0);
}

static void judge_held(const rig *r) {
    judge_sequence(r->judge, r->sequence, dnk_sequence_tokens(r->sequence), dnk_sequence_length(r->sequence));
}

TEST(a_rewind_runs_the_kept_tokens_again_only_past_the_rings_reach) {
    static const struct {
        size_t held, kept, run;
    } cases[] = {{LONG, LONG - REACH, 1},
                 {LONG, LONG - REACH - 1, LONG - REACH},
                 {LONG, 70, 71},
                 {RING, 1, 1},
                 {RING + 1, 1, 2}};
    rig r;
    rig_open(&r, 2, 0);
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        restart(&r, cases[i].held);
        assert_ok(dnk_sequence_rewind(r.sequence, cases[i].kept, &test_error));
        assert_int_equal(r.seen.steps, 0);
        assert_ok(dnk_sequence_append(r.sequence, &text[TEXT - 1], 1, &test_error));
        assert_int_equal(r.seen.tokens, cases[i].run);
        assert_int_equal(r.seen.steps, dnk_divide_up(cases[i].run, CHUNK));
        judge_held(&r);
    }
    rig_close(&r);
}

TEST(short_rewinds_add_up) {
    rig r;
    rig_open(&r, 2, 0);
    restart(&r, LONG);
    for (size_t length = LONG - 1; length >= LONG - REACH; length--) {
        assert_ok(dnk_sequence_rewind(r.sequence, length, &test_error));
        spy_reset(&r.seen, 0);
        judge_held(&r); /* Its logits run the last token. */
        assert_int_equal(r.seen.tokens, length > LONG - REACH ? 1 : length);
    }
    rig_close(&r);
}

TEST(assign_reports_as_reused_only_what_it_does_not_run) {
    rig r;
    rig_open(&r, 2, 0);
    for (size_t shared = LONG - REACH - 1; shared <= LONG - REACH; shared++) {
        int32_t edited[LONG];
        memcpy(edited, text, sizeof edited);
        edited[shared] ^= 1;
        restart(&r, LONG);
        size_t reused = 0;
        assert_ok(dnk_sequence_assign(r.sequence, edited, LONG, &reused, &test_error));
        assert_int_equal(reused, shared == LONG - REACH ? shared : 0);
        assert_int_equal(r.seen.tokens, LONG - reused);
        judge_sequence(r.judge, r.sequence, edited, LONG);
    }
    rig_close(&r);
}

TEST(an_interrupted_append_may_have_overwritten_the_rings) {
    rig r;
    rig_open(&r, 2, 0);
    for (size_t i = 0; i < 4; i++) {
        const size_t steps = i % 2 ? 9 : 1;
        restart(&r, 80);
        spy_reset(&r.seen, steps);
        r.seen.cancels = i < 2 ? r.sequence : NULL;
        assert_int_equal(dnk_sequence_append(r.sequence, text + 200, 60, NULL),
                         i < 2 ? DNK_CANCELLED : DNK_DEVICE_ERROR);
        spy_reset(&r.seen, 0);
        assert_ok(dnk_sequence_append(r.sequence, text + 80, 1, &test_error));
        assert_int_equal(r.seen.tokens, steps == 1 ? 1 : 81);
        judge_sequence(r.judge, r.sequence, text, 81);
    }
    rig_close(&r);
}

/* With one layer, a row depends only on its token and position, so a shifted sequence must equal a fresh one. */
TEST(a_shift_moves_rings_if_their_windows_lie_past_the_kept_tokens) {
    static const struct {
        uint32_t capacity;
        bool in_place;
    } cases[] = {{RING, true},
                 {RING + 1, false},
                 {KEEP + 2 * (WINDOW - 1) - 1, false},
                 {KEEP + 2 * (WINDOW - 1), true},
                 {LONG, true}};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        rig r;
        rig_open(&r, 1, cases[i].capacity);
        dnk_model_info info = {.struct_size = sizeof info};
        assert_ok(dnk_model_describe(r.model, &info, &test_error));
        assert_int_equal(info.shifts_in_place, cases[i].in_place);
        restart(&r, cases[i].capacity);
        for (size_t shift = 0; shift < 2; shift++) {
            assert_ok(dnk_sequence_append(r.sequence, text + 200, 1, &test_error));
            const size_t length = dnk_sequence_length(r.sequence);
            assert_int_equal(r.seen.tokens, cases[i].in_place ? 1 : length);
            judge_held(&r);
            assert_ok(dnk_sequence_append(r.sequence, text + 300, cases[i].capacity - length, &test_error));
            spy_reset(&r.seen, 0);
        }
        rig_close(&r);
    }
}

TEST(global_layers_move_with_the_rings_as_they_do_on_the_reference) {
    rig r;
    rig_open(&r, 2, LONG);
    const dnk_sequence_options options = {.struct_size = sizeof options, .max_tokens = LONG, .shift = true};
    dnk_sequence *sides[2] = {r.sequence, NULL};
    const float *logits[2];
    assert_ok(dnk_sequence_create(r.judge, &options, &sides[1], &test_error));
    for (size_t side = 0; side < 2; side++) {
        assert_ok(dnk_sequence_append(sides[side], text, 240, &test_error));
        assert_ok(dnk_sequence_logits(sides[side], &logits[side], &test_error));
    }
    assert_int_equal(r.seen.tokens, 240);
    for (size_t i = 0; i < TINY_VOCABULARY; i++) assert_near(logits[0][i], logits[1][i], 2e-4);
    dnk_sequence_destroy(sides[1]);
    rig_close(&r);
}

TEST(any_mix_of_calls_and_failures_leaves_a_sound_cache) {
    rig r;
    rig_open(&r, 1, 130);
    dnk_random random = {7};
    for (size_t turn = 0; turn < 80; turn++) {
        spy_reset(&r.seen, turn % 3 ? 0 : (size_t)random_between(&random, 1, 8));
        const size_t length = dnk_sequence_length(r.sequence);
        const int kind = random_between(&random, 0, 5);
        if (kind == 0) {
            dnk_sequence_rewind(r.sequence, length - dnk_min(length, (size_t)random_between(&random, 0, 12)), NULL);
        } else if (kind == 1) {
            dnk_sequence_assign(r.sequence, text, (size_t)random_between(&random, 120, 200), NULL, NULL);
        } else {
            dnk_sequence_append(r.sequence, text + turn, (size_t)random_between(&random, 1, 40), NULL);
        }
        spy_reset(&r.seen, 0);
        assert_ok(dnk_sequence_append(r.sequence, text + turn, 1, &test_error));
        judge_held(&r);
    }
    rig_close(&r);
}

TEST(verify_compares_only_the_rows_that_both_sides_hold) {
    rig r;
    rig_open(&r, 2, 0);
    const dnk_model_options options = {
        .struct_size = sizeof options, .threads = 1, .chunk = 70, .device = "cpu", .weights = "f32", .kv = "f32"};
    dnk_verification result = {.struct_size = sizeof result};
    assert_ok(dnk_model_verify(r.folder.text, &options, &result, &test_error));
    require(result.ok && result.cache_error < 1e-3F);
    rig_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rewind_runs_the_kept_tokens_again_only_past_the_rings_reach),
        cmocka_unit_test(short_rewinds_add_up),
        cmocka_unit_test(assign_reports_as_reused_only_what_it_does_not_run),
        cmocka_unit_test(an_interrupted_append_may_have_overwritten_the_rings),
        cmocka_unit_test(a_shift_moves_rings_if_their_windows_lie_past_the_kept_tokens),
        cmocka_unit_test(global_layers_move_with_the_rings_as_they_do_on_the_reference),
        cmocka_unit_test(any_mix_of_calls_and_failures_leaves_a_sound_cache),
        cmocka_unit_test(verify_compares_only_the_rows_that_both_sides_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
