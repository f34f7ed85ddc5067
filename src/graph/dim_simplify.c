/* Division, minimum and maximum. An atom is made only of operands to which no rule applies, so making it again from
 * those operands, as the parser does, gives the same atom. */
#include "graph/polynomial.h"

/* ---- Division. Each rule returns NULL if it does not apply. ---- */

static uint64_t common_divisor(uint64_t a, int64_t signed_b) {
    uint64_t b = signed_b < 0 ? -(uint64_t)signed_b : (uint64_t)signed_b;
    while (b != 0) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Each coefficient divided by `divisor` > 0, rounded down. */
static const dnk_dim *divide_coefficients(dnk_dims *dims, const dnk_dim *dim, int64_t divisor) {
    dnk_sum sum;
    dnk_sum_clear(&sum);
    for (size_t t = 0; t < dim->count; t++) {
        dnk_term term = dim->terms[t];
        dnk_floor_divide(term.coefficient, divisor, &term.coefficient);
        dnk_sum_add_term(&sum, &term);
    }
    return dnk_dims_intern_sum(dims, &sum);
}

/* a // -c = -a // c */
static const dnk_dim *flip_signs(dnk_dims *dims, const dnk_dim *a, int64_t divisor) {
    dnk_sum sum;
    dnk_sum_clear(&sum);
    dnk_sum_add_scaled(&sum, -1, a);
    if (sum.fault || divisor == INT64_MIN) return NULL;
    return dnk_dim_div(dims, dnk_dims_intern_sum(dims, &sum), dnk_dim_constant(dims, -divisor));
}

/* (c*q + r) // c = q + r // c. The constant that stays in r is in [0, c), except that a negative one is left alone
 * if c is so large that adding it could make r overflow. */
static const dnk_dim *extract_multiples(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    dnk_sum whole;
    dnk_sum rest;
    dnk_sum_clear(&whole);
    dnk_sum_clear(&rest);
    for (size_t t = 0; t < a->count; t++) {
        dnk_term quotient = a->terms[t];
        dnk_term remainder = a->terms[t];
        const int64_t excess = remainder.coefficient % b->value;
        if (excess == 0 || (quotient.degree == 0 && (excess > 0 || b->value <= UINT32_MAX))) {
            dnk_floor_divide(quotient.coefficient, b->value, &quotient.coefficient);
            dnk_sum_add_term(&whole, &quotient);
            remainder.coefficient = excess < 0 ? excess + b->value : excess;
        }
        dnk_sum_add_term(&rest, &remainder);
    }
    if (whole.count == 0) return NULL;
    const dnk_dim *extracted = dnk_dims_intern_sum(dims, &whole);
    return dnk_dim_add(dims, extracted, dnk_dim_div(dims, dnk_dims_intern_sum(dims, &rest), b));
}

/* (g*x + k) // (g*c) = (x + k // g) // c */
static const dnk_dim *cancel_coefficients(dnk_dims *dims, const dnk_dim *a, int64_t divisor) {
    uint64_t common = (uint64_t)divisor;
    for (size_t t = 0; t < a->count && a->terms[t].degree > 0; t++) {
        common = common_divisor(common, a->terms[t].coefficient);
    }
    if (common <= 1) return NULL;
    const dnk_dim *reduced = divide_coefficients(dims, a, (int64_t)common);
    return dnk_dim_div(dims, reduced, dnk_dim_constant(dims, divisor / (int64_t)common));
}

/* (x // d + y) // c = (x + d*y) // (d*c) */
static const dnk_dim *merge_divisions(dnk_dims *dims, const dnk_dim *a, int64_t divisor) {
    for (size_t t = 0; t < a->count; t++) {
        if (a->terms[t].degree != 1 || a->terms[t].coefficient != 1) continue;
        const dnk_dim *inner = a->terms[t].factors[0];
        int64_t first = 0;
        int64_t merged = 0;
        if (inner->kind != DNK_DIM_DIV || !dnk_dim_is_constant(inner->right, &first) || first < 1) continue;
        if (__builtin_mul_overflow(first, divisor, &merged)) continue;
        dnk_sum sum;
        dnk_sum_clear(&sum);
        dnk_sum_add_scaled(&sum, first, a);
        dnk_sum_add_scaled(&sum, -first, inner);
        dnk_sum_add_scaled(&sum, 1, inner->left);
        if (!sum.fault) return dnk_dim_div(dims, dnk_dims_intern_sum(dims, &sum), dnk_dim_constant(dims, merged));
    }
    return NULL;
}

static const dnk_dim *divide_by_constant(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    if (a->kind == DNK_DIM_CONSTANT) {
        int64_t quotient = 0;
        if (dnk_floor_divide(a->value, b->value, &quotient)) return dnk_dim_constant(dims, quotient);
        return dnk_dims_fail(dims, DNK_LIMIT_EXCEEDED, "a dimension overflows 64 bits");
    }
    if (b->value < 0) return flip_signs(dims, a, b->value);
    const dnk_dim *result = extract_multiples(dims, a, b);
    if (!result) result = cancel_coefficients(dims, a, b->value);
    return result ? result : merge_divisions(dims, a, b->value);
}

/* False, with `term` spoilt, unless `divisor` divides it exactly and the quotient can be negated. */
static bool divide_term(dnk_term *term, const dnk_term *divisor) {
    if (term->coefficient == INT64_MIN || term->coefficient % divisor->coefficient != 0) return false;
    term->coefficient /= divisor->coefficient;
    for (size_t i = 0; i < divisor->degree; i++) {
        if (!dnk_term_remove(term, divisor->factors[i])) return false;
    }
    return true;
}

typedef struct division {
    const dnk_dim *quotient; /* NULL if there is none. */
    const dnk_dim *remainder;
} division;

/* a = quotient * b + remainder, where only a constant may remain. */
static division long_division(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    dnk_sum quotient;
    dnk_sum rest;
    dnk_sum_clear(&quotient);
    dnk_sum_clear(&rest);
    dnk_sum_add_scaled(&rest, 1, a);
    while (rest.count > 0 && rest.terms[0].degree > 0) {
        dnk_term term = rest.terms[0];
        if (!divide_term(&term, &b->terms[0])) return (division){0};
        dnk_sum_add_term(&quotient, &term);
        term.coefficient = -term.coefficient;
        dnk_sum_add_product(&rest, &term, b);
        if (rest.fault || quotient.fault) return (division){0};
    }
    return (division){dnk_dims_intern_sum(dims, &quotient), dnk_dims_intern_sum(dims, &rest)};
}

/* (q*p) // (g*p) = q // g, and (q*b + k) // b = q for 0 <= k < b. */
static const dnk_dim *divide_exactly(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    uint64_t content = 0;
    for (size_t t = 0; t < b->count; t++) content = common_divisor(content, b->terms[t].coefficient);
    if (content > INT64_MAX) return NULL;
    division parts = long_division(dims, a, divide_coefficients(dims, b, (int64_t)content));
    if (!parts.quotient) return NULL;

    const dnk_dim *one = dnk_dim_constant(dims, 1);
    if (!dnk_dim_is(parts.remainder, 0)) {
        parts = long_division(dims, a, b);
        const bool below = parts.quotient && parts.remainder->value >= 0 && parts.remainder->value < b->range.low;
        return below ? parts.quotient : NULL;
    }
    const bool nonzero = b->range.high < 0 || dnk_dims_prove(dims, one, b);
    if (!nonzero && b->range.low < 0) return NULL;
    const dnk_dim *result = dnk_dim_div(dims, parts.quotient, dnk_dim_constant(dims, (int64_t)content));
    /* Division by 0 gives 0. */
    return nonzero ? result : dnk_dim_mul(dims, result, dnk_dim_min(dims, b, one));
}

/* dim / atom, or NULL unless every term has that factor. */
static const dnk_dim *without_factor(dnk_dims *dims, const dnk_dim *dim, const dnk_dim *atom) {
    dnk_sum sum;
    dnk_sum_clear(&sum);
    for (size_t t = 0; t < dim->count; t++) {
        dnk_term term = dim->terms[t];
        if (!dnk_term_remove(&term, atom)) return NULL;
        dnk_sum_add_term(&sum, &term);
    }
    return dnk_dims_intern_sum(dims, &sum);
}

/* (f*x) // (f*y) = x // y, where f is never 0. */
static const dnk_dim *cancel_factor(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    for (size_t i = 0; i < b->terms[0].degree; i++) {
        const dnk_dim *factor = b->terms[0].factors[i];
        if (factor->range.low <= 0 && factor->range.high >= 0) continue;
        const dnk_dim *dividend = without_factor(dims, a, factor);
        const dnk_dim *divisor = dividend ? without_factor(dims, b, factor) : NULL;
        if (divisor) return dnk_dim_div(dims, dividend, divisor);
    }
    return NULL;
}

const dnk_dim *dnk_dim_div(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    if (dnk_dims_failed(dims) || dnk_dim_is(a, 0) || dnk_dim_is(b, 1)) return a;
    if (dnk_dim_is(b, 0)) return b;
    const dnk_dim *result = NULL;
    if (b->kind == DNK_DIM_CONSTANT) {
        result = divide_by_constant(dims, a, b);
    } else {
        result = divide_exactly(dims, a, b);
        if (!result) result = cancel_factor(dims, a, b);
    }
    return result ? result : dnk_dims_intern_atom(dims, DNK_DIM_DIV, a, b);
}

/* ---- Minimum and maximum. The canonical form is a chain, min(min(a, b), c), of sorted operands of which none is
 * proven to win over another. ---- */

typedef struct operands {
    const dnk_dim *items[2 * (DNK_MAX_DIM_DEPTH + 1)]; /* Room for two chains. NULL marks one that lost. */
    size_t count;
} operands;

static void add_chain(operands *list, dnk_dim_kind kind, const dnk_dim *dim) {
    if (dim->kind == kind) add_chain(list, kind, dim->left);
    list->items[list->count++] = dim->kind == kind ? dim->right : dim;
}

/* The operand that is the result throughout, or NULL. The order of a and b does not matter. */
static const dnk_dim *winner(dnk_dims *dims, dnk_dim_kind kind, const dnk_dim *a, const dnk_dim *b) {
    if (dnk_dim_compare(a, b) > 0) return winner(dims, kind, b, a);
    if (dnk_dims_prove(dims, a, b)) return kind == DNK_DIM_MIN ? a : b;
    if (dnk_dims_prove(dims, b, a)) return kind == DNK_DIM_MIN ? b : a;
    return NULL;
}

/* The items before `split` came from one chain and the others from another, so only pairs across it can be ordered. */
static void drop_losers(dnk_dims *dims, dnk_dim_kind kind, operands *list, size_t split) {
    for (size_t i = 0; i < split; i++) {
        for (size_t j = split; j < list->count && list->items[i]; j++) {
            const dnk_dim *best = list->items[j] ? winner(dims, kind, list->items[i], list->items[j]) : NULL;
            if (best) list->items[best == list->items[i] ? j : i] = NULL;
        }
    }
}

/* Removes and returns the operand that sorts first; NULL at the end. */
static const dnk_dim *take_first(operands *list) {
    const dnk_dim **first = &list->items[0];
    for (size_t i = 1; i < list->count; i++) {
        if (list->items[i] && (!*first || dnk_dim_compare(list->items[i], *first) < 0)) first = &list->items[i];
    }
    const dnk_dim *taken = *first;
    *first = NULL;
    return taken;
}

static const dnk_dim *extreme(dnk_dims *dims, dnk_dim_kind kind, const dnk_dim *a, const dnk_dim *b) {
    if (a == b || dnk_dims_failed(dims)) return a;
    operands list = {0};
    add_chain(&list, kind, a);
    const size_t split = list.count;
    add_chain(&list, kind, b);
    const dnk_dim *result = winner(dims, kind, a, b);
    if (result) return result;
    const bool chained = list.count > 2; /* Otherwise the one pair has been compared already. */
    if (chained) drop_losers(dims, kind, &list, split);

    result = take_first(&list);
    for (const dnk_dim *next = take_first(&list); next; next = take_first(&list)) {
        const dnk_dim *best = chained ? winner(dims, kind, result, next) : NULL;
        result = best ? best : dnk_dims_intern_atom(dims, kind, result, next);
    }
    return result;
}

const dnk_dim *dnk_dim_min(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    return extreme(dims, DNK_DIM_MIN, a, b);
}

const dnk_dim *dnk_dim_max(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    return extreme(dims, DNK_DIM_MAX, a, b);
}
