#include "base/buffer.h"
#include "base/random.h"
#include "base/size.h"
#include "generate/text_stream.h"
#include "support/check.h"

#define BAD "\xEF\xBF\xBD"

/* Pushes `bytes` in seeded pieces of at most `longest`, and returns whether a stop string ended them. */
static bool run(const char *const *stops, size_t stop_count, dnk_str bytes, size_t longest, dnk_buffer *joined) {
    dnk_text_stream *stream = NULL;
    assert_ok(dnk_text_stream_create(stops, stop_count, longest, &stream, &test_error));
    dnk_random random = {bytes.size};
    bool stopped = false;
    for (bool last = false; !last && !stopped;) {
        const size_t size = dnk_min(bytes.size, dnk_random_next(&random) % (longest + 1));
        last = size == bytes.size;
        dnk_str text;
        stopped = dnk_text_stream_push(stream, (dnk_str){bytes.data, size}, last, &text);
        require(text.data[text.size] == '\0' && dnk_buffer_append(joined, text.data, text.size));
        bytes = (dnk_str){bytes.data + size, bytes.size - size};
    }
    dnk_text_stream_destroy(stream);
    return stopped;
}

/* One replacement for each maximal start of a character, which is what Python's decode(errors="replace") gives. */
TEST(invalid_bytes_become_replacement_characters) {
    static const char *const cases[][2] = {
        {"aé€😀\xF4\x8F\xBF\xBF\xE0\xA0\x80\xED\x9F\xBF", "aé€😀\xF4\x8F\xBF\xBF\xE0\xA0\x80\xED\x9F\xBF"},
        {"x\xF1\x80\x80\xE1\x80\xC2y\x80z\x80\xBFw", "x" BAD BAD BAD "y" BAD "z" BAD BAD "w"},
        {"\xC0\xAF\xE0\x80\xBF", BAD BAD BAD BAD BAD}, /* Overlong. */
        {"\xED\xA0\x80", BAD BAD BAD},                 /* A surrogate. */
        {"\xF4\x90\x80\x80\xFF", BAD BAD BAD BAD BAD}, /* Past U+10FFFF. */
        {"\xE2\x82€", BAD "€"},
        {"x\xF0\x9F\x98", "x" BAD}};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        for (size_t longest = 1; longest < 20; longest++) {
            dnk_buffer joined = {0};
            assert_false(run(NULL, 0, dnk_str_of(cases[i][0]), longest, &joined));
            assert_string_equal(joined.data, cases[i][1]);
            dnk_buffer_free(&joined);
        }
    }
}

static void make_text(dnk_random *random, size_t least, size_t most, dnk_buffer *text) {
    static const char *const letters[] = {"a", "b", "é", "è"};
    for (size_t left = least + dnk_random_next(random) % (most - least + 1); left > 0; left--) {
        require(dnk_buffer_printf(text, "%s", letters[dnk_random_next(random) % DNK_COUNT_OF(letters)]));
    }
}

TEST(any_split_gives_the_text_before_the_earliest_stop_string) {
    dnk_random random = {7};
    size_t stopped_count = 0;
    for (size_t round = 0; round < 3000; round++) {
        dnk_buffer text = {0};
        make_text(&random, 1, 30, &text);
        dnk_buffer buffers[3] = {{0}};
        const char *stops[3];
        size_t end = text.size;
        for (size_t i = 0; i < 3; i++) {
            make_text(&random, 2, 5, &buffers[i]);
            stops[i] = buffers[i].data;
            const char *found = strstr(dnk_buffer_str(&text).data, dnk_buffer_str(&buffers[i]).data);
            if (found) end = dnk_min(end, (size_t)(found - text.data));
        }
        dnk_buffer joined = {0};
        assert_int_equal(run(stops, 3, dnk_buffer_str(&text), 1 + round % 7, &joined), end < text.size);
        assert_true(dnk_str_equal(dnk_buffer_str(&joined), (dnk_str){dnk_buffer_str(&text).data, end}));
        stopped_count += end < text.size;
        for (size_t i = 0; i < 3; i++) dnk_buffer_free(&buffers[i]);
        dnk_buffer_free(&text);
        dnk_buffer_free(&joined);
    }
    assert_in_range(stopped_count, 500, 2500);
}

TEST(the_most_held_text_and_the_worst_piece_fit_together) {
    enum { LONGEST = 5000 };
    char stop[DNK_MAX_STOP_BYTES + 1] = {0};
    memset(stop, 'a', DNK_MAX_STOP_BYTES);
    char invalid[LONGEST];
    memset(invalid, 0xFF, sizeof invalid);
    dnk_text_stream *stream = NULL;
    assert_ok(dnk_text_stream_create((const char *[]){stop}, 1, LONGEST, &stream, &test_error));
    dnk_str text;
    assert_false(dnk_text_stream_push(stream, dnk_str_of(stop + 1), false, &text));
    assert_false(dnk_text_stream_push(stream, dnk_str_of("\xF0\x9F\x98"), false, &text));
    assert_int_equal(text.size, 0);
    assert_false(dnk_text_stream_push(stream, (dnk_str){invalid, LONGEST}, true, &text));
    assert_int_equal(text.size, DNK_MAX_STOP_BYTES - 1 + 3 * (1 + LONGEST));
    assert_int_equal(strlen(text.data), text.size);
    dnk_text_stream_destroy(stream);
}

TEST(bad_stop_strings_are_refused) {
    const char *stops[DNK_MAX_STOP_STRINGS + 1];
    for (size_t i = 0; i < DNK_COUNT_OF(stops); i++) stops[i] = "x";
    dnk_text_stream *stream = NULL;
    assert_ok(dnk_text_stream_create(stops, 64, 1, &stream, &test_error));
    dnk_text_stream_destroy(stream);
    assert_fails(dnk_text_stream_create(stops, 65, 1, &stream, &test_error), DNK_LIMIT_EXCEEDED, "limit of 64");
    assert_fails(dnk_text_stream_create(NULL, 1, 1, &stream, &test_error), DNK_INVALID_ARGUMENT, "stop is NULL");

    static const char *const cases[][2] = {
        {NULL, "stop[1] is NULL"}, {"", "stop[1] is empty"}, {"xy\xC3", "stop[1] is not UTF-8 at byte 2"}};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        stops[1] = cases[i][0];
        assert_fails(dnk_text_stream_create(stops, 2, 1, &stream, &test_error), DNK_INVALID_ARGUMENT, cases[i][1]);
    }
    char too_long[DNK_MAX_STOP_BYTES + 2] = {0};
    memset(too_long, 'a', DNK_MAX_STOP_BYTES + 1);
    stops[1] = too_long;
    assert_fails(dnk_text_stream_create(stops, 2, 1, &stream, &test_error), DNK_LIMIT_EXCEEDED, "1024 bytes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(invalid_bytes_become_replacement_characters),
        cmocka_unit_test(any_split_gives_the_text_before_the_earliest_stop_string),
        cmocka_unit_test(the_most_held_text_and_the_worst_piece_fit_together),
        cmocka_unit_test(bad_stop_strings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
