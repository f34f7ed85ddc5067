/* The order of terms, and sums and products that keep it. The order is graded lexicographic, which multiplication
 * preserves; long division relies on that. */
#include "graph/polynomial.h"

static int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_factors(const dnk_term *a, const dnk_term *b) {
    if (a->degree != b->degree) return a->degree > b->degree ? -1 : 1;
    for (size_t i = 0; i < a->degree; i++) {
        if (a->factors[i] != b->factors[i]) return dnk_dim_compare(a->factors[i], b->factors[i]);
    }
    return 0;
}

static int compare_sums(const dnk_dim *a, const dnk_dim *b) {
    for (size_t i = 0; i < a->count && i < b->count; i++) {
        int order = compare_factors(&a->terms[i], &b->terms[i]);
        if (order == 0) order = compare_numbers(a->terms[i].coefficient, b->terms[i].coefficient);
        if (order != 0) return order;
    }
    return a->count < b->count ? -1 : 1;
}

int dnk_dim_compare(const dnk_dim *a, const dnk_dim *b) {
    if (a == b) return 0;
    if (a->kind != b->kind) {
        /* Constants go last, as in min(past, 64). */
        if (a->kind == DNK_DIM_CONSTANT || b->kind == DNK_DIM_CONSTANT) return a->kind == DNK_DIM_CONSTANT ? 1 : -1;
        return a->kind < b->kind ? -1 : 1;
    }
    if (a->kind == DNK_DIM_CONSTANT || a->kind == DNK_DIM_SYMBOL) return compare_numbers(a->value, b->value);
    if (a->kind == DNK_DIM_SUM) return compare_sums(a, b);
    return a->left != b->left ? dnk_dim_compare(a->left, b->left) : dnk_dim_compare(a->right, b->right);
}

void dnk_sum_clear(dnk_sum *sum) {
    sum->fault = DNK_SUM_OK;
    sum->count = 0;
}

void dnk_sum_add_term(dnk_sum *sum, const dnk_term *term) {
    if (sum->fault || term->coefficient == 0) return;
    /* Terms mostly arrive in order, so the search starts at the end. */
    size_t at = sum->count;
    int order = -1;
    while (at > 0 && (order = compare_factors(&sum->terms[at - 1], term)) > 0) at--;
    dnk_term *rest = sum->terms + at;
    const size_t rest_bytes = (sum->count - at) * sizeof *rest;
    if (order == 0) {
        dnk_term *like = rest - 1;
        if (__builtin_add_overflow(like->coefficient, term->coefficient, &like->coefficient)) {
            sum->fault = DNK_SUM_OVERFLOW;
        } else if (like->coefficient == 0) {
            memmove(like, rest, rest_bytes);
            sum->count--;
        }
    } else if (sum->count == DNK_MAX_DIM_TERMS) {
        sum->fault = DNK_SUM_TERMS;
    } else {
        memmove(rest + 1, rest, rest_bytes);
        *rest = *term;
        sum->count++;
    }
}

void dnk_sum_add_constant(dnk_sum *sum, int64_t value) {
    dnk_sum_add_term(sum, &(dnk_term){.coefficient = value});
}

static dnk_sum_fault multiply_terms(const dnk_term *a, const dnk_term *b, dnk_term *out) {
    *out = (dnk_term){0};
    if (a->degree + b->degree > DNK_MAX_DIM_DEGREE) return DNK_SUM_DEGREE;
    if (__builtin_mul_overflow(a->coefficient, b->coefficient, &out->coefficient)) return DNK_SUM_OVERFLOW;
    for (size_t i = 0, j = 0; i < a->degree || j < b->degree;) {
        const bool from_a = j == b->degree || (i < a->degree && dnk_dim_compare(a->factors[i], b->factors[j]) <= 0);
        out->factors[out->degree++] = from_a ? a->factors[i++] : b->factors[j++];
    }
    return DNK_SUM_OK;
}

void dnk_sum_add_product(dnk_sum *sum, const dnk_term *term, const dnk_dim *dim) {
    for (size_t i = 0; i < dim->count && !sum->fault; i++) {
        dnk_term product;
        sum->fault = multiply_terms(term, &dim->terms[i], &product);
        dnk_sum_add_term(sum, &product);
    }
}

void dnk_sum_add_scaled(dnk_sum *sum, int64_t scale, const dnk_dim *dim) {
    dnk_sum_add_product(sum, &(dnk_term){.coefficient = scale}, dim);
}

bool dnk_term_remove(dnk_term *term, const dnk_dim *atom) {
    size_t at = 0;
    while (at < term->degree && term->factors[at] != atom) at++;
    if (at == term->degree) return false;
    term->degree--;
    for (; at < term->degree; at++) term->factors[at] = term->factors[at + 1];
    term->factors[at] = NULL;
    return true;
}
