/* Biases, penalties and log probabilities, against sums in double precision over the sequence's own logits. */
#include <math.h>

#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/tiny_model.h"

static dnk_model *model;

static int open_model(void **state) {
    (void)state;
    const dnk_path folder = tiny_model_create((tiny_model){0});
    model = judge_open(&folder, (dnk_model_options){.device = "cpu"});
    folder_remove(&folder);
    return 0;
}

static int close_model(void **state) {
    (void)state;
    dnk_model_close(model);
    return 0;
}

static dnk_sequence *start(void) {
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
    assert_ok(dnk_sequence_append(sequence, (int32_t[]){1, 40, 41}, 3, &test_error));
    return sequence;
}

static void check_logprobs(const dnk_piece *piece, const float *logits) {
    double total = 0;
    for (size_t id = 0; id < TINY_VOCABULARY; id++) total += exp((double)logits[id]);
    assert_float_equal(piece->logprob, (logits[piece->token] - log(total)), 1e-5);
    for (size_t rank = 0; rank < piece->top_count; rank++) {
        const dnk_token_value entry = piece->top[rank];
        size_t likelier = 0;
        for (size_t id = 0; id < TINY_VOCABULARY; id++) likelier += logits[id] > logits[entry.token];
        assert_int_equal(likelier, rank);
        assert_float_equal(entry.value, (logits[entry.token] - log(total)), 1e-5);
    }
}

TEST(greedy_tokens_follow_the_adjusted_logits_and_log_probabilities_the_raw_ones) {
    const dnk_token_value biases[] = {{2, -INFINITY}, {40, 4}, {50, 3}, {40, 5}};
    const dnk_reply_options options = {.struct_size = sizeof options,
                                       .biases = biases,
                                       .bias_count = 4,
                                       .presence_penalty = 1.5F,
                                       .frequency_penalty = 0.75F,
                                       .top_logprobs = 100};
    dnk_sequence *sequence = start();
    dnk_reply *reply = NULL;
    assert_ok(dnk_reply_create(sequence, &options, &reply, &test_error));
    const double offsets[TINY_VOCABULARY] = {[2] = -INFINITY, [40] = 9, [50] = 3};
    int uses[TINY_VOCABULARY] = {0};
    for (size_t step = 0; step < 60; step++) {
        dnk_piece piece = {.struct_size = sizeof piece};
        const float *logits = NULL;
        assert_ok(dnk_reply_next(reply, &piece, &test_error));
        assert_ok(dnk_sequence_logits(sequence, &logits, &test_error));
        double adjusted[TINY_VOCABULARY];
        for (size_t id = 0; id < TINY_VOCABULARY; id++) {
            adjusted[id] = logits[id] + offsets[id] - 1.5 * (uses[id] > 0) - 0.75 * uses[id];
        }
        for (size_t id = 0; id < TINY_VOCABULARY; id++) assert_true(adjusted[id] <= adjusted[piece.token] + 1e-5);
        uses[piece.token]++;
        assert_int_equal(piece.top_count, 100);
        check_logprobs(&piece, logits);
    }
    assert_in_range(uses[40], 3, 20);
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
}

TEST(a_sampled_token_has_its_log_probability_at_a_temperature_of_one) {
    const dnk_reply_options options = {.struct_size = sizeof options, .temperature = 2, .top_k = 50, .logprobs = true};
    dnk_sequence *sequence = start();
    dnk_reply *reply = NULL;
    dnk_piece piece = {.struct_size = sizeof piece};
    const float *logits = NULL;
    assert_ok(dnk_reply_create(sequence, &options, &reply, &test_error));
    assert_ok(dnk_reply_next(reply, &piece, &test_error));
    assert_ok(dnk_sequence_logits(sequence, &logits, &test_error));
    assert_int_equal(piece.top_count, 0);
    check_logprobs(&piece, logits);
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
}

static void refuse(dnk_reply_options options, dnk_status status, const char *cause) {
    options.struct_size = sizeof options;
    dnk_sequence *sequence = start();
    dnk_reply *reply = NULL;
    assert_fails(dnk_reply_create(sequence, &options, &reply, &test_error), status, cause);
    dnk_sequence_destroy(sequence);
}

TEST(wrong_values_are_refused) {
    const dnk_status wrong = DNK_INVALID_ARGUMENT;
    dnk_token_value bans[TINY_VOCABULARY];
    for (int32_t id = 0; id < TINY_VOCABULARY; id++) bans[id] = (dnk_token_value){id, -INFINITY};
    refuse((dnk_reply_options){.biases = bans, .bias_count = TINY_VOCABULARY}, wrong, "ban every token");
    refuse((dnk_reply_options){.bias_count = 1}, wrong, "biases is NULL");
    refuse((dnk_reply_options){.biases = &(dnk_token_value){300, 1}, .bias_count = 1}, wrong, "token 300");
    refuse((dnk_reply_options){.biases = &(dnk_token_value){-1, 1}, .bias_count = 1}, wrong, "token -1");
    refuse((dnk_reply_options){.biases = &(dnk_token_value){1, INFINITY}, .bias_count = 1}, wrong, "a bias is inf");
    refuse((dnk_reply_options){.presence_penalty = NAN}, wrong, "presence_penalty");
    refuse((dnk_reply_options){.frequency_penalty = 2e6F}, wrong, "frequency_penalty");
    refuse((dnk_reply_options){.top_logprobs = 101}, DNK_LIMIT_EXCEEDED, "limit is 100");
}

TEST(a_token_lends_its_bytes) {
    const dnk_tokenizer *tokenizer = NULL;
    assert_ok(dnk_model_tokenizer(model, &tokenizer, &test_error));
    size_t size = 0;
    assert_memory_equal(dnk_tokenizer_token(tokenizer, TINY_FIRST_BYTE + 0xE4, &size), "\xE4", 1);
    assert_int_equal(size, 1);
    assert_memory_equal(dnk_tokenizer_token(tokenizer, 2, &size), "</s>", 4);
    assert_int_equal(size, 4);
    static const int32_t unknown[] = {-1, INT32_MAX};
    for (size_t i = 0; i < 2; i++) {
        assert_non_null(dnk_tokenizer_token(tokenizer, unknown[i], &size));
        assert_int_equal(size, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(greedy_tokens_follow_the_adjusted_logits_and_log_probabilities_the_raw_ones),
        cmocka_unit_test(a_sampled_token_has_its_log_probability_at_a_temperature_of_one),
        cmocka_unit_test(wrong_values_are_refused),
        cmocka_unit_test(a_token_lends_its_bytes),
    };
    return cmocka_run_group_tests(tests, open_model, close_model);
}
