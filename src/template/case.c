/* Letter case. utf8proc maps one character to one; the few that Python expands, such as ß, come from case folding. */
#include <utf8proc.h>

#include "template/text.h"

enum { SHARP_S = 0xDF, DOTTED_I = 0x130, DOT_ABOVE = 0x307, IOTA_BELOW = 0x345, IOTA = 0x3B9 };
enum { CAPITAL_SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2, LONGEST_FOLD = 4 };

static bool is_title(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LT;
}

/* Raised and lowered letters, which have a case but no counterpart in the other. */
static bool is_small_form(int32_t code) {
    static const int32_t ranges[][2] = {{0xAA, 0xAA},     {0xBA, 0xBA},     {0x2B0, 0x2B8},   {0x2C0, 0x2C1},
                                        {0x2E0, 0x2E4},   {0x37A, 0x37A},   {0x1D2C, 0x1D6A}, {0x1D78, 0x1D78},
                                        {0x1D9B, 0x1DBF}, {0x2071, 0x2071}, {0x207F, 0x207F}, {0x2090, 0x209C}};
    for (size_t i = 0; i < DNK_COUNT_OF(ranges) && code >= ranges[i][0]; i++) {
        if (code <= ranges[i][1]) return true;
    }
    return false;
}

static bool is_upper(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LU || (utf8proc_tolower(code) != code && !is_title(code));
}

static bool is_lower(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LL || is_small_form(code) ||
           (utf8proc_toupper(code) != code && !is_title(code));
}

static bool is_cased(int32_t code) {
    return is_lower(code) || is_upper(code) || is_title(code);
}

/* Whether the nearest character on one side of `at` is cased, looking past marks and the punctuation within words. */
static bool borders_cased(dnk_str text, size_t at, bool before) {
    while (before ? at > 0 : at < text.size) {
        const int32_t code = before ? dnk_tpl_decode_back(text, &at) : dnk_tpl_decode(text, &at);
        const utf8proc_category_t category = utf8proc_category(code);
        const bool ignored = is_one_of(code, "'.:") || code == 0xB7 || code == 0x2018 || code == 0x2019 ||
                             category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
                             category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
                             category == UTF8PROC_CATEGORY_SK;
        if (!ignored) return is_cased(code);
    }
    return false;
}

static size_t fold(int32_t code, int32_t folded[LONGEST_FOLD]) {
    const utf8proc_ssize_t count = utf8proc_decompose_char(code, folded, LONGEST_FOLD, UTF8PROC_CASEFOLD, NULL);
    return count > 0 ? dnk_min((size_t)count, LONGEST_FOLD) : 0;
}

static void write_capital(machine *m, int32_t code, bool title) {
    int32_t folded[LONGEST_FOLD];
    const size_t count = is_upper(code) ? 0 : fold(code, folded);
    const int32_t simple = title ? utf8proc_totitle(code) : utf8proc_toupper(code);
    if (count < 2 || (title && code != SHARP_S && (simple != code || is_title(code)))) {
        dnk_tpl_write_code(m, title && is_title(code) ? code : simple);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const bool stays_small = title && i > 0 && is_cased(folded[0]);
        dnk_tpl_write_code(m, !stays_small ? utf8proc_toupper(folded[i]) : folded[i] == IOTA ? IOTA_BELOW : folded[i]);
    }
}

/* `code` lies between `from` and `to`. */
static void write_small(machine *m, int32_t code, dnk_str text, size_t from, size_t to) {
    const bool final = code == CAPITAL_SIGMA && borders_cased(text, from, true) && !borders_cased(text, to, false);
    dnk_tpl_write_code(m, final ? FINAL_SIGMA : utf8proc_tolower(code));
    if (code == DOTTED_I) dnk_tpl_write_code(m, DOT_ABOVE);
}

void dnk_tpl_write_in_case(machine *m, dnk_str text, letter_case wanted) {
    spend(m, 2 * text.size);
    bool in_word = false;
    for (size_t at = 0; at < text.size;) {
        const size_t from = at;
        const int32_t code = dnk_tpl_decode(text, &at);
        if (wanted == CASE_FOLD) {
            int32_t folded[LONGEST_FOLD];
            for (size_t i = 0, count = fold(code, folded); i < count; i++) dnk_tpl_write_code(m, folded[i]);
        } else if (wanted == CASE_UPPER || (wanted == CASE_SWAP && is_lower(code))) {
            write_capital(m, code, false);
        } else if ((wanted == CASE_CAPITALIZE && from == 0) || (wanted == CASE_TITLE && !in_word)) {
            write_capital(m, code, true);
        } else if (wanted == CASE_SWAP && !is_upper(code)) {
            dnk_tpl_write_code(m, code);
        } else {
            write_small(m, code, text, from, at);
        }
        in_word = wanted == CASE_TITLE && is_cased(code);
    }
}

value dnk_tpl_change_case(machine *m, value string, letter_case wanted) {
    const size_t start = m->text.size;
    dnk_tpl_write_in_case(m, string.text, wanted);
    return take_like(m, start, string);
}

bool dnk_tpl_has_case(machine *m, dnk_str text, letter_case wanted) {
    spend(m, text.size / BYTES_DECODED_PER_STEP);
    bool any = false;
    bool in_word = false;
    for (size_t at = 0; at < text.size;) {
        const int32_t code = dnk_tpl_decode(text, &at);
        const bool cased = is_cased(code);
        const bool small = wanted == CASE_LOWER || (wanted == CASE_TITLE && in_word);
        if (cased && (is_lower(code) != small || (wanted == CASE_UPPER && is_title(code)))) return false;
        any = any || cased;
        in_word = cased;
    }
    return any;
}
