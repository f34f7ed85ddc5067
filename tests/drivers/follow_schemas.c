/* Usage: follow_schemas MODEL|tiny|tiny-sentencepiece < REQUESTS
 *
 * Answers a JSON list of requests. Each has a "schema", as text, and gets {"status", "error"} or {"results": [...]}:
 *     "texts": [...]  whether each is a whole reply
 *     "walks": N      replies of random bytes that the matcher allows, as hexadecimal; null at a dead end
 *     "replies": N    the model's replies to "prompt", through the public API; null if one is cut short
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"
#include "constrain/matcher.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/tiny_model.h"

/* Tokens that span several parts of JSON, or end inside a character or an escape. */
static const char *const PIECES[] = {"\":",     "\",",  "\"}",  "\"]",  "{\"",   "\":\"", "\",\"", "},{",
                                     "]}",      "}}",   " \"",  "true", "false", "null",  "10",    "-1",
                                     "0.",      "e5",   "é",    "你好", "😀",     "\\n",   "\\u00", "\\ud83d",
                                     "\\ude00", "\n  ", "name", " the", NULL};

static json_t *read_text(const dnk_grammar *grammar, const json_t *text) {
    dnk_matcher *matcher = dnk_matcher_create(grammar, false);
    require(matcher);
    bool whole = true;
    for (size_t at = 0; at < json_string_length(text) && whole; at++) {
        whole = dnk_matcher_advance(matcher, (dnk_str){json_string_value(text) + at, 1}, false);
    }
    whole = whole && dnk_matcher_is_complete(matcher);
    free(matcher);
    return json_boolean(whole);
}

static bool take_byte(dnk_matcher *matcher, uint64_t value, dnk_buffer *hex) {
    const char byte = (char)value;
    return dnk_matcher_advance(matcher, (dnk_str){&byte, 1}, false) && dnk_buffer_printf(hex, "%02x", (uint8_t)byte);
}

static bool take_any_byte(dnk_matcher *matcher, dnk_random *random, dnk_buffer *hex) {
    static const char favourites[] = "\"\"]}]},\\ud.0";
    if (take_byte(matcher, (uint8_t)favourites[dnk_random_next(random) % (sizeof favourites - 1)], hex)) return true;
    const uint64_t first = dnk_random_next(random);
    const uint64_t stride = dnk_random_next(random) | 1;
    for (uint64_t i = 0; i < 256; i++) {
        if (take_byte(matcher, first + i * stride, hex)) return true;
    }
    return false;
}

static json_t *walk(const dnk_grammar *grammar, uint64_t seed) {
    dnk_random random = {seed};
    dnk_matcher *matcher = dnk_matcher_create(grammar, false);
    require(matcher);
    dnk_buffer hex = {0};
    while (!(dnk_matcher_is_complete(matcher) && dnk_random_next(&random) % 4 == 0) &&
           take_any_byte(matcher, &random, &hex)) {
        require(hex.size < 1 << 22);
    }
    json_t *result = dnk_matcher_is_complete(matcher) ? json_string(hex.data) : json_null();
    dnk_buffer_free(&hex);
    free(matcher);
    return result;
}

static dnk_status match(const json_t *request, const char *schema, json_t *results) {
    json_t *json = json_loads(schema, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    require(json);
    dnk_grammar grammar;
    const dnk_outline outline = {.forms = &(dnk_form){.schema = json}, .form_count = 1};
    const dnk_status status = dnk_grammar_init(&grammar, &outline, &test_error);
    json_decref(json);
    const json_t *texts = json_object_get(request, "texts");
    for (size_t i = 0; status == DNK_OK && i < json_array_size(texts); i++) {
        json_array_append_new(results, read_text(&grammar, json_array_get(texts, i)));
    }
    for (json_int_t i = 0; status == DNK_OK && i < json_integer_value(json_object_get(request, "walks")); i++) {
        json_array_append_new(results, walk(&grammar, (uint64_t)i));
    }
    dnk_grammar_free(&grammar);
    return status;
}

static json_t *read_reply(dnk_reply *reply) {
    dnk_buffer text = {0};
    dnk_piece piece = {.struct_size = sizeof piece};
    while (!piece.finish) {
        assert_ok(dnk_reply_next(reply, &piece, &test_error));
        dnk_buffer_append(&text, piece.text, piece.size);
    }
    json_t *result = piece.finish == DNK_FINISH_STOP ? json_stringn(text.data, text.size) : json_null();
    dnk_buffer_free(&text);
    return result;
}

/* `options` has the biases. The replies take turns among the ways to sample. */
static dnk_status speak(const dnk_model *model, const json_t *request, dnk_reply_options options, json_t *results) {
    const dnk_tokenizer *tokenizer = NULL;
    assert_ok(dnk_model_tokenizer(model, &tokenizer, &test_error));
    const dnk_message message = {"user", json_string_value(json_object_get(request, "prompt"))};
    const dnk_chat chat = {.struct_size = sizeof chat, .messages = &message, .message_count = 1};
    int32_t *ids = NULL;
    size_t count = 0;
    assert_ok(dnk_tokenizer_encode_chat(tokenizer, &chat, &ids, &count, NULL, NULL, &test_error));
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
    dnk_status status = DNK_OK;
    for (json_int_t i = 0; status == DNK_OK && i < json_integer_value(json_object_get(request, "replies")); i++) {
        options.seed = dnk_random_next(&(dnk_random){(uint64_t)i + count});
        options.temperature = i % 4 ? 0.8F : 1;
        options.top_k = i % 4 == 1 ? 40 : 0;
        options.top_p = i % 4 == 2 ? 0.95F : 0;
        options.min_p = i % 4 == 3 ? 0.02F : 0;
        options.lookup = i % 3 == 2;
        assert_ok(dnk_sequence_assign(sequence, ids, count, NULL, &test_error));
        dnk_reply *reply = NULL;
        status = dnk_reply_create(sequence, &options, &reply, &test_error);
        if (status == DNK_OK) json_array_append_new(results, read_reply(reply));
        dnk_reply_destroy(reply);
    }
    dnk_sequence_destroy(sequence);
    dnk_free(ids);
    return status;
}

static json_t *answer(const dnk_model *model, const json_t *request, dnk_reply_options options) {
    options.json_schema = json_string_value(json_object_get(request, "schema"));
    json_t *results = json_array();
    const dnk_status status = json_object_get(request, "replies") ? speak(model, request, options, results)
                                                                  : match(request, options.json_schema, results);
    if (status == DNK_OK) return json_pack("{so}", "results", results);
    json_decref(results);
    return json_pack("{si ss}", "status", status, "error", test_error.message);
}

int main(int argc, char **argv) {
    json_t *requests = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
    if (argc != 2 || !requests) return 2;
    const bool is_tiny = strncmp(argv[1], "tiny", 4) == 0;
    const tiny_tokenizer tokenizer = {.sentencepiece = strcmp(argv[1], "tiny") != 0, .pieces = PIECES};
    const tiny_model tiny = {
        .vocabulary = 320, .hidden = 32, .intermediate = 32, .context = 4096, .tokenizer = tokenizer};
    const dnk_path folder = is_tiny ? tiny_model_create(tiny) : (dnk_path){0};

    /* A random model needs a push to close what it opens. */
    static const char *const closers[] = {"\"", "]", "}", "\"}", "\"]", "@"};
    dnk_token_value biases[DNK_COUNT_OF(closers)];
    for (size_t i = 0; i < DNK_COUNT_OF(closers); i++) {
        biases[i] = (dnk_token_value){tiny_tokenizer_id(&tokenizer, closers[i]), 3};
    }
    const dnk_reply_options options = {
        .struct_size = sizeof options, .biases = biases, .bias_count = is_tiny ? DNK_COUNT_OF(biases) : 0};

    dnk_model *model = NULL;
    const dnk_model_options loading = {.struct_size = sizeof loading, .device = "cpu", .threads = 1, .context = 4096};
    assert_ok(dnk_model_open(is_tiny ? folder.text : argv[1], &loading, &model, &test_error));
    json_t *answers = json_array();
    for (size_t i = 0; i < json_array_size(requests); i++) {
        json_array_append_new(answers, answer(model, json_array_get(requests, i), options));
    }
    json_dumpf(answers, stdout, 0);
    json_decref(answers);
    json_decref(requests);
    dnk_model_close(model);
    if (is_tiny) folder_remove(&folder);
    return 0;
}
