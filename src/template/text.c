#include "template/text.h"

#include <utf8proc.h>

int32_t dnk_tpl_decode(dnk_str text, size_t *at) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text.data + *at;
    utf8proc_int32_t code = *bytes;
    const utf8proc_ssize_t size = code < 0x80 ? 1 : utf8proc_iterate(bytes, (utf8proc_ssize_t)(text.size - *at), &code);
    *at += size > 0 ? (size_t)size : 1;
    return size > 0 ? code : 0xFFFD;
}

int32_t dnk_tpl_decode_back(dnk_str text, size_t *at) {
    --*at;
    while (*at > 0 && !starts_character(text.data[*at])) --*at;
    size_t forward = *at;
    return dnk_tpl_decode(text, &forward);
}

static bool in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

bool dnk_tpl_is_space(int32_t code) {
    if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
    return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool dnk_tpl_is_letter(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool dnk_tpl_is_numeric(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool dnk_tpl_is_word(int32_t code) {
    return code == '_' || dnk_tpl_is_letter(code) || dnk_tpl_is_numeric(code);
}

bool dnk_tpl_is_printable(int32_t code) {
    return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

int dnk_tpl_digit_value(int32_t code) {
    if (is_ascii_digit(code)) return code - '0';
    const int32_t lower = code | 0x20;
    return lower >= 'a' && lower <= 'z' ? lower - 'a' + 10 : 36;
}

size_t dnk_tpl_skip_spaces(dnk_str text, size_t at) {
    for (size_t next = at; at < text.size && dnk_tpl_is_space(dnk_tpl_decode(text, &next));) at = next;
    return at;
}

size_t dnk_tpl_skip_spaces_back(dnk_str text, size_t at) {
    for (size_t next = at; at > 0 && dnk_tpl_is_space(dnk_tpl_decode_back(text, &next));) at = next;
    return at;
}

size_t dnk_tpl_count_characters(machine *m, value string) {
    if (string.ascii) return string.text.size;
    spend(m, string.text.size / BYTES_SEARCHED_PER_STEP);
    size_t count = 0;
    for (size_t i = 0; i < string.text.size; i++) count += starts_character(string.text.data[i]);
    return count;
}

size_t dnk_tpl_offset_of(machine *m, value string, int64_t index) {
    const dnk_str text = string.text;
    if (index > (int64_t)text.size || index < -(int64_t)text.size) return NOT_FOUND;
    if (string.ascii) return (size_t)(index < 0 ? index + (int64_t)text.size : index);
    spend(m, (size_t)(index < 0 ? -index : index) / BYTES_DECODED_PER_STEP);
    size_t at = index < 0 ? text.size : 0;
    for (; index > 0 && at < text.size; index--) dnk_tpl_decode(text, &at);
    for (; index < 0 && at > 0; index++) dnk_tpl_decode_back(text, &at);
    return index == 0 ? at : NOT_FOUND;
}

/* Not every C library's memmem is linear, so each candidate is paid for as it is tried. */
static bool try_match(machine *m, dnk_str text, size_t at, dnk_str part) {
    spend(m, STEPS_PER_ITEM + part.size / BYTES_COPIED_PER_STEP);
    return has_at(text, at, part);
}

size_t dnk_tpl_find(machine *m, dnk_str text, dnk_str part, size_t from) {
    if (part.size == 0) return from;
    for (size_t at = from; at + part.size <= text.size; at++) {
        const char *candidate = memchr(text.data + at, part.data[0], text.size - at);
        const size_t next = candidate ? (size_t)(candidate - text.data) : text.size;
        spend(m, (next - at) / BYTES_COPIED_PER_STEP);
        if (try_match(m, text, next, part)) return next;
        at = next;
    }
    return NOT_FOUND;
}

size_t dnk_tpl_find_last(machine *m, dnk_str text, dnk_str part) {
    if (part.size == 0) return text.size;
    for (size_t at = text.size; at-- > 0;) {
        spend(m, at % BYTES_DECODED_PER_STEP == 0);
        if (text.data[at] == part.data[0] && try_match(m, text, at, part)) return at;
    }
    return NOT_FOUND;
}

static bool is_stripped(machine *m, value character, int32_t code, value characters) {
    spend(m, 1);
    if (!is_given(characters)) return dnk_tpl_is_space(code);
    return dnk_tpl_find(m, characters.text, character.text, 0) != NOT_FOUND;
}

value dnk_tpl_strip(machine *m, value string, value characters, int sides) {
    if (is_given(characters)) dnk_tpl_need_text(m, characters);
    size_t from = 0;
    size_t to = string.text.size;
    for (size_t next = from; (sides & SIDE_LEFT) && from < to; from = next) {
        const int32_t code = dnk_tpl_decode(string.text, &next);
        if (!is_stripped(m, substring(string, from, next), code, characters)) break;
    }
    for (size_t next = to; (sides & SIDE_RIGHT) && from < to; to = next) {
        const int32_t code = dnk_tpl_decode_back(string.text, &next);
        if (!is_stripped(m, substring(string, next, to), code, characters)) break;
    }
    return substring(string, from, dnk_max(from, to));
}

value dnk_tpl_replace(machine *m, value string, dnk_str old, dnk_str replacement, int64_t limit) {
    const size_t start = m->text.size;
    size_t copied = 0;
    int64_t count = 0;
    for (size_t at = 0; count != limit && (at = dnk_tpl_find(m, string.text, old, at)) != NOT_FOUND;) {
        spend(m, 1);
        dnk_tpl_write(m, substring(string, copied, at).text);
        dnk_tpl_write(m, replacement);
        count++;
        copied = at += old.size;
        if (at == string.text.size) break;
        if (old.size == 0) dnk_tpl_decode(string.text, &at);
    }
    if (count == 0) return string;
    dnk_tpl_write(m, substring(string, copied, string.text.size).text);
    return take_like(m, start, string);
}

value dnk_tpl_split_lines(machine *m, value string, bool keep_ends) {
    const dnk_str text = string.text;
    spend(m, text.size / BYTES_DECODED_PER_STEP);
    value lines = of_kind(V_LIST);
    size_t start = 0;
    for (size_t at = 0; at < text.size;) {
        const size_t end = at;
        const int32_t code = dnk_tpl_decode(text, &at);
        if (!is_one_of(code, "\n\r\v\f\x1C\x1D\x1E") && code != 0x85 && code != 0x2028 && code != 0x2029) continue;
        if (code == '\r' && byte_at(text, at) == '\n') at++;
        dnk_tpl_append(m, &lines, substring(string, start, keep_ends ? at : end));
        start = at;
    }
    if (start < text.size) dnk_tpl_append(m, &lines, substring(string, start, text.size));
    return lines;
}

value dnk_tpl_pad(machine *m, value string, int64_t width, dnk_str fill, int sides) {
    const int64_t length = (int64_t)dnk_tpl_count_characters(m, string);
    if (width <= length) return string;
    const int64_t room = width - length;
    const int64_t left = sides == SIDE_BOTH ? room / 2 + (room & width & 1) : sides == SIDE_LEFT ? room : 0;
    const size_t start = m->text.size;
    dnk_tpl_write_repeated(m, fill, left);
    dnk_tpl_write(m, string.text);
    dnk_tpl_write_repeated(m, fill, room - left);
    return take_like(m, start, string);
}
