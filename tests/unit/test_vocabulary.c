#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"
#include "support/check.h"
#include "support/sample_tokenizer.h"
#include "tokenizer/source.h"

static dnk_status compile_changed(const char *from, const char *to, dnk_buffer *image) {
    const dnk_path folder = folder_create();
    sample_tokenizer_change(&folder, from, to);
    json_t *implied = json_object();
    const dnk_status status = dnk_vocabulary_compile(folder.text, image, implied, &test_error);
    json_decref(implied);
    folder_remove(&folder);
    return status;
}

static dnk_vocabulary *open_changed(const char *from, const char *to, dnk_buffer *image) {
    dnk_vocabulary *vocabulary = NULL;
    assert_ok(compile_changed(from, to, image));
    assert_ok(dnk_vocabulary_open(dnk_buffer_bytes(image), &vocabulary, &test_error));
    return vocabulary;
}

static void append_repeated(dnk_buffer *out, const char *text, size_t count) {
    for (size_t i = 0; i < count; i++) require(dnk_buffer_append(out, text, strlen(text)));
}

TEST(describes_its_tokens) {
    dnk_buffer image = {0};
    dnk_vocabulary *vocabulary = open_changed("{", "\xEF\xBB\xBF{\r\n", &image);
    assert_int_equal(dnk_vocabulary_size(vocabulary), ID_COUNT);
    assert_int_equal(dnk_vocabulary_longest_piece(vocabulary), strlen("<|end|>"));
    assert_true(dnk_str_is(dnk_vocabulary_piece(vocabulary, ID_MARK_AB), " ab"));
    assert_true(dnk_str_is(dnk_vocabulary_piece(vocabulary, ID_C3), "\xC3"));
    assert_true(dnk_str_equal(dnk_vocabulary_piece(vocabulary, ID_NUL), (dnk_str){"", 1}));
    assert_int_equal(dnk_vocabulary_piece(vocabulary, ID_COUNT).size, 0);
    assert_int_equal(dnk_vocabulary_piece(vocabulary, -1).size, 0);
    assert_true(dnk_vocabulary_is_special(vocabulary, ID_END));
    assert_false(dnk_vocabulary_is_special(vocabulary, ID_A));
    assert_true(dnk_vocabulary_strips_first_space(vocabulary));
    assert_int_equal(dnk_vocabulary_find(vocabulary, dnk_str_of("<|end|>")), ID_END);
    assert_int_equal(dnk_vocabulary_find(vocabulary, dnk_str_of("_ab")), ID_MARK_AB);
    assert_int_equal(dnk_vocabulary_find(vocabulary, dnk_str_of("<s>a")), -1);
    dnk_vocabulary_close(vocabulary);
    dnk_buffer_free(&image);
}

TEST(a_nul_token_is_not_confused_with_others) {
    dnk_buffer image = {0};
    dnk_vocabulary *vocabulary =
        open_changed("\"a\": 4,", "\"a\": 4, \"\\ufdd0\": 20, \"\xEF\xB7\x91\": 21, \"\\\\u0000\": 22,", &image);
    assert_int_equal(dnk_vocabulary_find(vocabulary, (dnk_str){"", 1}), ID_NUL);
    assert_int_equal(dnk_vocabulary_find(vocabulary, dnk_str_of("\xEF\xB7\x90")), 20);
    assert_int_equal(dnk_vocabulary_find(vocabulary, dnk_str_of("\xEF\xB7\x91")), 21);
    assert_int_equal(dnk_vocabulary_find(vocabulary, dnk_str_of("\\u0000")), 22);
    dnk_vocabulary_close(vocabulary);
    dnk_buffer_free(&image);
}

TEST(an_inconsistent_file_is_refused_by_name) {
    static const char *const cases[][3] = {
        {"\"a b\"", "\"b a\"", "merge 0 needs the token 'ba'"},
        {"\"a b\"", "\"a b b\"", "merge 0: expected two tokens"},
        {"\"a\": 4", "\"a\": 5", "which another has too"},
        {"\"a\": 4", "\"a\": -4", "token 'a': an id must be"},
        {"[1]", "[12]", "adds the id 12"},
        {"\"rstrip\": true", "\"rstrip\": 1", "added token 2: rstrip must be true or false"},
        {"\"replacement\": \"_\"", "\"replacement\": \"\"", "replacement must be one character"},
        {"\"vocab\"", "\"words\"", "vocab must be an object"},
        {"]}}\n", "]", "invalid JSON at line"},
    };
    dnk_buffer image = {0};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        assert_fails(compile_changed(cases[i][0], cases[i][1], &image), DNK_INVALID_MODEL, cases[i][2]);
    }
    dnk_buffer_free(&image);
}

TEST(limits_on_tokens) {
    dnk_buffer image = {0};
    assert_ok(compile_changed("\"a\": 4", "\"a\": 2097151", &image));
    assert_fails(compile_changed("\"a\": 4", "\"a\": 2097152", &image), DNK_LIMIT_EXCEEDED, "the limit is 2097152");
    dnk_buffer text = {0};
    append_repeated(&text, "x", DNK_MAX_TOKEN_BYTES + 1);
    assert_ok(compile_changed("<|end|>", dnk_buffer_str(&text).data + 1, &image));
    assert_fails(compile_changed("<|end|>", text.data, &image), DNK_LIMIT_EXCEEDED, "token or pattern is 65536");

    text.size = 0;
    append_repeated(&text, "[", 1);
    append_repeated(&text, "{\"content\": \"a\"},", DNK_MAX_ADDED - 3);
    assert_ok(compile_changed("[", text.data, &image));
    append_repeated(&text, "{\"content\": \"a\"},", 1);
    assert_fails(compile_changed("[", text.data, &image), DNK_LIMIT_EXCEEDED, "limit of 131072 added tokens");
    dnk_buffer_free(&text);
    dnk_buffer_free(&image);
}

static void assert_encoding_fails(const char *from, const char *to, const char *text, dnk_status status,
                                  const char *words) {
    dnk_buffer image = {0};
    dnk_ids ids = {0};
    dnk_vocabulary *vocabulary = open_changed(from, to, &image);
    assert_fails(dnk_vocabulary_encode(vocabulary, dnk_str_of(text), NULL, 0, &ids, &test_error), status, words);
    free(ids.items);
    dnk_vocabulary_close(vocabulary);
    dnk_buffer_free(&image);
}

TEST(runaway_rules_end_in_an_error) {
    const char *normalizer = "{\"type\": \"NFC\"}";
    dnk_buffer doubling = {0};
    append_repeated(&doubling, "{\"type\": \"Sequence\", \"normalizers\": [", 1);
    append_repeated(&doubling, "{\"type\": \"Replace\", \"pattern\": {\"String\": \"a\"}, \"content\": \"aaaa\"},", 40);
    append_repeated(&doubling, "{\"type\": \"NFC\"}]}", 1);
    assert_encoding_fails(normalizer, doubling.data, "a", DNK_LIMIT_EXCEEDED, "growth limit");
    dnk_buffer_free(&doubling);
    assert_encoding_fails(
        normalizer, "{\"type\": \"Replace\", \"pattern\": {\"Regex\": \"(a|aa)+$\"}, \"content\": \"\"}",
        "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab", DNK_LIMIT_EXCEEDED, "backtracking limit");
    assert_encoding_fails("\"<unk>\",", "\"<?>\",", "abz", DNK_INVALID_MODEL, "U+007A");
}

TEST(a_cut_changed_or_newer_image_is_refused) {
    dnk_buffer image = {0};
    dnk_vocabulary *vocabulary = NULL;
    assert_ok(compile_changed("", "", &image));
    for (size_t at = 0; at < image.size; at++) {
        const dnk_bytes whole = dnk_buffer_bytes(&image);
        assert_fails(dnk_vocabulary_open((dnk_bytes){whole.data, at}, &vocabulary, &test_error), DNK_INVALID_MODEL,
                     "damaged");
        image.data[at] ^= 2;
        const bool version = at / 4 == offsetof(dnk_image_header, version) / 4;
        assert_fails(dnk_vocabulary_open(whole, &vocabulary, &test_error),
                     version ? DNK_UNSUPPORTED : DNK_INVALID_MODEL, version ? "up to version 2" : "damaged");
        assert_null(vocabulary);
        image.data[at] ^= 2;
    }
    dnk_buffer_free(&image);
}

/* Whatever opens must work without a fault, and give ids that the vocabulary has. */
static void exercise(const dnk_vocabulary *vocabulary) {
    char text[] = "ab ab<s>\xC3\xA9 zz<|end|> \xE4\xBD\xA0 ba";
    dnk_ids ids = {0};
    dnk_buffer decoded = {0};
    dnk_vocabulary_encode(vocabulary, dnk_str_of(text), NULL, DNK_ENCODE_ADD_SPECIAL, &ids, NULL);
    for (size_t i = 0; i < ids.count; i++) assert_in_range(ids.items[i], 0, dnk_vocabulary_size(vocabulary) - 1);
    assert_ok(dnk_vocabulary_decode(vocabulary, ids.items, ids.count, &decoded, &test_error));
    dnk_vocabulary_disguise(vocabulary, text, strlen(text), true);
    dnk_buffer_free(&decoded);
    free(ids.items);
}

/* Frees the image. */
static void damage_behind_a_right_checksum(dnk_buffer image) {
    uint8_t *copy = malloc(image.size); /* Of the exact size, so that a sanitizer sees any overrun. */
    require(copy != NULL);
    dnk_random random = {7};
    size_t opened = 0;
    enum { ROUNDS = 10000 };
    for (size_t round = 0; round < ROUNDS; round++) {
        memcpy(copy, image.data, image.size);
        for (size_t i = 0; i <= round % 3; i++) {
            const size_t at = dnk_random_next(&random) % image.size;
            copy[round % 2 ? at : at / 4 * 4] = (uint8_t)(dnk_random_next(&random) % (round % 2 ? 256 : 16));
        }
        const dnk_bytes bytes = {copy, image.size};
        const uint64_t checksum = dnk_image_checksum(bytes);
        memcpy(copy + offsetof(dnk_image_header, checksum), &checksum, sizeof checksum);
        dnk_vocabulary *vocabulary = NULL;
        if (dnk_vocabulary_open(bytes, &vocabulary, NULL) != DNK_OK) continue;
        opened++;
        exercise(vocabulary);
        dnk_vocabulary_close(vocabulary);
    }
    assert_in_range(opened, ROUNDS / 20, ROUNDS - ROUNDS / 20);
    free(copy);
    dnk_buffer_free(&image);
}

TEST(damage_behind_a_right_checksum_cannot_crash) {
    dnk_buffer image = {0};
    assert_ok(compile_changed("", "", &image));
    damage_behind_a_right_checksum(image);
}

/* Its character map turns z into "ab". */
static dnk_buffer scored_image(uint32_t options) {
    dnk_source_token tokens[] = {{dnk_str_of("?"), 0, 0, 0},
                                 {dnk_str_of("a"), 1, DNK_TOKEN_SCORED, -3},
                                 {dnk_str_of("b"), 2, DNK_TOKEN_SCORED, -3},
                                 {dnk_str_of("ab"), 3, DNK_TOKEN_SCORED, -1},
                                 {dnk_str_of("abab"), 4, DNK_TOKEN_SCORED | DNK_TOKEN_UNUSED, -2},
                                 {dnk_str_of("ba"), 5, DNK_TOKEN_DEFINED, 0}};
    /* The root's children lie at their label XOR 1, and z's value at its own index XOR 1. */
    const uint32_t trie[256] = {1 << 10, ['z' ^ 1] = 1 << 10 | 1 << 8 | 'z', ['z'] = 1U << 31};
    dnk_tokenizer_source source = {.flags = DNK_IMAGE_HAS_UNKNOWN,
                                   .unknown = tokens[0].spelling,
                                   .tokens = tokens,
                                   .token_count = DNK_COUNT_OF(tokens),
                                   .map = {trie, DNK_COUNT_OF(trie), {"ab", 3}}};
    dnk_source_use_pieces(&source, options | DNK_SCORING_ADD_SPACE | DNK_SCORING_SQUEEZE | DNK_SCORING_MARK_SPACES);
    dnk_buffer image = {0};
    assert_ok(dnk_image_build(&source, &image, &test_error));
    return image;
}

TEST(a_scored_image_works_and_survives_damage) {
    for (uint32_t options = 0; options <= DNK_SCORING_UNIGRAM; options++) {
        const dnk_buffer image = scored_image(options);
        dnk_vocabulary *vocabulary = NULL;
        dnk_ids ids = {0};
        assert_ok(dnk_vocabulary_open(dnk_buffer_bytes(&image), &vocabulary, &test_error));
        assert_ok(dnk_vocabulary_encode(vocabulary, dnk_str_of("z  xba"), NULL, 0, &ids, &test_error));
        const int32_t expected[] = {0, 3, 0, 5};
        assert_int_equal(ids.count, DNK_COUNT_OF(expected));
        assert_memory_equal(ids.items, expected, sizeof expected);
        free(ids.items);
        dnk_vocabulary_close(vocabulary);
        damage_behind_a_right_checksum(image);
    }
}

/* Files hold images of version 1 whose header ends in a word of zero, where the scoring table's size now is. */
TEST(an_image_with_merges_keeps_its_first_layout) {
    dnk_buffer image = {0};
    assert_ok(compile_changed("", "", &image));
    uint32_t words[18];
    assert_int_equal(sizeof(dnk_image_header), sizeof words);
    memcpy(words, image.data, sizeof words);
    assert_int_equal(words[1], 1);
    assert_int_equal(words[17], 0);
    dnk_buffer_free(&image);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_its_tokens),
        cmocka_unit_test(a_nul_token_is_not_confused_with_others),
        cmocka_unit_test(an_inconsistent_file_is_refused_by_name),
        cmocka_unit_test(limits_on_tokens),
        cmocka_unit_test(runaway_rules_end_in_an_error),
        cmocka_unit_test(a_cut_changed_or_newer_image_is_refused),
        cmocka_unit_test(damage_behind_a_right_checksum_cannot_crash),
        cmocka_unit_test(a_scored_image_works_and_survives_damage),
        cmocka_unit_test(an_image_with_merges_keeps_its_first_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
