/* Sequences through the public API, on each device. */
#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/tiny_model.h"

enum { CHUNK = 8, CONTEXT = 64 };

static const char *device;
static dnk_path folder;
static dnk_model *judge;
static dnk_model *model;
static int32_t tokens[CONTEXT + 1];
static int32_t others[CONTEXT];

static dnk_path make_model(const char *config) {
    return tiny_model_create((tiny_model){.hidden = 32, .intermediate = 32, .context = 8192, .config = config});
}

static int set_up(void **state) {
    (void)state;
    folder = make_model("{\"pad_token_id\": 2}");
    judge = judge_create(&folder);
    model = judge_open(&folder, (dnk_model_options){.device = device, .chunk = CHUNK, .context = CONTEXT});
    judge_make_tokens(1, tokens, DNK_COUNT_OF(tokens));
    judge_make_tokens(2, others, DNK_COUNT_OF(others));
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    dnk_model_close(model);
    dnk_model_close(judge);
    folder_remove(&folder);
    return 0;
}

static dnk_sequence *start(const dnk_model *owner, const int32_t *prompt, size_t count) {
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(owner, NULL, &sequence, &test_error));
    assert_ok(dnk_sequence_append(sequence, prompt, count, &test_error));
    return sequence;
}

static const float *logits_of(dnk_sequence *sequence) {
    const float *logits = NULL;
    assert_ok(dnk_sequence_logits(sequence, &logits, &test_error));
    return logits;
}

/* Without this, the other tests would pass over a cache that is stale or out of order. */
TEST(early_tokens_and_their_order_move_the_logits) {
    int32_t changed[2][30];
    for (size_t i = 0; i < 2; i++) memcpy(changed[i], tokens, sizeof changed[i]);
    changed[0][3] = others[3];
    changed[1][3] = tokens[4];
    changed[1][4] = tokens[3];
    dnk_sequence *original = start(model, tokens, 30);
    for (size_t i = 0; i < 2; i++) {
        dnk_sequence *sequence = start(model, changed[i], 30);
        float distance = 0;
        for (size_t id = 0; id < TINY_VOCABULARY; id++) {
            distance = fmaxf(distance, fabsf(logits_of(sequence)[id] - logits_of(original)[id]));
        }
        assert_true(distance > 0.02F);
        dnk_sequence_destroy(sequence);
    }
    dnk_sequence_destroy(original);
}

TEST(r01_every_prompt_length_around_the_chunk_size) {
    for (size_t length = 1; length <= 3 * CHUNK + 1; length++) {
        dnk_sequence *sequence = start(model, tokens, length);
        float rows[5 * TINY_VOCABULARY];
        for (size_t step = 0; step < 5; step++) {
            if (step) assert_ok(dnk_sequence_append(sequence, tokens + length + step - 1, 1, &test_error));
            memcpy(rows + step * TINY_VOCABULARY, logits_of(sequence), TINY_VOCABULARY * sizeof *rows);
        }
        judge_logits(judge, tokens, length + 4, 5, rows);
        dnk_sequence_destroy(sequence);
    }
}

TEST(r03_the_chunk_size_changes_nothing) {
    static const uint32_t chunks[] = {1, 3, 8, 32};
    for (size_t i = 0; i < DNK_COUNT_OF(chunks); i++) {
        dnk_model *chunked = judge_open(&folder, (dnk_model_options){.device = device, .chunk = chunks[i]});
        dnk_sequence *sequence = start(chunked, tokens, 21);
        judge_sequence(judge, sequence, tokens, 21);
        dnk_sequence_destroy(sequence);
        dnk_model_close(chunked);
    }
}

TEST(r04_one_token_after_a_reset_inherits_nothing) {
    dnk_sequence *sequence = start(model, others, 30);
    assert_ok(dnk_sequence_rewind(sequence, 0, &test_error));
    assert_ok(dnk_sequence_append(sequence, tokens, 1, &test_error));
    judge_sequence(judge, sequence, tokens, 1);
    dnk_sequence_destroy(sequence);
}

TEST(r08_decoding_in_a_dirty_cache_reads_only_its_own_slots) {
    dnk_sequence *sequence = start(model, others, CONTEXT);
    assert_ok(dnk_sequence_rewind(sequence, 0, &test_error));
    assert_ok(dnk_sequence_append(sequence, tokens, 9, &test_error));
    assert_ok(dnk_sequence_append(sequence, tokens + 9, 1, &test_error));
    judge_sequence(judge, sequence, tokens, 10);
    dnk_sequence_destroy(sequence);
}

TEST(r10_a_rewind_leaves_no_stale_state) {
    static const size_t lengths[] = {0, 7, 8, 19};
    for (size_t i = 0; i < DNK_COUNT_OF(lengths); i++) {
        const size_t kept = lengths[i];
        int32_t expected[22];
        memcpy(expected, tokens, kept * sizeof *tokens);
        memcpy(expected + kept, others, 3 * sizeof *others);
        dnk_sequence *sequence = start(model, tokens, 20);
        assert_ok(dnk_sequence_rewind(sequence, kept, &test_error));
        assert_ok(dnk_sequence_append(sequence, others, 3, &test_error));
        judge_sequence(judge, sequence, expected, kept + 3);
        dnk_sequence_destroy(sequence);
    }
}

TEST(r13_tokens_that_do_not_fit_change_nothing) {
    dnk_sequence *sequence = start(model, NULL, 0);
    assert_fails(dnk_sequence_append(sequence, tokens, CONTEXT + 1, &test_error), DNK_CONTEXT_FULL,
                 "65 tokens do not fit in a context of 64");
    assert_ok(dnk_sequence_append(sequence, tokens, CONTEXT - 1, &test_error));
    assert_fails(dnk_sequence_append(sequence, others, 2, &test_error), DNK_CONTEXT_FULL,
                 "2 more tokens do not fit in a context of 64 that holds 63");
    assert_fails(dnk_sequence_append(sequence, others, SIZE_MAX, &test_error), DNK_CONTEXT_FULL, "64");
    assert_fails(dnk_sequence_assign(sequence, tokens, CONTEXT + 1, NULL, &test_error), DNK_CONTEXT_FULL, "65");
    judge_sequence(judge, sequence, tokens, CONTEXT - 1);
    assert_ok(dnk_sequence_append(sequence, tokens + CONTEXT - 1, 1, &test_error));
    assert_fails(dnk_sequence_append(sequence, others, 1, &test_error), DNK_CONTEXT_FULL, "64");
    judge_sequence(judge, sequence, tokens, CONTEXT);
    dnk_sequence_destroy(sequence);
}

TEST(r16_a_pad_id_that_is_also_eos_is_an_ordinary_token) {
    static const int32_t prompts[2][5] = {{5, 2, 7, 2, 9}, {2, 5, 2}};
    static const size_t counts[] = {5, 3};
    const dnk_path unpadded = make_model("{\"eos_token_id\": 3}");
    dnk_model *unpadded_judge = judge_create(&unpadded);
    for (size_t i = 0; i < 2; i++) {
        dnk_sequence *sequence = start(model, prompts[i], counts[i]);
        judge_sequence(unpadded_judge, sequence, prompts[i], counts[i]);
        dnk_sequence_destroy(sequence);
    }
    dnk_model_close(unpadded_judge);
    folder_remove(&unpadded);
}

TEST(r61_the_capacity_does_not_change_the_logits) {
    enum { PROMPT = 32, TOTAL = PROMPT + 64 };
    int32_t text[TOTAL];
    judge_make_tokens(3, text, TOTAL);
    dnk_sequence *sequences[2];
    for (size_t i = 0; i < 2; i++) {
        dnk_model *sized = judge_open(&folder, (dnk_model_options){.device = device, .context = i ? 8192 : 256});
        sequences[i] = start(sized, text, PROMPT);
        dnk_model_close(sized);
    }
    for (size_t at = PROMPT; at < TOTAL; at++) {
        for (size_t i = 0; i < 2; i++) assert_ok(dnk_sequence_append(sequences[i], text + at, 1, &test_error));
        assert_memory_equal(logits_of(sequences[0]), logits_of(sequences[1]), TINY_VOCABULARY * sizeof(float));
    }
    judge_sequence(judge, sequences[1], text, TOTAL);
    for (size_t i = 0; i < 2; i++) dnk_sequence_destroy(sequences[i]);
}

TEST(score_writes_exactly_the_wanted_rows) {
    enum { HELD = 3, COUNT = 2 * CHUNK + 3 };
    static float logits[COUNT * TINY_VOCABULARY + 1];
    for (size_t rows = 0; rows <= COUNT; rows++) {
        dnk_sequence *sequence = start(model, tokens, HELD);
        for (size_t i = 0; i < DNK_COUNT_OF(logits); i++) logits[i] = NAN;
        assert_ok(dnk_sequence_score(sequence, tokens + HELD, COUNT, rows, logits, &test_error));
        if (rows) judge_logits(judge, tokens, HELD + COUNT, rows, logits);
        assert_true(isnan(logits[rows * TINY_VOCABULARY]));
        judge_sequence(judge, sequence, tokens, HELD + COUNT);
        dnk_sequence_destroy(sequence);
    }
}

TEST(any_series_of_edits_matches_a_fresh_run) {
    dnk_random random = {5};
    int32_t expected[CONTEXT];
    size_t length = 0;
    dnk_sequence *sequence = start(model, NULL, 0);
    for (size_t round = 0; round < 40; round++) {
        const size_t kept = dnk_random_next(&random) % (length + 1);
        const size_t added = dnk_random_next(&random) % (dnk_min(CONTEXT - kept, 3 * CHUNK) + 1);
        const int32_t replaced = kept < length ? expected[kept] : 0;
        judge_make_tokens(round, expected + kept, added);
        if (added) expected[kept] = (replaced + 1) % TINY_VOCABULARY;
        length = kept + added;
        if (dnk_random_next(&random) % 2) {
            size_t reused = SIZE_MAX;
            assert_ok(dnk_sequence_assign(sequence, expected, length, &reused, &test_error));
            assert_int_equal(reused, kept);
        } else {
            assert_ok(dnk_sequence_rewind(sequence, kept, &test_error));
            assert_ok(dnk_sequence_append(sequence, expected + kept, added, &test_error));
        }
        if (length) judge_sequence(judge, sequence, expected, length);
    }
    dnk_sequence_destroy(sequence);
}

TEST(a_sequence_can_be_assigned_part_of_its_own_tokens) {
    dnk_sequence *sequence = start(model, tokens, 30);
    assert_ok(dnk_sequence_assign(sequence, dnk_sequence_tokens(sequence) + 4, 26, NULL, &test_error));
    judge_sequence(judge, sequence, tokens + 4, 26);
    dnk_sequence_destroy(sequence);
}

TEST(wrong_calls_are_refused_and_change_nothing) {
    const dnk_status wrong = DNK_INVALID_ARGUMENT;
    dnk_sequence *sequence = start(model, tokens, 5);
    float row[TINY_VOCABULARY];
    assert_fails(dnk_sequence_append(sequence, (int32_t[]){1, -1}, 2, &test_error), wrong, "id -1, at index 1");
    assert_fails(dnk_sequence_assign(sequence, (int32_t[]){1, 300}, 2, NULL, &test_error), wrong, "vocabulary of 300");
    assert_fails(dnk_sequence_append(sequence, NULL, 1, &test_error), wrong, "tokens is NULL");
    assert_fails(dnk_sequence_assign(sequence, NULL, 1, NULL, &test_error), wrong, "tokens is NULL");
    assert_fails(dnk_sequence_score(sequence, tokens, 1, 2, row, &test_error), wrong, "rows is 2");
    assert_fails(dnk_sequence_score(sequence, tokens, 1, 1, NULL, &test_error), wrong, "logits is NULL");
    assert_fails(dnk_sequence_rewind(sequence, 6, &test_error), wrong, "holds 5");
    assert_fails(dnk_sequence_logits(sequence, NULL, &test_error), wrong, "out is NULL");
    assert_int_equal(dnk_sequence_rewind(sequence, 6, NULL), wrong);
    judge_sequence(judge, sequence, tokens, 5);

    const float *logits = row;
    assert_ok(dnk_sequence_assign(sequence, NULL, 0, NULL, &test_error));
    assert_fails(dnk_sequence_logits(sequence, &logits, &test_error), wrong, "empty");
    assert_null(logits);
    dnk_sequence_destroy(sequence);
}

TEST(null_handles_are_harmless) {
    const dnk_status wrong = DNK_INVALID_ARGUMENT;
    dnk_sequence *sequence = NULL;
    const float *logits = NULL;
    assert_fails(dnk_sequence_create(NULL, NULL, &sequence, &test_error), wrong, "model is NULL");
    assert_fails(dnk_sequence_create(model, NULL, NULL, &test_error), wrong, "out is NULL");
    assert_fails(dnk_sequence_append(NULL, tokens, 1, &test_error), wrong, "sequence is NULL");
    assert_fails(dnk_sequence_assign(NULL, tokens, 1, NULL, &test_error), wrong, "sequence is NULL");
    assert_fails(dnk_sequence_rewind(NULL, 0, &test_error), wrong, "sequence is NULL");
    assert_fails(dnk_sequence_logits(NULL, &logits, &test_error), wrong, "sequence is NULL");
    assert_int_equal(dnk_sequence_length(NULL), 0);
    assert_null(dnk_sequence_tokens(NULL));
    dnk_sequence_cancel(NULL);
    dnk_sequence_destroy(NULL);
}

TEST(options_set_the_capacity_and_may_come_from_a_newer_header) {
    struct {
        dnk_sequence_options known;
        uint32_t newer;
    } options = {{.struct_size = sizeof options, .max_tokens = 4}, 0};
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(model, &options.known, &sequence, &test_error));
    assert_fails(dnk_sequence_append(sequence, tokens, 5, &test_error), DNK_CONTEXT_FULL, "context of 4");
    assert_ok(dnk_sequence_append(sequence, tokens, 4, &test_error));
    judge_sequence(judge, sequence, tokens, 4);
    dnk_sequence_destroy(sequence);

    options.known.max_tokens = CONTEXT + 1;
    assert_fails(dnk_sequence_create(model, &options.known, &sequence, &test_error), DNK_INVALID_ARGUMENT, "of 64");
    assert_null(sequence);
    options.newer = 1;
    assert_fails(dnk_sequence_create(model, &options.known, &sequence, &test_error), DNK_UNSUPPORTED, "newer");
    options.known.struct_size = 0;
    assert_fails(dnk_sequence_create(model, &options.known, &sequence, &test_error), DNK_INVALID_ARGUMENT,
                 "struct_size");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(early_tokens_and_their_order_move_the_logits),
        cmocka_unit_test(r01_every_prompt_length_around_the_chunk_size),
        cmocka_unit_test(r03_the_chunk_size_changes_nothing),
        cmocka_unit_test(r04_one_token_after_a_reset_inherits_nothing),
        cmocka_unit_test(r08_decoding_in_a_dirty_cache_reads_only_its_own_slots),
        cmocka_unit_test(r10_a_rewind_leaves_no_stale_state),
        cmocka_unit_test(r13_tokens_that_do_not_fit_change_nothing),
        cmocka_unit_test(r16_a_pad_id_that_is_also_eos_is_an_ordinary_token),
        cmocka_unit_test(r61_the_capacity_does_not_change_the_logits),
        cmocka_unit_test(score_writes_exactly_the_wanted_rows),
        cmocka_unit_test(any_series_of_edits_matches_a_fresh_run),
        cmocka_unit_test(a_sequence_can_be_assigned_part_of_its_own_tokens),
        cmocka_unit_test(wrong_calls_are_refused_and_change_nothing),
        cmocka_unit_test(null_handles_are_harmless),
        cmocka_unit_test(options_set_the_capacity_and_may_come_from_a_newer_header),
    };
    device = "reference";
    const int failures = cmocka_run_group_tests_name(device, tests, set_up, tear_down);
    device = "cpu";
    return failures + cmocka_run_group_tests_name(device, tests, set_up, tear_down);
}
