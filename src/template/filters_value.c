/* Filters for numbers, and for values of any type. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "template/builtin.h"
#include "template/text.h"

static value filter_default(machine *m, const call *c) {
    (void)m;
    const bool replaced = c->self.kind == V_UNDEFINED || (dnk_tpl_truth(c->arg[1]) && !dnk_tpl_truth(c->self));
    return replaced ? or_else(c->arg[0], of_literal("")) : c->self;
}

static value filter_attr(machine *m, const call *c) {
    dnk_tpl_need_text(m, c->arg[0]);
    return dnk_tpl_own_attribute(m, c->self, c->arg[0]);
}

static value filter_abs(machine *m, const call *c) {
    const double real = dnk_tpl_need_real(m, c->self);
    if (c->self.kind == V_FLOAT) return of_float(fabs(real));
    return real < 0 ? dnk_tpl_negate(m, c->self) : of_int(c->self.integer);
}

static bool to_real(machine *m, value v, double *real) {
    dnk_tpl_need_defined(m, v);
    if (v.kind == V_STRING) return dnk_tpl_parse_float(m, v.text, real);
    if (is_number(v)) *real = dnk_tpl_need_real(m, v);
    return is_number(v);
}

static value filter_float(machine *m, const call *c) {
    double real = 0;
    return to_real(m, c->self, &real) ? of_float(real) : or_else(c->arg[0], of_float(0));
}

static value filter_int(machine *m, const call *c) {
    const value v = c->self;
    int64_t integer = 0;
    double real = 0;
    if (is_integer(v)) return of_int(v.integer);
    const value base = or_else(c->arg[1], of_int(10));
    if (v.kind == V_STRING && is_integer(base) && dnk_tpl_parse_int(m, v.text, base.integer, &integer)) {
        return of_int(integer);
    }
    if (!to_real(m, v, &real) || isnan(real) || (isinf(real) && v.kind == V_STRING)) {
        return or_else(c->arg[0], of_int(0));
    }
    return of_int(dnk_tpl_truncate(m, real));
}

/* To the nearest, and to even on a tie, judged by the exact binary value as printf does. */
static value round_to_nearest(machine *m, value number, int64_t digits) {
    if (digits < 0) {
        const long double unit = powl(10, digits < -400 ? 400 : (long double)-digits);
        if (!is_integer(number)) return of_float((double)(nearbyintl(number.real / unit) * unit));
        const long double rounded = nearbyintl((long double)number.integer / unit) * unit;
        if (!(fabsl(rounded) < 0x1p63L)) dnk_tpl_fail_overflow(m);
        return of_int((int64_t)rounded);
    }
    if (is_integer(number)) return of_int(number.integer);
    if (digits > 330) return number;
    char text[700];
    spend(m, 8 + (size_t)digits);
    snprintf(text, sizeof text, "%.*f", (int)digits, number.real);
    return of_float(strtod(text, NULL));
}

static value filter_round(machine *m, const call *c) {
    const double real = dnk_tpl_need_real(m, c->self);
    const int64_t digits = int_or(m, c->arg[0], 0);
    const dnk_str method = dnk_tpl_need_text(m, or_else(c->arg[1], of_literal("common")));
    if (dnk_str_is(method, "common")) return round_to_nearest(m, c->self, digits);
    if (!dnk_str_is(method, "ceil") && !dnk_str_is(method, "floor")) {
        dnk_tpl_fail(m, "the method must be common, ceil or floor");
    }
    const double scale = pow(10, (double)digits);
    if (!isfinite(real * scale)) dnk_tpl_fail(m, "cannot round a number that is not finite");
    return of_float(((dnk_str_is(method, "ceil") ? ceil(real * scale) : floor(real * scale)) + 0.0) / scale);
}

const builtin dnk_tpl_value_filters[] = {
    {"default", "| default_value boolean", filter_default, 0},
    {"d", "| default_value boolean", filter_default, 0},
    {"attr", "name", filter_attr, 0},
    {"abs", "", filter_abs, 0},
    {"float", "| default", filter_float, 0},
    {"int", "| default base", filter_int, 0},
    {"round", "| precision method", filter_round, 0},
    {"filesizeformat", "*", NULL, 0},
    {"pprint", "*", NULL, 0},
    {0},
};
