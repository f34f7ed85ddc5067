/* Python's str over UTF-8. Offsets are in bytes; indexes and lengths count code points. */
#ifndef DNK_TEMPLATE_TEXT_H
#define DNK_TEMPLATE_TEXT_H

#include "template/value.h"

#define NOT_FOUND SIZE_MAX

enum { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 };

typedef enum letter_case { CASE_LOWER, CASE_UPPER, CASE_CAPITALIZE, CASE_TITLE, CASE_SWAP, CASE_FOLD } letter_case;

static inline bool starts_character(char byte) {
    return ((unsigned char)byte & 0xC0) != 0x80;
}
static inline bool is_ascii_digit(int32_t code) {
    return code >= '0' && code <= '9';
}
static inline bool is_one_of(int32_t code, const char *ascii) {
    return code > 0 && code < 0x80 && strchr(ascii, code);
}

/* NUL past the end. */
static inline char byte_at(dnk_str text, size_t at) {
    if (at < text.size) return text.data[at];
    return '\0';
}

static inline bool has_at(dnk_str text, size_t at, dnk_str part) {
    return at <= text.size && part.size <= text.size - at && memcmp(text.data + at, part.data, part.size) == 0;
}

static inline value substring(value string, size_t from, size_t to) {
    string.text = (dnk_str){string.text.data + from, to - from};
    return string;
}

static inline value with_markup(value string, bool markup) {
    string.markup = markup;
    return string;
}

/* dnk_tpl_take, for a result that is markup if `model` is. */
static inline value take_like(machine *m, size_t start, value model) {
    return with_markup(dnk_tpl_take(m, start), model.markup);
}

/* Each moves *at over the character that it returns. There must be one. */
int32_t dnk_tpl_decode(dnk_str text, size_t *at);
int32_t dnk_tpl_decode_back(dnk_str text, size_t *at);

bool dnk_tpl_is_space(int32_t code);
bool dnk_tpl_is_letter(int32_t code);
bool dnk_tpl_is_numeric(int32_t code);
bool dnk_tpl_is_word(int32_t code); /* \w */
bool dnk_tpl_is_printable(int32_t code);
int dnk_tpl_digit_value(int32_t code); /* 0 to 35 for ASCII digits and letters, and 36 for anything else. */

size_t dnk_tpl_skip_spaces(dnk_str text, size_t at);
size_t dnk_tpl_skip_spaces_back(dnk_str text, size_t at);

size_t dnk_tpl_count_characters(machine *m, value string);

/* A negative index counts from the end. NOT_FOUND if it lies beyond either end; the end itself has an offset. */
size_t dnk_tpl_offset_of(machine *m, value string, int64_t index);

size_t dnk_tpl_find(machine *m, dnk_str text, dnk_str part, size_t from);
size_t dnk_tpl_find_last(machine *m, dnk_str text, dnk_str part);

/* Whitespace, where `characters` is not given. */
value dnk_tpl_strip(machine *m, value string, value characters, int sides);
value dnk_tpl_replace(machine *m, value string, dnk_str old, dnk_str replacement, int64_t limit);
value dnk_tpl_split_lines(machine *m, value string, bool keep_ends);
value dnk_tpl_pad(machine *m, value string, int64_t width, dnk_str fill, int sides);

/* case.c */

void dnk_tpl_write_in_case(machine *m, dnk_str text, letter_case wanted);
value dnk_tpl_change_case(machine *m, value string, letter_case wanted);
bool dnk_tpl_has_case(machine *m, dnk_str text, letter_case wanted); /* Lower, upper or title. */

/* number.c: Python's int(text, base) and float(text). False if the text is no such number. */

bool dnk_tpl_parse_int(machine *m, dnk_str text, int64_t base, int64_t *out);
bool dnk_tpl_parse_float(machine *m, dnk_str text, double *out);

#endif
