#include "template/field.h"

#include <math.h>
#include <stdlib.h>

#include "template/text.h"

enum { MAX_PRECISION = 150 }; /* With the 309 digits of the largest double, this fits dnk_tpl_printf. */

static void write_aligned(machine *m, const field *f, int align, value prefix, value body) {
    const int64_t room = f->width - (int64_t)(prefix.text.size + dnk_tpl_count_characters(m, body));
    if (f->align) align = (unsigned char)f->align;
    const int64_t before = align == '>' ? room : align == '^' ? room / 2 : 0;
    const int64_t inside = align == '=' ? room : 0;
    dnk_tpl_write_repeated(m, f->fill, before);
    dnk_tpl_write(m, prefix.text);
    dnk_tpl_write_repeated(m, f->fill, inside);
    dnk_tpl_write(m, body.text);
    dnk_tpl_write_repeated(m, f->fill, room - before - inside);
}

static int base_of(char type) {
    return type == 'b' ? 2 : type == 'o' ? 8 : is_one_of(type, "xX") ? 16 : 10;
}

static void write_magnitude(machine *m, const field *f, int64_t integer) {
    const unsigned base = (unsigned)base_of(f->type);
    char digits[64];
    size_t at = sizeof digits;
    for (uint64_t rest = integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer; rest || at == sizeof digits;
         rest /= base) {
        digits[--at] = "0123456789abcdef"[rest % base];
    }
    dnk_tpl_write_repeated(m, dnk_str_of("0"), f->precision - (int64_t)(sizeof digits - at));
    dnk_tpl_write(m, (dnk_str){digits + at, sizeof digits - at});
}

/* Like %g, but it keeps a decimal, and so turns to an exponent one digit sooner. */
static void write_general(machine *m, double real, int precision) {
    const size_t start = m->text.size;
    dnk_tpl_printf(m, "%.*e", precision - 1, real);
    const value rounded = dnk_tpl_take(m, start);
    const size_t mark = dnk_tpl_find(m, rounded.text, dnk_str_of("e"), 0);
    int64_t exponent = 0;
    dnk_tpl_parse_int(m, substring(rounded, mark + 1, rounded.text.size).text, 10, &exponent);
    if (exponent == precision - 1) {
        const value digits = dnk_tpl_strip(m, substring(rounded, 0, mark), of_literal("0"), real == 0 ? 0 : SIDE_RIGHT);
        dnk_tpl_write(m, dnk_tpl_strip(m, digits, of_literal("."), SIDE_RIGHT).text);
        dnk_tpl_write(m, substring(rounded, mark, rounded.text.size).text);
        return;
    }
    dnk_tpl_printf(m, "%.*g", precision, real);
    if (!strpbrk(m->text.data + start, ".e")) put(m, ".0");
}

static void write_real(machine *m, const field *f, double real) {
    if (f->precision > MAX_PRECISION) dnk_tpl_fail(m, "a precision over %d is not supported", MAX_PRECISION);
    if (f->alternate && !f->type) dnk_tpl_fail(m, "'#' without a type is not supported in a format");
    const int precision = f->precision < 0 ? 6 : (int)f->precision;
    if (!isfinite(real) || (!f->type && f->precision < 0)) {
        dnk_tpl_write_float(m, real);
    } else if (!f->type) {
        write_general(m, real, precision > 0 ? precision : 1);
    } else if (is_one_of(f->type, "eE")) {
        dnk_tpl_printf(m, f->alternate ? "%#.*e" : "%.*e", precision, real);
    } else if (is_one_of(f->type, "gGn")) {
        dnk_tpl_printf(m, f->alternate ? "%#.*g" : "%.*g", precision, real);
    } else {
        dnk_tpl_printf(m, f->alternate ? "%#.*f" : "%.*f", precision, f->type == '%' ? real * 100 : real);
    }
    if (f->type == '%') put(m, "%");
}

/* Separates the leading digits into groups. Zeros that fill the field up to `width` are grouped too. */
static value group_digits(machine *m, const field *f, value body, int64_t width) {
    const int base = base_of(f->type);
    const int64_t group = base == 10 ? 3 : 4;
    int64_t digits = 0;
    while (dnk_tpl_digit_value(byte_at(body.text, (size_t)digits)) < base) digits++;
    const value rest = substring(body, (size_t)digits, body.text.size);
    const int64_t wanted =
        f->align == '=' && dnk_str_is(f->fill, "0") && digits > 0 ? width - (int64_t)rest.text.size : 0;
    const int64_t padded = wanted - (wanted - 1) / (group + 1);
    const size_t start = m->text.size;
    for (int64_t left = wanted > 0 && padded > digits ? padded : digits; left > 0; left--) {
        spend(m, 1);
        dnk_tpl_write_code(m, left > digits ? '0' : body.text.data[digits - left]);
        if (left > 1 && (left - 1) % group == 0) dnk_tpl_write_code(m, f->grouping);
    }
    dnk_tpl_write(m, rest.text);
    return dnk_tpl_take(m, start);
}

static value take_in_case(machine *m, size_t start, char type) {
    const value text = dnk_tpl_take(m, start);
    return is_one_of(type, "XEFG") ? dnk_tpl_change_case(m, text, CASE_UPPER) : text;
}

static void write_number(machine *m, const field *f, value v) {
    const bool as_integer = is_integer(v) && (!f->type || is_one_of(f->type, "dnboxX"));
    if (!as_integer && f->type && !is_one_of(f->type, "eEfFgGn%")) {
        dnk_tpl_fail(m, "the format '%c' does not suit a %s", f->type, dnk_tpl_type_name(v));
    }
    const double real = dnk_tpl_need_real(m, v);
    const size_t start = m->text.size;
    const int sign = signbit(real) && !isnan(real) ? '-' : f->sign;
    if (sign) dnk_tpl_write_code(m, sign);
    if (as_integer && f->alternate && base_of(f->type) != 10) dnk_tpl_printf(m, "0%c", f->type);
    const value prefix = take_in_case(m, start, f->type);
    if (as_integer) {
        write_magnitude(m, f, v.integer);
    } else {
        write_real(m, f, fabs(real));
    }
    value body = take_in_case(m, start, f->type);
    if (f->grouping) body = group_digits(m, f, body, f->width - (int64_t)prefix.text.size);
    write_aligned(m, f, '>', prefix, body);
}

void dnk_tpl_write_field(machine *m, const field *f, value v) {
    const value none = of_kind(V_NONE);
    if (f->type == 'c' && is_integer(v)) {
        if (v.integer < 0 || v.integer > 0x10FFFF || (v.integer >= 0xD800 && v.integer < 0xE000)) {
            dnk_tpl_fail(m, "the number is not that of a character");
        }
        const size_t start = m->text.size;
        dnk_tpl_write_code(m, (int32_t)v.integer);
        write_aligned(m, f, '>', of_literal(""), dnk_tpl_take(m, start));
    } else if (v.kind != V_STRING) {
        write_number(m, f, v);
    } else if ((f->type && f->type != 's') || f->sign || f->grouping || f->alternate || f->align == '=') {
        dnk_tpl_fail(m, "the format does not suit a string");
    } else {
        write_aligned(m, f, '<', of_literal(""),
                      f->precision < 0 ? v : dnk_tpl_slice(m, v, none, of_int(f->precision), none));
    }
}
