/* Which steps a sequence asks for, and what it does when one fails, seen through a back end that wraps a real one. */
#include "api/model.h"
#include "base/size.h"
#include "generate/shifting.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/tiny_model.h"

enum { CHUNK = 4, CONTEXT = 64 };

typedef struct spy {
    dnk_program program;
    dnk_program *inner;
    size_t steps;
    size_t tokens;
    size_t rows;
    size_t fault_step; /* Counted from 1. It spoils its cache slots and its logits, and returns `fault`. */
    dnk_status fault;  /* Unless this is DNK_IO_ERROR, a request to cancel arrives during that step. */
} spy;

static const char *device;
static dnk_path folder;
static dnk_model *judge;
static dnk_model *model;
static dnk_backend backend;
static spy seen;
static dnk_history history;
static int32_t tokens[CONTEXT];

static dnk_status spy_create_state(const dnk_program *program, size_t capacity, dnk_state **out, dnk_error *err) {
    const dnk_program *inner = ((const spy *)program)->inner;
    return inner->backend->create_state(inner, capacity, out, err);
}

static dnk_status spy_step(dnk_program *program, const dnk_step *step, dnk_error *err) {
    spy *self = (spy *)program;
    require(step->segment_count == 1 && step->segments->count <= CHUNK);
    self->tokens += step->segments->count;
    self->rows += step->segments->wanted;
    if (++self->steps != self->fault_step) return self->inner->backend->step(self->inner, step, err);

    static const int32_t junk[CHUNK] = {0};
    dnk_segment segment = step->segments[0];
    segment.tokens = junk;
    const dnk_step spoiled = {.segments = &segment, .segment_count = 1, .logits = step->logits};
    assert_ok(self->inner->backend->step(self->inner, &spoiled, &test_error));
    if (self->fault != DNK_IO_ERROR) atomic_store(&history.cancel, true);
    return dnk_fail(err, self->fault, "the device is gone");
}

static int set_up(void **state) {
    (void)state;
    folder = tiny_model_create((tiny_model){.hidden = 32, .intermediate = 32});
    judge = judge_create(&folder);
    model = judge_open(&folder, (dnk_model_options){.device = device, .chunk = CHUNK});
    const dnk_model_runtime runtime = dnk_model_retain(model);
    backend = *runtime.program->backend;
    backend.create_state = spy_create_state;
    backend.step = spy_step;
    seen = (spy){.program = *runtime.program, .inner = runtime.program};
    seen.program.backend = &backend;
    assert_ok(dnk_history_init(&history, &seen.program, runtime.turn, CONTEXT, &test_error));
    judge_make_tokens(1, tokens, CONTEXT);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    dnk_history_free(&history);
    dnk_model_release(model);
    dnk_model_close(model);
    dnk_model_close(judge);
    folder_remove(&folder);
    return 0;
}

/* Leaves the history holding the first `count` tokens, and the counts at 0. */
static void restart(size_t count) {
    seen.fault_step = 0;
    assert_ok(dnk_history_rewind(&history, 0, &test_error));
    assert_ok(dnk_history_append(&history, tokens, count, 0, NULL, &test_error));
    seen.steps = seen.tokens = seen.rows = 0;
}

static dnk_status grow(size_t count) {
    return dnk_history_append(&history, tokens + history.length, count, 0, NULL, &test_error);
}

static void expect_prefix(size_t count) {
    assert_int_equal(history.length, count);
    assert_memory_equal(history.tokens, tokens, count * sizeof *tokens);
    const float *logits = NULL;
    assert_ok(dnk_history_logits(&history, &logits, &test_error));
    judge_logits(judge, tokens, count, 1, logits);
}

TEST(r09_turns_continue_from_the_cache_and_no_token_runs_twice) {
    static const size_t counts[] = {5, 1, 1, 1, 11, 1, 1, 1};
    restart(0);
    for (size_t i = 0; i < DNK_COUNT_OF(counts); i++) {
        assert_ok(grow(counts[i]));
        expect_prefix(history.length);
    }
    assert_int_equal(history.length, 22);
    assert_int_equal(seen.tokens, 22);
    assert_int_equal(seen.rows, DNK_COUNT_OF(counts));
}

TEST(assign_runs_only_what_is_new) {
    size_t reused = 0;
    restart(20);
    for (size_t repeat = 0; repeat < 2; repeat++) {
        assert_ok(dnk_history_assign(&history, tokens, 26, &reused, &test_error));
        expect_prefix(26);
        assert_int_equal(reused, repeat ? 26 : 20);
        assert_int_equal(seen.tokens, 6);
    }
}

TEST(logits_after_a_rewind_cost_one_step_and_only_if_wanted) {
    restart(20);
    assert_ok(dnk_history_rewind(&history, 20, &test_error));
    expect_prefix(20);
    assert_ok(dnk_history_rewind(&history, 10, &test_error));
    assert_int_equal(seen.steps, 0);
    expect_prefix(10);
    expect_prefix(10);
    assert_int_equal(seen.tokens, 1);
    assert_ok(dnk_history_rewind(&history, 5, &test_error));
    assert_ok(grow(2));
    assert_int_equal(seen.tokens, 3);
}

/* A failure, a cancel that the back end notices, and one that it does not. */
static const dnk_status FAULTS[] = {DNK_IO_ERROR, DNK_CANCELLED, DNK_OK};

static void expect_fault(dnk_status status) {
    const bool failed = seen.fault == DNK_IO_ERROR;
    assert_fails(status, failed ? DNK_IO_ERROR : DNK_CANCELLED, failed ? "the device is gone" : "cancelled");
    assert_int_equal(seen.steps, seen.fault_step);
}

TEST(r11_reuse_after_an_interrupted_prefill_trusts_only_the_prefix) {
    enum { SHARED = 9, STEPS = 4, COUNT = SHARED + STEPS * CHUNK };
    int32_t branch[COUNT];
    judge_make_tokens(2, branch, COUNT);
    memcpy(branch, tokens, SHARED * sizeof *tokens);
    for (size_t i = 0; i < STEPS * DNK_COUNT_OF(FAULTS); i++) {
        restart(20);
        seen.fault = FAULTS[i / STEPS];
        seen.fault_step = 1 + i % STEPS;
        size_t reused = 0;
        expect_fault(dnk_history_assign(&history, branch, COUNT, &reused, &test_error));
        assert_int_equal(history.length, SHARED);
        assert_ok(dnk_history_assign(&history, tokens, 21, &reused, &test_error));
        assert_int_equal(reused, SHARED);
        expect_prefix(21);
    }
}

TEST(r12_an_interrupted_append_ends_with_that_chunk_and_adds_nothing) {
    enum { STEPS = 3 };
    for (size_t i = 0; i < STEPS * DNK_COUNT_OF(FAULTS); i++) {
        restart(5);
        seen.fault = FAULTS[i / STEPS];
        seen.fault_step = 1 + i % STEPS;
        expect_fault(grow(STEPS * CHUNK));
        expect_prefix(5);
        assert_int_equal(seen.steps, seen.fault_step);
        assert_ok(grow(STEPS * CHUNK));
        expect_prefix(5 + STEPS * CHUNK);
    }
}

TEST(a_cache_slot_lost_while_recomputing_logits_is_filled_again) {
    for (size_t i = 0; i < DNK_COUNT_OF(FAULTS); i++) {
        restart(9);
        assert_ok(dnk_history_rewind(&history, 6, &test_error));
        seen.fault = FAULTS[i];
        seen.fault_step = 1;
        const float *logits = NULL;
        expect_fault(dnk_history_logits(&history, &logits, &test_error));
        assert_ok(grow(2));
        expect_prefix(8);
    }
}

TEST(an_early_cancel_waits_for_the_next_run_unless_a_rewind_withdraws_it) {
    size_t reused = 0;
    restart(9);
    atomic_store(&history.cancel, true);
    assert_ok(dnk_history_assign(&history, tokens, 7, &reused, &test_error));
    assert_fails(grow(3), DNK_CANCELLED, "cancelled");
    assert_int_equal(seen.steps, 0);
    assert_ok(grow(3));
    atomic_store(&history.cancel, true);
    assert_ok(dnk_history_rewind(&history, history.length, &test_error));
    assert_ok(grow(3));
    expect_prefix(13);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(r09_turns_continue_from_the_cache_and_no_token_runs_twice),
        cmocka_unit_test(assign_runs_only_what_is_new),
        cmocka_unit_test(logits_after_a_rewind_cost_one_step_and_only_if_wanted),
        cmocka_unit_test(r11_reuse_after_an_interrupted_prefill_trusts_only_the_prefix),
        cmocka_unit_test(r12_an_interrupted_append_ends_with_that_chunk_and_adds_nothing),
        cmocka_unit_test(a_cache_slot_lost_while_recomputing_logits_is_filled_again),
        cmocka_unit_test(an_early_cancel_waits_for_the_next_run_unless_a_rewind_withdraws_it),
    };
    device = "reference";
    const int failures = cmocka_run_group_tests_name(device, tests, set_up, tear_down);
    device = "cpu";
    return failures + cmocka_run_group_tests_name(device, tests, set_up, tear_down);
}
