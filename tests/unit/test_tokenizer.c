/* The public tokenizer functions, and what a model shares with them. */
#include <stdlib.h>

#include "api/tokenizer.h"
#include "base/size.h"
#include "chat/conversation.h"
#include "formats/dnk_file.h"
#include "support/check.h"
#include "support/sample_tokenizer.h"

static const char template_source[] = "{{ bos_token }}{% for m in messages %}{{ m.content }}<|end|>{% endfor %}";

/* Removes the folder, which an open tokenizer does not need. */
static dnk_tokenizer *open_from(dnk_path folder) {
    dnk_tokenizer *tokenizer = NULL;
    assert_ok(dnk_tokenizer_open(folder.text, &tokenizer, &test_error));
    folder_remove(&folder);
    return tokenizer;
}

static void assert_ids(const int32_t *ids, size_t count, const int32_t *expected) {
    for (size_t i = 0; i < count; i++) assert_int_equal(ids[i], expected[i]);
    assert_int_equal(expected[count], -1);
}

#define IDS(...) ((const int32_t[]){__VA_ARGS__, -1})

static void assert_encodes(const dnk_tokenizer *tokenizer, const char *text, uint32_t flags, const int32_t *expected) {
    int32_t *ids = NULL;
    size_t count = 0;
    assert_ok(dnk_tokenizer_encode(tokenizer, text, strlen(text), flags, &ids, &count, &test_error));
    assert_ids(ids, count, expected);
    dnk_free(ids);
}

static void assert_decodes(const dnk_tokenizer *tokenizer, const int32_t *ids, size_t count, const char *expected) {
    char *text = NULL;
    size_t size = 0;
    assert_ok(dnk_tokenizer_decode(tokenizer, ids, count, &text, &size, &test_error));
    assert_string_equal(text, expected);
    assert_int_equal(size, strlen(expected));
    dnk_free(text);
}

/* Compares the ids, unless `expected` is NULL. */
static dnk_status encode_chat(const dnk_tokenizer *tokenizer, dnk_chat chat, const int32_t *expected) {
    int32_t *ids = NULL;
    size_t count = 0;
    chat.struct_size = sizeof chat;
    const dnk_status status = dnk_tokenizer_encode_chat(tokenizer, &chat, &ids, &count, NULL, NULL, &test_error);
    if (status != DNK_OK) assert_null(ids);
    if (status == DNK_OK && expected) assert_ids(ids, count, expected);
    dnk_free(ids);
    return status;
}

TEST(encodes_and_decodes) {
    dnk_tokenizer *tokenizer = open_from(sample_tokenizer_create());
    assert_encodes(tokenizer, "ab bae\xCC\x81", 0, IDS(ID_MARK_AB, ID_MARK, ID_B, ID_A, ID_C3, ID_A9));
    assert_encodes(tokenizer, "<|end|> ab", DNK_ENCODE_ADD_SPECIAL, IDS(ID_BOS, ID_END, ID_AB));
    assert_encodes(tokenizer, "<|end|> ab", DNK_ENCODE_PLAIN, IDS(ID_MARK, ID_UNK, ID_MARK_AB));
    assert_encodes(tokenizer, "", DNK_ENCODE_ADD_SPECIAL, IDS(ID_BOS));
    assert_decodes(tokenizer, IDS(ID_MARK_AB, ID_C3, ID_A9, 999, ID_END), 5, "ab\xC3\xA9<|end|>");
    assert_decodes(tokenizer, IDS(ID_C3, ID_A), 2, "\xEF\xBF\xBD\x61");
    assert_decodes(tokenizer, NULL, 0, "");
    dnk_tokenizer_close(tokenizer);
}

TEST(a_wrong_call_is_named) {
    dnk_tokenizer *tokenizer = open_from(sample_tokenizer_create());
    int32_t *ids = NULL;
    size_t count = 0;
    char *text = NULL;
    static const char *const invalid[] = {"ab\xFF", "ab\xC3", "ab\xED\xA0\x80", "ab\xC0\x80", "ab\xF4\x90\x80\x80"};
    for (size_t i = 0; i < DNK_COUNT_OF(invalid); i++) {
        assert_fails(dnk_tokenizer_encode(tokenizer, invalid[i], strlen(invalid[i]), 0, &ids, &count, &test_error),
                     DNK_INVALID_ARGUMENT, "invalid UTF-8 at byte offset 2");
    }
    assert_fails(dnk_tokenizer_encode(tokenizer, "a", 1, 4, &ids, &count, &test_error), DNK_INVALID_ARGUMENT, "flags");
    assert_fails(dnk_tokenizer_encode(NULL, "a", 1, 0, &ids, &count, &test_error), DNK_INVALID_ARGUMENT, "NULL");
    assert_fails(dnk_tokenizer_decode(tokenizer, IDS(1), 2, &text, NULL, &test_error), DNK_INVALID_ARGUMENT,
                 "negative");
    assert_null(ids);
    assert_null(text);
    dnk_tokenizer_close(tokenizer);

    const dnk_path empty = folder_create();
    assert_fails(dnk_tokenizer_open(empty.text, &tokenizer, &test_error), DNK_NOT_FOUND, "tokenizer.json");
    assert_null(tokenizer);
    folder_remove(&empty);
}

TEST(r17_every_source_of_end_ids_counts) {
    const dnk_path folder = sample_tokenizer_create();
    folder_write_text(&folder, "config.json", "{\"eos_token_id\": 5.0}");
    folder_write_text(&folder, "generation_config.json", "{\"eos_token_id\": [2, 5, 6], \"pad_token_id\": null}");
    folder_write_text(&folder, "tokenizer_config.json", "{\"eos_token\": {\"content\": \"<|end|>\"}}");
    dnk_tokenizer *tokenizer = open_from(folder);
    size_t count = 0;
    const int32_t *ids = dnk_text_end_ids(tokenizer, &count);
    assert_ids(ids, count, IDS(5, 2, 6, ID_END));
    dnk_tokenizer_close(tokenizer);
}

TEST(a_bad_settings_file_is_named) {
    static const char *const cases[][3] = {
        {"generation_config.json", "{\"eos_token_id\": \"2\"}", "generation_config.json: eos_token_id must be"},
        {"config.json", "{\"eos_token_id\": [2.5]}", "config.json: eos_token_id must be"},
        {"tokenizer_config.json", "{\"chat_template\": [{}]}", "tokenizer_config.json: chat_template 0 needs"},
        {"tokenizer_config.json", "{\"added_tokens_decoder\": {\"x\": \"a\"}}",
         "'x' in added_tokens_decoder: that is not"},
        {"tokenizer_config.json", "{\"added_tokens_decoder\": {\"9\": {}}}",
         "'9' in added_tokens_decoder: content must"},
        {"special_tokens_map.json", "{", "special_tokens_map.json: invalid JSON"},
        {"chat_template.jinja", "caf\xE9", "chat_template.jinja: invalid UTF-8"},
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        const dnk_path folder = sample_tokenizer_create();
        dnk_tokenizer *tokenizer = NULL;
        folder_write_text(&folder, cases[i][0], cases[i][1]);
        assert_fails(dnk_tokenizer_open(folder.text, &tokenizer, &test_error), DNK_INVALID_MODEL, cases[i][2]);
        folder_remove(&folder);
    }
}

static void write_container(const char *path, const dnk_section *sections, size_t count) {
    dnk_sink sink = {0};
    assert_ok(dnk_file_writer_create(path, &sink.file, &test_error));
    assert_ok(dnk_container_write(sections, count, NULL, NULL, &sink, &test_error));
    assert_ok(dnk_file_writer_commit(sink.file, &test_error));
    dnk_file_writer_destroy(sink.file);
}

TEST(chats_from_a_dnk_file) {
    const dnk_path folder = sample_tokenizer_create(), file = folder_path(&folder, "model.dnk");
    folder_write_text(&folder, "chat_template.json", "{\"chat_template\": \"{{ bos_token + messages[0].content }}\"}");
    folder_write_text(&folder, "special_tokens_map.json", "{\"bos_token\": \"<s>\"}");
    dnk_text_sections text;
    assert_ok(dnk_text_pack(folder.text, &text, &test_error));
    const dnk_section sections[] = {{DNK_SECTION_VOCABULARY, text.vocabulary.size, text.vocabulary.data},
                                    {DNK_SECTION_CHAT, text.chat.size, text.chat.data}};
    write_container(file.text, sections, 2);
    dnk_buffer_free(&text.vocabulary);
    dnk_buffer_free(&text.chat);

    dnk_tokenizer *tokenizer = NULL;
    assert_ok(dnk_tokenizer_open(file.text, &tokenizer, &test_error));
    dnk_chat chat = {.messages = &(dnk_message){"user", "ab<|end|>"}, .message_count = 1};
    assert_ok(encode_chat(tokenizer, chat, IDS(ID_BOS, ID_AB, ID_UNK)));
    chat.parse_special = true;
    assert_ok(encode_chat(tokenizer, chat, IDS(ID_BOS, ID_AB, ID_END)));
    dnk_tokenizer_close(tokenizer);

    write_container(file.text, &(dnk_section){DNK_SECTION_TEXT_ERROR, 7, "Unigram"}, 1);
    assert_fails(dnk_tokenizer_open(file.text, &tokenizer, &test_error), DNK_NOT_FOUND, "no tokenizer: Unigram");
    folder_remove(&folder);
}

TEST(a_bad_chat_is_named) {
    static const char *const cases[][2] = {
        {"[", "invalid JSON"},
        {"[]", "at least one"},
        {"{\"tools\": []}", "a list of messages"},
        {"[{\"content\": \"a\"}]", "message 0 needs a role"},
        {"{\"messages\": [{\"role\": \"user\"}], \"tools\": [1]}", "tools must be a list of objects"},
    };
    dnk_tokenizer *tokenizer = open_from(sample_tokenizer_create());
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        assert_fails(encode_chat(tokenizer, (dnk_chat){.json = cases[i][0]}, NULL), DNK_INVALID_ARGUMENT, cases[i][1]);
    }
    const dnk_message messages[] = {{"user", "a"}, {"user", "a\xFF"}};
    dnk_chat chat = {.messages = messages, .message_count = 1};
    assert_fails(encode_chat(tokenizer, chat, NULL), DNK_TEMPLATE_ERROR, "no chat template; use a raw prompt");
    chat.message_count = 2;
    assert_fails(encode_chat(tokenizer, chat, NULL), DNK_INVALID_ARGUMENT, "content of message 1: invalid UTF-8");
    chat.json = "[]";
    assert_fails(encode_chat(tokenizer, chat, NULL), DNK_INVALID_ARGUMENT, "both");
    dnk_tokenizer_close(tokenizer);
}

static dnk_status encode_sized_chat(const dnk_tokenizer *tokenizer, size_t messages, size_t tools, size_t depth) {
    dnk_buffer json = {0};
    dnk_buffer_printf(&json, "{\"messages\": [");
    for (size_t i = 0; i < messages; i++) dnk_buffer_printf(&json, "%s{\"role\": \"user\"}", i > 0 ? "," : "");
    dnk_buffer_printf(&json, "], \"tools\": [");
    for (size_t i = 0; i < tools; i++) dnk_buffer_printf(&json, "%s{}", i > 0 ? "," : "");
    dnk_buffer_printf(&json, "], \"deep\": ");
    for (size_t i = 0; i < 2 * (depth - 1); i++) dnk_buffer_printf(&json, i < depth - 1 ? "[" : "]");
    require(dnk_buffer_printf(&json, "}"));
    const dnk_status status =
        encode_chat(tokenizer, (dnk_chat){.json = json.data, .template_source = template_source}, NULL);
    dnk_buffer_free(&json);
    return status;
}

TEST(limits_on_a_chat) {
    dnk_tokenizer *tokenizer = open_from(sample_tokenizer_create());
    assert_ok(encode_sized_chat(tokenizer, DNK_MAX_MESSAGES, DNK_MAX_TOOLS, DNK_JSON_MAX_NESTING));
    assert_fails(encode_sized_chat(tokenizer, DNK_MAX_MESSAGES + 1, 0, 2), DNK_LIMIT_EXCEEDED,
                 "limit of 65536 messages");
    assert_fails(encode_sized_chat(tokenizer, 1, DNK_MAX_TOOLS + 1, 2), DNK_LIMIT_EXCEEDED, "limit of 512 tools");
    assert_fails(encode_sized_chat(tokenizer, 1, 0, DNK_JSON_MAX_NESTING + 1), DNK_LIMIT_EXCEEDED, "128");
    dnk_tokenizer_close(tokenizer);
}

TEST(the_limit_on_a_text) {
    dnk_tokenizer *tokenizer = open_from(sample_tokenizer_create());
    int32_t *ids = NULL;
    size_t count = 0;
    char *text = calloc(DNK_TEXT_BYTES + 1, 1);
    require(text != NULL);
    text[0] = '\xFF'; /* Which spares the encoding. */
    assert_fails(dnk_tokenizer_encode(tokenizer, text, DNK_TEXT_BYTES, 0, &ids, &count, &test_error),
                 DNK_INVALID_ARGUMENT, "UTF-8");
    assert_fails(dnk_tokenizer_encode(tokenizer, text, DNK_TEXT_BYTES + 1, 0, &ids, &count, &test_error),
                 DNK_LIMIT_EXCEEDED, "the limit is 268435456");
    free(text);
    dnk_tokenizer_close(tokenizer);
}

static dnk_status encode_repeated(const dnk_tokenizer *tokenizer, const char *unit, size_t times, size_t context) {
    dnk_buffer text = {0};
    for (size_t i = 0; i < times; i++) require(dnk_buffer_append(&text, unit, strlen(unit)));
    int32_t *ids = NULL;
    size_t count = 0;
    const dnk_status status =
        dnk_tokenizer_encode_within(tokenizer, text.data, text.size, 0, context, &ids, &count, &test_error);
    assert_true(status == DNK_OK ? count <= context : !ids);
    dnk_free(ids);
    dnk_buffer_free(&text);
    return status;
}

TEST(a_prompt_past_the_context_is_counted_while_that_is_cheap) {
    dnk_tokenizer *tokenizer = open_from(sample_tokenizer_create());
    assert_ok(encode_repeated(tokenizer, " ab", 100, 100));
    assert_fails(encode_repeated(tokenizer, " ab", 101, 100), DNK_CONTEXT_FULL,
                 "has 101 tokens, but the context holds 100");
    assert_fails(encode_repeated(tokenizer, " ab", 1000, 100), DNK_CONTEXT_FULL, "has 1000 tokens");
    const dnk_chat chat = {
        .json = "[{\"role\": \"user\", \"content\": \"ab ab\"}]", .template_source = template_source, .context = 2};
    assert_fails(encode_chat(tokenizer, chat, NULL), DNK_CONTEXT_FULL, "has 3 tokens");

    static const char *const units[] = {" ab", "ab", "\xC3\xA9", "<|end|>"}; /* Many words, one, bytes, and none. */
    for (size_t i = 0; i < DNK_COUNT_OF(units); i++) {
        const size_t times = (3 << 20) / strlen(units[i]);
        assert_fails(encode_repeated(tokenizer, units[i], times, 100), DNK_CONTEXT_FULL, "has at least ");
    }
    assert_ok(encode_repeated(tokenizer, " ab", 1 << 20, 1 << 20));
    assert_ok(encode_repeated(tokenizer, "z", 3 << 20, 2)); /* Unknown characters fuse into one token. */
    dnk_tokenizer_close(tokenizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encodes_and_decodes),
        cmocka_unit_test(a_wrong_call_is_named),
        cmocka_unit_test(r17_every_source_of_end_ids_counts),
        cmocka_unit_test(a_bad_settings_file_is_named),
        cmocka_unit_test(chats_from_a_dnk_file),
        cmocka_unit_test(a_bad_chat_is_named),
        cmocka_unit_test(limits_on_a_chat),
        cmocka_unit_test(the_limit_on_a_text),
        cmocka_unit_test(a_prompt_past_the_context_is_counted_while_that_is_cheap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
