/* Our JSON parser, judged by Jansson's. */
#include "base/random.h"
#include "base/size.h"
#include "formats/json.h"
#include "support/check.h"

static const size_t FLAGS[] = {0, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL};

/* Returns under how many of the flags it is valid. */
static size_t expect_same(dnk_str text) {
    size_t valid = 0;
    for (size_t i = 0; i < DNK_COUNT_OF(FLAGS); i++) {
        json_t *theirs = json_loadb(text.data, text.size, FLAGS[i] | JSON_ALLOW_NUL, NULL);
        json_t *ours = NULL;
        const dnk_status status =
            dnk_json_parse((dnk_bytes){(const uint8_t *)text.data, text.size}, FLAGS[i], &ours, NULL);
        if (status != (theirs ? DNK_OK : DNK_INVALID_MODEL)) fail_msg("status %d for %s", status, text.data);
        dnk_buffer dumps[2] = {0};
        json_t *lists[2] = {json_pack("[o?]", theirs), json_pack("[o?]", ours)};
        for (size_t j = 0; j < 2; j++) require(dnk_json_write(lists[j], &dumps[j]));
        assert_string_equal(dumps[0].data, dumps[1].data);
        valid += status == DNK_OK;
        for (size_t j = 0; j < 2; j++) {
            dnk_buffer_free(&dumps[j]);
            json_decref(lists[j]);
        }
    }
    return valid;
}

TEST(edited_texts_give_the_same_tree_or_are_refused_by_both) {
    static const char *const seeds[] = {
        "{\"a\": [1, -0, -0.0, 2.5e-3, 1E+2, true, false, null], \"b\": {\"\": {}, \"c\": []},\r\n\t\"ab\": \"x\"}",
        "[9223372036854775807, -9223372036854775808, 1.7976931348623157e308, 4.9e-324, 0.30000000000000004]",
        "{\"\\u0041\": \"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0000\\u00e9\\ud83d\\uDE00\"}",
        "{\"raw\": \"\xC3\xA9\xE4\xBD\xA0\xF0\x9F\x98\x80\"}",
        "0e99999999999999999999",
        "12.5",
        "\"\""};
    static const char *const pieces[] = {"",
                                         "",
                                         "0",
                                         "1",
                                         "9",
                                         "-",
                                         "+",
                                         ".",
                                         "e",
                                         "\"",
                                         "\\",
                                         ",",
                                         ":",
                                         "{",
                                         "}",
                                         "[",
                                         "]",
                                         " ",
                                         "a",
                                         "\\u0000",
                                         "\\ud800",
                                         "\\udc00",
                                         "u",
                                         "x",
                                         "/",
                                         "\f",
                                         "\n",
                                         "\x7F",
                                         "\x80",
                                         "\xC0\x80",
                                         "\xED\xA0\x80",
                                         "\xF4\x90\x80\x80"};
    dnk_random random = {1};
    size_t valid = 0;
    enum { ROUNDS = 12000 };
    for (size_t round = 0; round < ROUNDS; round++) {
        const char *seed = seeds[round % DNK_COUNT_OF(seeds)];
        const size_t at = (size_t)(dnk_random_unit(&random) * (double)(strlen(seed) + 1));
        const size_t resume = dnk_min(at + (size_t)(dnk_random_unit(&random) * 3), strlen(seed));
        const size_t choices = DNK_COUNT_OF(pieces);
        const char *piece = pieces[(size_t)(dnk_random_unit(&random) * (double)choices)];
        dnk_buffer text = {0};
        require(dnk_buffer_printf(&text, "%.*s%s%s", (int)at, seed, piece, round % 7 ? seed + resume : ""));
        valid += expect_same(dnk_buffer_str(&text)) > 0;
        dnk_buffer_free(&text);
    }
    assert_in_range(valid, ROUNDS / 10, ROUNDS * 9 / 10);
}

TEST(an_error_gives_its_place_in_characters_and_its_cause) {
    static const char *const cases[][2] = {{"{\n \"\xC3\xA9\": 1,}", "line 2, column 9: expected a key"},
                                           {"[1", "expected ',' or ']', but the text ends"},
                                           {"[NaN]", "expected a value near 'NaN]'"},
                                           {"[\"\\ud800\"]", "\\uD800 is a lone surrogate"},
                                           {"[\"\xE9\"]", "the byte 0xE9 is not UTF-8"},
                                           {"{\"a\": 1, \"a\": 2}", "duplicate key 'a'"}};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        json_t *value = NULL;
        const dnk_bytes text = {(const uint8_t *)cases[i][0], strlen(cases[i][0])};
        assert_fails(dnk_json_parse(text, JSON_REJECT_DUPLICATES, &value, &test_error), DNK_INVALID_MODEL, cases[i][1]);
    }
}

static dnk_status check_caps(const char *text) {
    static const dnk_json_cap caps[] = {
        {"keys", 2, .is_object = true, .uncounted = "free"}, {"items", 3, .path = {"a", "b"}}, {0}};
    return dnk_json_check_caps((dnk_bytes){(const uint8_t *)text, strlen(text)}, caps, &test_error);
}

TEST(a_cap_counts_only_the_items_at_its_path) {
    static const char *const within[] = {"{\"x\": 1, \"y\": 2, \"free\": 3}",
                                         "{\"x\": \"\\\":1,:1,:\", \"y\\\\\": {\"p\": 1, \"q\": 2, \"r\": 3}}",
                                         "{\"a\": {\"b\": [[1, 2, 3, 4], {\"c\": 1, \"d\": 2}, \",,,\"]}}",
                                         "{\"a\": {\"c\": [1, 2, 3, 4], \"b\": [1]}, \"b\": [1, 2, 3, 4]}",
                                         "{\"a\": [\"b\", [1, 2, 3, 4]], \"x\": {\"a\": {\"b\": [1, 2, 3, 4]}}}",
                                         "[1, 2, 3, 4]",
                                         "]]}},,,::: \"\\"};
    for (size_t i = 0; i < DNK_COUNT_OF(within); i++) assert_ok(check_caps(within[i]));
    assert_fails(check_caps("{\"free\": 0, \"x\": {}, \"y\": \"}\", \"z\": 3}"), DNK_LIMIT_EXCEEDED, "limit of 2 keys");
    assert_fails(check_caps("{\"x\": [[]], \"a\": {\"c\": {}, \"b\": [1, [2], 3, 4"), DNK_LIMIT_EXCEEDED, "of 3 items");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edited_texts_give_the_same_tree_or_are_refused_by_both),
        cmocka_unit_test(a_cap_counts_only_the_items_at_its_path),
        cmocka_unit_test(an_error_gives_its_place_in_characters_and_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
