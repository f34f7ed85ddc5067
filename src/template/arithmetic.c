/* Python's + - * / // % and **, with integers of 64 bits. */
#include <math.h>

#include "template/text.h"

void dnk_tpl_fail_overflow(machine *m) {
    dnk_tpl_fail(m, "integers of more than 64 bits are not supported");
}

static int64_t multiply(machine *m, int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product)) dnk_tpl_fail_overflow(m);
    return product;
}

static int64_t integer_power(machine *m, int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2) result = multiply(m, result, base);
        if (exponent > 1) base = multiply(m, base, base);
    }
    return result;
}

static double real_power(machine *m, double base, double exponent) {
    const double result = pow(base, exponent);
    if (!isfinite(result) && isfinite(base) && isfinite(exponent)) dnk_tpl_fail(m, "the power is not a finite real");
    return result;
}

static double real_arithmetic(machine *m, operator_kind op, double a, double b) {
    if (op == OP_ADD) return a + b;
    if (op == OP_SUBTRACT) return a - b;
    if (op == OP_MULTIPLY) return a * b;
    if (op == OP_POWER) return real_power(m, a, b);
    if (b == 0) dnk_tpl_fail(m, "division by zero");
    if (op == OP_DIVIDE) return a / b;
    const double rest = fmod(a, b);
    const bool wraps = rest != 0 && (rest < 0) != (b < 0);
    if (op == OP_MODULO) return copysign(wraps ? rest + b : rest, b);
    return copysign(round((a - rest) / b) - wraps, a / b);
}

static int64_t integer_arithmetic(machine *m, operator_kind op, int64_t a, int64_t b) {
    if (op == OP_ADD || op == OP_SUBTRACT) {
        int64_t result = 0;
        if (op == OP_ADD ? __builtin_add_overflow(a, b, &result) : __builtin_sub_overflow(a, b, &result)) {
            dnk_tpl_fail_overflow(m);
        }
        return result;
    }
    if (op == OP_MULTIPLY) return multiply(m, a, b);
    if (op == OP_POWER) return integer_power(m, a, b);
    if (b == 0) dnk_tpl_fail(m, "division by zero");
    if (b == -1) return op == OP_MODULO ? 0 : multiply(m, a, b);
    const bool wraps = a % b != 0 && (a < 0) != (b < 0);
    return op == OP_MODULO ? a % b + (wraps ? b : 0) : a / b - wraps;
}

static value extend(machine *m, value list, value more) {
    spend(m, more.count * sizeof(value) / BYTES_SEARCHED_PER_STEP);
    for (size_t i = 0; i < more.count; i++) dnk_tpl_append(m, &list, more.items[i]);
    return list;
}

static value repeat(machine *m, value sequence, int64_t times) {
    if (sequence.kind == V_STRING) {
        const size_t start = m->text.size;
        dnk_tpl_write_repeated(m, sequence.text, times);
        return take_like(m, start, sequence);
    }
    value result = of_kind(sequence.kind);
    for (int64_t i = 0; i < times && sequence.count > 0; i++) result = extend(m, result, sequence);
    return result;
}

static value add_strings(machine *m, value a, value b) {
    if (!a.markup && !b.markup) return dnk_tpl_concat(m, a, b);
    return with_markup(dnk_tpl_concat(m, dnk_tpl_escape(m, a), dnk_tpl_escape(m, b)), true);
}

value dnk_tpl_arithmetic(machine *m, operator_kind op, value a, value b) {
    if (is_integer(a) && is_integer(b) && op != OP_DIVIDE && (op != OP_POWER || b.integer >= 0)) {
        return of_int(integer_arithmetic(m, op, a.integer, b.integer));
    }
    if (is_number(a) && is_number(b)) {
        return of_float(real_arithmetic(m, op, dnk_tpl_need_real(m, a), dnk_tpl_need_real(m, b)));
    }
    if (op == OP_ADD && a.kind == b.kind && a.kind == V_STRING) return add_strings(m, a, b);
    if (op == OP_ADD && a.kind == b.kind && is_array(a)) return extend(m, a, b);
    if (op == OP_MULTIPLY && (a.kind == V_STRING || is_array(a)) && is_integer(b)) return repeat(m, a, b.integer);
    if (op == OP_MULTIPLY && (b.kind == V_STRING || is_array(b)) && is_integer(a)) return repeat(m, b, a.integer);
    if (op == OP_MODULO && a.kind == V_STRING) return dnk_tpl_percent_format(m, a, b);
    if (op == OP_SUBTRACT && (a.kind == V_VIEW || b.kind == V_VIEW)) dnk_tpl_fail(m, "sets are not supported");

    static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
    dnk_tpl_need_defined(m, a);
    dnk_tpl_need_defined(m, b);
    dnk_tpl_fail(m, "cannot apply %s to %s and %s", symbols[op], dnk_tpl_type_name(a), dnk_tpl_type_name(b));
}

value dnk_tpl_negate(machine *m, value v) {
    return is_integer(v) ? of_int(multiply(m, v.integer, -1)) : of_float(-dnk_tpl_need_real(m, v));
}

int64_t dnk_tpl_truncate(machine *m, double real) {
    if (!(real >= -0x1p63 && real < 0x1p63)) dnk_tpl_fail_overflow(m);
    return (int64_t)real;
}
