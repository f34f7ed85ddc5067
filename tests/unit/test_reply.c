/* Replies through the public API, on each device. */
#include <math.h>

#include "base/buffer.h"
#include "base/size.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/scripted_model.h"
#include "support/tiny_model.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *device;

/* Closes the model and removes its folder: the sequence keeps what it needs. */
static dnk_sequence *start(dnk_path folder, const char *prompt, uint32_t context) {
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = device, .context = context, .chunk = 4});
    const dnk_tokenizer *tokenizer = NULL;
    assert_ok(dnk_model_tokenizer(model, &tokenizer, &test_error));
    int32_t *ids = NULL;
    size_t count = 0;
    assert_ok(
        dnk_tokenizer_encode(tokenizer, prompt, strlen(prompt), DNK_ENCODE_ADD_SPECIAL, &ids, &count, &test_error));
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
    dnk_model_close(model);
    folder_remove(&folder);
    assert_ok(dnk_sequence_append(sequence, ids, count, &test_error));
    dnk_free(ids);
    return sequence;
}

static dnk_sequence *scripted(const char *const *pieces) {
    return start(scripted_model_create((tiny_tokenizer){.pieces = pieces}), "?", 0);
}

static dnk_reply *begin(dnk_sequence *sequence, dnk_reply_options options) {
    options.struct_size = sizeof options;
    dnk_reply *reply = NULL;
    assert_ok(dnk_reply_create(sequence, &options, &reply, &test_error));
    return reply;
}

static dnk_piece next(dnk_reply *reply) {
    dnk_piece piece = {.struct_size = sizeof piece};
    assert_ok(dnk_reply_next(reply, &piece, &test_error));
    require(piece.text && strlen(piece.text) == piece.size);
    return piece;
}

/* `expected` has a bar after the text of each piece. Releases the sequence first, which the reply keeps alive. */
static void expect(dnk_sequence *sequence, dnk_reply_options options, const char *expected, dnk_finish finish) {
    dnk_reply *reply = begin(sequence, options);
    dnk_sequence_destroy(sequence);
    dnk_buffer joined = {0};
    dnk_piece piece = {0};
    while (!piece.finish) {
        piece = next(reply);
        require(piece.token >= 0 && dnk_buffer_printf(&joined, "%s|", piece.text));
    }
    assert_string_equal(joined.data, expected);
    assert_int_equal(piece.finish, finish);
    piece = next(reply);
    assert_true(piece.token == -1 && piece.size == 0 && piece.finish == finish);
    dnk_buffer_free(&joined);
    dnk_reply_destroy(reply);
}

static const dnk_reply_options GREEDY = {0};

TEST(r05_an_empty_prompt_needs_a_bos) {
    tiny_tokenizer script = {.pieces = LIST("ok", "</s>")};
    expect(start(scripted_model_create(script), "", 0), GREEDY, "ok||", DNK_FINISH_STOP);
    script.no_bos = true;
    dnk_sequence *sequence = start(scripted_model_create(script), "", 0);
    dnk_reply *reply = NULL;
    assert_fails(dnk_reply_create(sequence, NULL, &reply, &test_error), DNK_INVALID_ARGUMENT, "prompt is empty");
    assert_ok(dnk_sequence_append(sequence, (int32_t[]){TINY_FIRST_BYTE + '?'}, 1, &test_error));
    expect(sequence, GREEDY, "ok||", DNK_FINISH_STOP);
}

TEST(r13_a_reply_ends_at_the_full_context_however_often_it_is_asked) {
    const tiny_tokenizer script = {.pieces = LIST("a", "b", "c")};
    expect(start(scripted_model_create(script), "123456", 8), GREEDY, "a|b|", DNK_FINISH_CONTEXT);
    expect(start(scripted_model_create(script), "1234567", 8), GREEDY, "a|", DNK_FINISH_CONTEXT);
    expect(start(scripted_model_create(script), "123456", 8), (dnk_reply_options){.max_tokens = 2}, "a|b|",
           DNK_FINISH_LENGTH);
}

TEST(r17_every_source_of_end_ids_stops_the_reply) {
    static const char *const ends[] = {"</s>", "<|end|>", "<|eot|>", "."};
    for (size_t i = 0; i < DNK_COUNT_OF(ends); i++) {
        const dnk_path folder =
            scripted_model_create((tiny_tokenizer){.eos = "<|eot|>", .pieces = LIST("a", "<|tool|>", "b", ends[i])});
        folder_write_text(&folder, "generation_config.json", "{\"eos_token_id\": [2, 6, 56]}"); /* 56 is ".". */
        expect(start(folder, "?", 0), GREEDY, "a||b||", DNK_FINISH_STOP);
    }
}

TEST(r31_characters_split_over_tokens_arrive_whole) {
    const char *const *bytes = LIST("\xC3", "\xA9", "\xE2", "\x82", "\xAC", "\xF0", "\x9F", "\x98", "\x80", "</s>");
    expect(scripted(bytes), GREEDY, "|é|||€||||😀||", DNK_FINISH_STOP);
    expect(scripted(bytes), (dnk_reply_options){.max_tokens = 7}, "|é|||€||\xEF\xBF\xBD|", DNK_FINISH_LENGTH);
    expect(scripted(LIST("\xE2", "</s>")), GREEDY, "|\xEF\xBF\xBD|", DNK_FINISH_STOP);
}

TEST(r32_a_stop_string_spans_tokens) {
    const char *const *pieces = LIST("red", "!E", "N", "D more");
    dnk_reply_options options = {.stop = LIST("END"), .stop_count = 1};
    expect(scripted(pieces), options, "red|!|||", DNK_FINISH_STOP);
    options.max_tokens = 4;
    expect(scripted(pieces), options, "red|!|||", DNK_FINISH_STOP);
}

TEST(r33_held_text_is_sent_exactly_once) {
    dnk_reply_options options = {.stop = LIST("END"), .stop_count = 1};
    expect(scripted(LIST("a", "EN", "</s>")), options, "a||EN|", DNK_FINISH_STOP);
    expect(scripted(LIST("a", "EN", "Z", "</s>")), options, "a||ENZ||", DNK_FINISH_STOP);
    expect(start(scripted_model_create((tiny_tokenizer){.pieces = LIST("a", "EN")}), "?", 3), options, "a|EN|",
           DNK_FINISH_CONTEXT);
    options.max_tokens = 2;
    expect(scripted(LIST("a", "EN", "D")), options, "a|EN|", DNK_FINISH_LENGTH);
}

TEST(stop_strings_are_copied) {
    char stop[] = "b";
    dnk_sequence *sequence = scripted(LIST("abc", "</s>"));
    dnk_reply *reply = begin(sequence, (dnk_reply_options){.stop = LIST(stop), .stop_count = 1});
    stop[0] = 'c';
    assert_string_equal(next(reply).text, "a");
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
}

TEST(the_first_space_goes_only_at_the_start_of_a_sentencepiece_text) {
    tiny_tokenizer script = {.sentencepiece = true, .pieces = LIST("<|tool|>", "  Hi", " you", "</s>")};
    static const char *const cases[][2] = {
        {"<|assistant|>", "| Hi| you||"}, {"A:\n", "| Hi| you||"}, {"A: ", "| Hi| you||"}, {"A:", "|  Hi| you||"}};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        expect(start(scripted_model_create(script), cases[i][0], 0), GREEDY, cases[i][1], DNK_FINISH_STOP);
    }
    script.sentencepiece = false;
    expect(start(scripted_model_create(script), "<|assistant|>", 0), GREEDY, "|  Hi| you||", DNK_FINISH_STOP);
}

TEST(greedy_tokens_are_the_maxima_and_each_enters_at_the_next_call) {
    const dnk_path folder = tiny_model_create((tiny_model){0});
    dnk_model *judge = judge_create(&folder);
    dnk_sequence *sequence = start(folder, "Hello", 0);
    int32_t expected[6 + 12];
    memcpy(expected, dnk_sequence_tokens(sequence), 6 * sizeof *expected);
    dnk_reply *reply = begin(sequence, (dnk_reply_options){.max_tokens = 12});
    for (size_t length = 6; length < DNK_COUNT_OF(expected); length++) {
        expected[length] = next(reply).token;
        judge_sequence(judge, sequence, expected, length);
        const float *logits = NULL;
        assert_ok(dnk_sequence_logits(sequence, &logits, &test_error));
        for (size_t id = 0; id < TINY_VOCABULARY; id++) assert_true(logits[id] <= logits[expected[length]]);
    }
    assert_int_equal(next(reply).finish, DNK_FINISH_LENGTH);
    assert_int_equal(dnk_sequence_length(sequence), DNK_COUNT_OF(expected) - 1);
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
    dnk_model_close(judge);
}

TEST(a_cancelled_reply_goes_on_as_if_it_had_not_been) {
    dnk_sequence *sequences[2];
    dnk_reply *replies[2];
    for (size_t i = 0; i < 2; i++) {
        sequences[i] = start(tiny_model_create((tiny_model){0}), "Hello", 0);
        replies[i] = begin(sequences[i], (dnk_reply_options){.temperature = 1, .seed = 3});
    }
    for (size_t step = 0; step < 12; step++) {
        dnk_sequence_cancel(sequences[1]);
        dnk_piece piece = {.struct_size = sizeof piece};
        assert_fails(dnk_reply_next(replies[1], &piece, &test_error), DNK_CANCELLED, "cancelled");
        assert_true(piece.token == -1 && piece.size == 0 && !piece.finish);
        piece = next(replies[0]);
        const dnk_piece resumed = next(replies[1]);
        assert_int_equal(resumed.token, piece.token);
        assert_string_equal(resumed.text, piece.text);
    }
    for (size_t i = 0; i < 2; i++) {
        dnk_sequence_cancel(sequences[i]);
        dnk_reply_destroy(replies[i]); /* Withdraws the request. */
        assert_ok(dnk_sequence_append(sequences[i], (int32_t[]){1}, 1, &test_error));
        dnk_sequence_destroy(sequences[i]);
    }
}

/* Values past 65504 become infinite in an f16 cache. */
static void enlarge_values(const void *context, const char *name, size_t rows, size_t columns, float *values) {
    (void)context;
    for (size_t i = 0; strstr(name, "v_proj") && i < rows * columns; i++) values[i] *= 1e6F;
}

TEST(an_overflow_of_the_cache_is_an_error_that_names_the_cure) {
    const dnk_path folder = tiny_model_create((tiny_model){.edit = enlarge_values});
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = device, .kv = "f16"});
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
    assert_ok(dnk_sequence_append(sequence, (int32_t[]){1, 20}, 2, &test_error));
    dnk_reply *reply = begin(sequence, GREEDY);
    dnk_piece piece = {.struct_size = sizeof piece};
    assert_fails(dnk_reply_next(reply, &piece, &test_error), DNK_INVALID_MODEL, "f16 KV cache");
    assert_int_equal(piece.token, -1);
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);

    sequence = start(folder, "\n", 0);
    reply = begin(sequence, GREEDY);
    assert_in_range(next(reply).token, 0, TINY_VOCABULARY - 1);
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
}

TEST(wrong_calls_are_refused) {
    const dnk_status wrong = DNK_INVALID_ARGUMENT;
    dnk_sequence *sequence = scripted(LIST("a", "b"));
    dnk_reply *reply = NULL;
    dnk_piece piece = {0};
    const dnk_reply_options bad = {.struct_size = sizeof bad, .top_p = NAN};
    const dnk_reply_options no_stops = {.struct_size = sizeof no_stops, .stop_count = 1};
    assert_fails(dnk_reply_create(NULL, NULL, &reply, &test_error), wrong, "sequence is NULL");
    assert_fails(dnk_reply_create(sequence, NULL, NULL, &test_error), wrong, "out is NULL");
    assert_fails(dnk_reply_create(sequence, &GREEDY, &reply, &test_error), wrong, "struct_size");
    assert_fails(dnk_reply_create(sequence, &bad, &reply, &test_error), wrong, "top_p");
    assert_fails(dnk_reply_create(sequence, &no_stops, &reply, &test_error), wrong, "stop is NULL");
    assert_null(reply);
    dnk_reply_destroy(NULL);

    assert_ok(dnk_reply_create(sequence, NULL, &reply, &test_error));
    assert_fails(dnk_reply_next(NULL, &piece, &test_error), wrong, "reply is NULL");
    assert_fails(dnk_reply_next(reply, NULL, &test_error), wrong, "dnk_piece is NULL");
    assert_fails(dnk_reply_next(reply, &piece, &test_error), wrong, "struct_size");
    piece = next(reply);
    assert_string_equal(piece.text, "a");
    assert_ok(dnk_sequence_assign(sequence, (int32_t[]){1, 1}, 2, NULL, &test_error));
    assert_fails(dnk_reply_next(reply, &piece, &test_error), wrong, "changed during the reply");
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
}

TEST(a_model_without_a_tokenizer_cannot_reply) {
    const dnk_path folder = tiny_model_create((tiny_model){.vocabulary = 32});
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = device});
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
    assert_ok(dnk_sequence_append(sequence, (int32_t[]){1}, 1, &test_error));
    dnk_reply *reply = NULL;
    assert_fails(dnk_reply_create(sequence, NULL, &reply, &test_error), DNK_NOT_FOUND, "tokenizer");
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);
    folder_remove(&folder);
}

TEST(structs_may_come_from_an_older_or_a_newer_header) {
    dnk_sequence *sequence = scripted(LIST("a", "b", "c"));
    struct {
        dnk_reply_options known;
        uint64_t newer;
    } options = {{.struct_size = sizeof options, .max_tokens = 2, .temperature = -1}, 1};
    dnk_reply *reply = NULL;
    assert_fails(dnk_reply_create(sequence, &options.known, &reply, &test_error), DNK_UNSUPPORTED, "newer");
    options.known.struct_size = offsetof(dnk_reply_options, temperature);
    assert_ok(dnk_reply_create(sequence, &options.known, &reply, &test_error));

    dnk_piece older = {.struct_size = offsetof(dnk_piece, text), .size = 99};
    assert_ok(dnk_reply_next(reply, &older, &test_error));
    assert_true(older.token == TINY_FIRST_BYTE + 'a' && !older.text && older.size == 99);
    struct {
        dnk_piece known;
        uint64_t newer;
    } piece = {{.struct_size = sizeof piece}, 0};
    assert_ok(dnk_reply_next(reply, &piece.known, &test_error));
    assert_string_equal(piece.known.text, "b");
    assert_true(piece.known.finish == DNK_FINISH_LENGTH && piece.known.struct_size == sizeof piece && !piece.newer);
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(r05_an_empty_prompt_needs_a_bos),
        cmocka_unit_test(r13_a_reply_ends_at_the_full_context_however_often_it_is_asked),
        cmocka_unit_test(r17_every_source_of_end_ids_stops_the_reply),
        cmocka_unit_test(r31_characters_split_over_tokens_arrive_whole),
        cmocka_unit_test(r32_a_stop_string_spans_tokens),
        cmocka_unit_test(r33_held_text_is_sent_exactly_once),
        cmocka_unit_test(stop_strings_are_copied),
        cmocka_unit_test(the_first_space_goes_only_at_the_start_of_a_sentencepiece_text),
        cmocka_unit_test(greedy_tokens_are_the_maxima_and_each_enters_at_the_next_call),
        cmocka_unit_test(a_cancelled_reply_goes_on_as_if_it_had_not_been),
        cmocka_unit_test(an_overflow_of_the_cache_is_an_error_that_names_the_cure),
        cmocka_unit_test(wrong_calls_are_refused),
        cmocka_unit_test(a_model_without_a_tokenizer_cannot_reply),
        cmocka_unit_test(structs_may_come_from_an_older_or_a_newer_header),
    };
    device = "reference";
    const int failures = cmocka_run_group_tests_name(device, tests, NULL, NULL);
    device = "cpu";
    return failures + cmocka_run_group_tests_name(device, tests, NULL, NULL);
}
