/* The methods of Python's str. Those of markup escape what they add, and return markup. */
#include <utf8proc.h>

#include "template/builtin.h"
#include "template/text.h"

static dnk_str added_text(machine *m, value self, value added) {
    return self.markup ? dnk_tpl_escape(m, added).text : dnk_tpl_need_text(m, added);
}

static value strip(machine *m, const call *c) {
    return dnk_tpl_strip(m, c->self, c->arg[0], c->variant);
}

static value change_case(machine *m, const call *c) {
    return dnk_tpl_change_case(m, c->self, (letter_case)c->variant);
}

static value has_case(machine *m, const call *c) {
    return of_bool(dnk_tpl_has_case(m, c->self.text, (letter_case)c->variant));
}

static value replace(machine *m, const call *c) {
    return dnk_tpl_replace(m, c->self, dnk_tpl_need_text(m, c->arg[0]), added_text(m, c->self, c->arg[1]),
                           int_or(m, c->arg[2], -1));
}

static value join(machine *m, const call *c) {
    const size_t start = m->text.size;
    value item;
    for (int64_t at = 0, count = 0; dnk_tpl_next(m, c->arg[0], &at, &item); count++) {
        if (count > 0) dnk_tpl_write(m, c->self.text);
        dnk_tpl_write(m, added_text(m, c->self, item));
    }
    return take_like(m, start, c->self);
}

/* Searching */

/* The part between the optional start and end that follow the first argument. False if they cross. */
static bool window(machine *m, const call *c, value *part) {
    const value none = of_kind(V_NONE);
    const value from_start = dnk_tpl_slice(m, c->self, c->arg[1], none, none);
    const value to_end = dnk_tpl_slice(m, c->self, none, c->arg[2], none);
    const size_t from = c->self.text.size - from_start.text.size;
    if (from > to_end.text.size) return false;
    *part = substring(c->self, from, to_end.text.size);
    return from_start.text.size > 0 || !is_given(c->arg[1]) ||
           c->arg[1].integer <= (int64_t)dnk_tpl_count_characters(m, c->self);
}

static bool has_affix(machine *m, dnk_str text, value affix, int side) {
    const dnk_str part = dnk_tpl_need_text(m, affix);
    spend(m, 1 + part.size / BYTES_COPIED_PER_STEP);
    return part.size <= text.size && has_at(text, side == SIDE_LEFT ? 0 : text.size - part.size, part);
}

static value test_affix(machine *m, const call *c) {
    value part;
    const value choices = c->arg[0];
    if (choices.kind != V_TUPLE) dnk_tpl_need_text(m, choices);
    if (!window(m, c, &part)) return of_bool(false);
    if (choices.kind != V_TUPLE) return of_bool(has_affix(m, part.text, choices, c->variant));
    for (size_t i = 0; i < choices.count; i++) {
        if (has_affix(m, part.text, choices.items[i], c->variant)) return of_bool(true);
    }
    return of_bool(false);
}

static value remove_affix(machine *m, const call *c) {
    if (!has_affix(m, c->self.text, c->arg[0], c->variant)) return c->self;
    const size_t size = c->self.text.size;
    const size_t cut = c->arg[0].text.size;
    return c->variant == SIDE_LEFT ? substring(c->self, cut, size) : substring(c->self, 0, size - cut);
}

static size_t find_from(machine *m, dnk_str text, dnk_str sought, int side) {
    return side == SIDE_LEFT ? dnk_tpl_find(m, text, sought, 0) : dnk_tpl_find_last(m, text, sought);
}

static value find(machine *m, const call *c) {
    const dnk_str sought = dnk_tpl_need_text(m, c->arg[0]);
    value part;
    const size_t at = window(m, c, &part) ? find_from(m, part.text, sought, c->variant) : NOT_FOUND;
    if (at == NOT_FOUND) return of_int(-1);
    return of_int(
        (int64_t)dnk_tpl_count_characters(m, substring(c->self, 0, (size_t)(part.text.data - c->self.text.data) + at)));
}

static value find_or_fail(machine *m, const call *c) {
    const value index = find(m, c);
    if (index.integer < 0) dnk_tpl_fail(m, "the string does not contain '%.*s'", DNK_STR_ARG(c->arg[0].text));
    return index;
}

static value count_matches(machine *m, const call *c) {
    const dnk_str sought = dnk_tpl_need_text(m, c->arg[0]);
    value part;
    if (!window(m, c, &part)) return of_int(0);
    if (sought.size == 0) return of_int((int64_t)dnk_tpl_count_characters(m, part) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = dnk_tpl_find(m, part.text, sought, at)) != NOT_FOUND; at += sought.size) count++;
    return of_int(count);
}

/* Splitting */

static dnk_str need_separator(machine *m, value separator) {
    if (dnk_tpl_need_text(m, separator).size == 0) dnk_tpl_fail(m, "the separator is empty");
    return separator.text;
}

/* The offset and size of the first whitespace character from one side. */
static size_t find_space(machine *m, dnk_str text, int side, size_t *size) {
    for (size_t at = side == SIDE_LEFT ? 0 : text.size; side == SIDE_LEFT ? at < text.size : at > 0;) {
        const size_t before = at;
        spend(m, at % BYTES_DECODED_PER_STEP == 0);
        if (!dnk_tpl_is_space(side == SIDE_LEFT ? dnk_tpl_decode(text, &at) : dnk_tpl_decode_back(text, &at))) continue;
        *size = dnk_max(before, at) - dnk_min(before, at);
        return dnk_min(before, at);
    }
    return NOT_FOUND;
}

static value split(machine *m, const call *c) {
    const value none = of_kind(V_NONE);
    const int side = c->variant;
    const bool on_spaces = !is_given(c->arg[0]);
    dnk_str separator = on_spaces ? dnk_str_of("") : need_separator(m, c->arg[0]);
    const int64_t limit = int_or(m, c->arg[1], -1);
    value parts = of_kind(V_LIST);
    value rest = c->self;
    for (;;) {
        if (on_spaces) rest = dnk_tpl_strip(m, rest, none, side);
        if ((int64_t)parts.count == limit) break;
        const size_t at =
            on_spaces ? find_space(m, rest.text, side, &separator.size) : find_from(m, rest.text, separator, side);
        if (at == NOT_FOUND) break;
        const value before = substring(rest, 0, at);
        const value after = substring(rest, at + separator.size, rest.text.size);
        dnk_tpl_append(m, &parts, side == SIDE_LEFT ? before : after);
        rest = side == SIDE_LEFT ? after : before;
    }
    if (!on_spaces || rest.text.size > 0) dnk_tpl_append(m, &parts, rest);
    return side == SIDE_LEFT ? parts : dnk_tpl_slice(m, parts, none, none, of_int(-1));
}

static value split_lines(machine *m, const call *c) {
    return dnk_tpl_split_lines(m, c->self, int_or(m, c->arg[0], 0) != 0);
}

static value partition(machine *m, const call *c) {
    const value whole = c->self;
    const dnk_str separator = need_separator(m, c->arg[0]);
    const size_t found = find_from(m, whole.text, separator, c->variant);
    const size_t from = found != NOT_FOUND ? found : c->variant == SIDE_LEFT ? whole.text.size : 0;
    const size_t to = found != NOT_FOUND ? found + separator.size : from;
    const value parts[] = {substring(whole, 0, from), substring(whole, from, to),
                           substring(whole, to, whole.text.size)};
    return dnk_tpl_array(m, V_TUPLE, parts, DNK_COUNT_OF(parts));
}

/* Layout */

static value pad(machine *m, const call *c) {
    const dnk_str fill = added_text(m, c->self, or_else(c->arg[1], of_literal(" ")));
    if (dnk_tpl_count_characters(m, dnk_tpl_borrow(fill)) != 1) dnk_tpl_fail(m, "the fill must be one character");
    return dnk_tpl_pad(m, c->self, dnk_tpl_need_int(m, c->arg[0]), fill, c->variant);
}

static value fill_zeros(machine *m, const call *c) {
    const int64_t width = dnk_tpl_need_int(m, c->arg[0]);
    const int sign = is_one_of(byte_at(c->self.text, 0), "+-");
    const value rest = substring(c->self, (size_t)sign, c->self.text.size);
    const value digits = dnk_tpl_pad(m, rest, width > 0 ? width - sign : 0, dnk_str_of("0"), SIDE_LEFT);
    return with_markup(dnk_tpl_concat(m, substring(c->self, 0, (size_t)sign), digits), c->self.markup);
}

static value expand_tabs(machine *m, const call *c) {
    const int64_t size = int_or(m, c->arg[0], 8);
    spend(m, c->self.text.size / BYTES_DECODED_PER_STEP);
    const size_t start = m->text.size;
    int64_t column = 0;
    for (size_t at = 0; at < c->self.text.size;) {
        const int32_t code = dnk_tpl_decode(c->self.text, &at);
        if (code != '\t') dnk_tpl_write_code(m, code);
        if (code == '\t' && size > 0) dnk_tpl_write_repeated(m, dnk_str_of(" "), size - column % size);
        column = is_one_of(code, "\t\n\r") ? 0 : column + 1;
    }
    return take_like(m, start, c->self);
}

static value format(machine *m, const call *c) {
    return dnk_tpl_brace_format(m, c->self, c->arg[0], c->arg[1]);
}

static value format_map(machine *m, const call *c) {
    if (c->arg[0].kind != V_DICT) dnk_tpl_fail_type(m, "a dict", c->arg[0]);
    return dnk_tpl_brace_format(m, c->self, of_kind(V_TUPLE), c->arg[0]);
}

/* Classes of characters */

enum { ALPHA, ALNUM, DECIMAL, DIGIT, NUMERIC, SPACE, ASCII, PRINTABLE };

/* utf8proc does not know Unicode's numeric types, which decide the rare cases that this refuses. */
static bool is_number_of_class(machine *m, int32_t code, int class) {
    const utf8proc_category_t category = utf8proc_category(code);
    if (category == UTF8PROC_CATEGORY_ND || class == DECIMAL) return category == UTF8PROC_CATEGORY_ND;
    const bool raised = code == 0xB2 || code == 0xB3 || code == 0xB9 || (code >= 0x2070 && code <= 0x2089);
    const bool unknown =
        class == DIGIT ? category == UTF8PROC_CATEGORY_NO && !raised && code > 0xFF && (code < 0x2150 || code > 0x2189)
                       : category == UTF8PROC_CATEGORY_LO && code >= 0x3400;
    if (unknown) {
        dnk_tpl_fail(m, "'%s' is not supported for U+%04X", class == DIGIT ? "isdigit" : "isnumeric", (unsigned)code);
    }
    return dnk_tpl_is_numeric(code) && (class == NUMERIC || raised);
}

static bool is_of_class(machine *m, int32_t code, int class) {
    switch (class) {
    case ALPHA: return dnk_tpl_is_letter(code);
    case ALNUM: return dnk_tpl_is_letter(code) || dnk_tpl_is_numeric(code);
    case SPACE: return dnk_tpl_is_space(code);
    case ASCII: return code < 0x80;
    case PRINTABLE: return dnk_tpl_is_printable(code);
    default: return is_number_of_class(m, code, class);
    }
}

static value all_of_class(machine *m, const call *c) {
    spend(m, c->self.text.size / BYTES_DECODED_PER_STEP);
    for (size_t at = 0; at < c->self.text.size;) {
        if (!is_of_class(m, dnk_tpl_decode(c->self.text, &at), c->variant)) return of_bool(false);
    }
    return of_bool(c->self.text.size > 0 || c->variant == ASCII || c->variant == PRINTABLE);
}

const builtin dnk_tpl_string_methods[] = {
    {"strip", "| _", strip, SIDE_BOTH},
    {"lstrip", "| _", strip, SIDE_LEFT},
    {"rstrip", "| _", strip, SIDE_RIGHT},
    {"split", "| sep maxsplit", split, SIDE_LEFT},
    {"rsplit", "| sep maxsplit", split, SIDE_RIGHT},
    {"splitlines", "| keepends", split_lines, 0},
    {"partition", "_", partition, SIDE_LEFT},
    {"rpartition", "_", partition, SIDE_RIGHT},
    {"startswith", "_ | _ _", test_affix, SIDE_LEFT},
    {"endswith", "_ | _ _", test_affix, SIDE_RIGHT},
    {"removeprefix", "_", remove_affix, SIDE_LEFT},
    {"removesuffix", "_", remove_affix, SIDE_RIGHT},
    {"find", "_ | _ _", find, SIDE_LEFT},
    {"rfind", "_ | _ _", find, SIDE_RIGHT},
    {"index", "_ | _ _", find_or_fail, SIDE_LEFT},
    {"rindex", "_ | _ _", find_or_fail, SIDE_RIGHT},
    {"count", "_ | _ _", count_matches, 0},
    {"replace", "_ _ | _", replace, 0},
    {"join", "_", join, 0},
    {"format", "*", format, 0},
    {"format_map", "_", format_map, 0},
    {"lower", "", change_case, CASE_LOWER},
    {"upper", "", change_case, CASE_UPPER},
    {"capitalize", "", change_case, CASE_CAPITALIZE},
    {"title", "", change_case, CASE_TITLE},
    {"swapcase", "", change_case, CASE_SWAP},
    {"casefold", "", change_case, CASE_FOLD},
    {"center", "_ | _", pad, SIDE_BOTH},
    {"ljust", "_ | _", pad, SIDE_RIGHT},
    {"rjust", "_ | _", pad, SIDE_LEFT},
    {"zfill", "_", fill_zeros, 0},
    {"expandtabs", "| tabsize", expand_tabs, 0},
    {"islower", "", has_case, CASE_LOWER},
    {"isupper", "", has_case, CASE_UPPER},
    {"istitle", "", has_case, CASE_TITLE},
    {"isalpha", "", all_of_class, ALPHA},
    {"isalnum", "", all_of_class, ALNUM},
    {"isdecimal", "", all_of_class, DECIMAL},
    {"isdigit", "", all_of_class, DIGIT},
    {"isnumeric", "", all_of_class, NUMERIC},
    {"isspace", "", all_of_class, SPACE},
    {"isascii", "", all_of_class, ASCII},
    {"isprintable", "", all_of_class, PRINTABLE},
    {"isidentifier", "*", NULL, 0},
    {"encode", "*", NULL, 0},
    {"maketrans", "*", NULL, 0},
    {"translate", "*", NULL, 0},
    {0},
};
