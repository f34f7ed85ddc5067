/* Numbers from text, for literals and for the int and float filters. */
#include <stdlib.h>
#include <utf8proc.h>

#include "template/text.h"

static bool is_decimal(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
}

/* Trims, and turns the decimal digits of other scripts into ASCII. Unicode lays them out in runs of 0 to 9. */
static dnk_str normalize(machine *m, dnk_str text) {
    spend(m, text.size / BYTES_DECODED_PER_STEP);
    text.size = dnk_tpl_skip_spaces_back(text, text.size);
    const size_t start = m->text.size;
    for (size_t at = dnk_tpl_skip_spaces(text, 0); at < text.size;) {
        const int32_t code = dnk_tpl_decode(text, &at);
        int32_t zero = code;
        while (is_decimal(code) && is_decimal(zero - 1)) zero--;
        dnk_tpl_write_code(m, is_decimal(code) ? '0' + (code - zero) % 10 : code);
    }
    return dnk_tpl_take(m, start).text;
}

static int prefixed_base(dnk_str text, size_t at) {
    if (byte_at(text, at) != '0') return 0;
    const char mark = byte_at(text, at + 1);
    return is_one_of(mark, "xX") ? 16 : is_one_of(mark, "oO") ? 8 : is_one_of(mark, "bB") ? 2 : 0;
}

bool dnk_tpl_parse_int(machine *m, dnk_str text, int64_t base, int64_t *out) {
    text = normalize(m, text);
    const int sign = byte_at(text, 0) == '-' ? -1 : 1;
    size_t at = is_one_of(byte_at(text, 0), "+-");
    const int prefixed = prefixed_base(text, at);
    if (base == 0) base = prefixed ? prefixed : 10;
    if (base < 2 || base > 36) return false;
    if (base == prefixed) at += byte_at(text, at + 2) == '_' ? 3 : 2;

    bool overflow = false;
    *out = 0;
    do {
        const int digit = dnk_tpl_digit_value(byte_at(text, at++));
        if (digit >= base) return false;
        overflow =
            overflow || __builtin_mul_overflow(*out, base, out) || __builtin_add_overflow(*out, sign * digit, out);
        if (at + 1 < text.size && text.data[at] == '_') at++;
    } while (at < text.size);
    if (overflow) dnk_tpl_fail_overflow(m);
    return true;
}

bool dnk_tpl_parse_float(machine *m, dnk_str text, double *out) {
    text = normalize(m, text);
    const size_t start = m->text.size;
    for (size_t i = 0; i < text.size; i++) {
        const bool between_digits = i > 0 && is_ascii_digit(text.data[i - 1]) && is_ascii_digit(byte_at(text, i + 1));
        /* strtod also reads hexadecimal and nan(...), which Python does not. */
        const dnk_str byte = {is_one_of(text.data[i], "xX(") ? "?" : text.data + i, 1};
        if (text.data[i] != '_' || !between_digits) dnk_tpl_write(m, byte);
    }
    if (m->text.size == start) return false;
    char *end = NULL;
    *out = strtod(m->text.data + start, &end);
    const bool whole = end == m->text.data + m->text.size;
    m->text.size = start;
    return whole;
}
