/* Proves a <= b, by showing that b - a is never negative: from ranges, or else by replacing one atom at a time with
 * something that bounds it. Each proof gets the same effort, so its answer depends on a and b alone; parsing relies
 * on that to rebuild what was printed. */
#include "graph/polynomial.h"

enum { MAX_STEPS = 128, MAX_LEVELS = 10 };

typedef struct proof {
    size_t steps;
    size_t level;
    size_t work; /* Terms examined. */
} proof;

static bool never_negative(proof *search, const dnk_sum *sum);

/* out += term, with each factor x written as low + y, where y >= 0 takes the place of x. */
static void add_shifted(dnk_sum *out, const dnk_term *term) {
    for (unsigned lows = 0; lows < 1U << term->degree && !out->fault; lows++) {
        dnk_term part = {.coefficient = term->coefficient};
        for (size_t i = 0; i < term->degree; i++) {
            const dnk_dim *factor = term->factors[i];
            if (!(lows >> i & 1)) {
                part.factors[part.degree++] = factor;
            } else if (factor->range.low == INT64_MIN ||
                       __builtin_mul_overflow(part.coefficient, factor->range.low, &part.coefficient)) {
                out->fault = DNK_SUM_OVERFLOW;
            }
        }
        dnk_sum_add_term(out, &part);
    }
}

/* Sees what ranges miss when terms share a factor, as in batch*new - new. */
static bool grows_from_lowest_corner(proof *search, const dnk_sum *sum) {
    if (sum->count == 0 || sum->terms[0].degree < 2 || sum->terms[0].coefficient < 0) return false;
    dnk_sum shifted;
    dnk_sum_clear(&shifted);
    for (size_t t = 0; t < sum->count; t++) {
        add_shifted(&shifted, &sum->terms[t]);
        search->work += (size_t)1 << sum->terms[t].degree;
    }
    for (size_t t = 0; t < shifted.count; t++) {
        if (shifted.terms[t].coefficient < 0) return false;
    }
    return !shifted.fault;
}

/* Tries the sum with factor `atom` of term `index` replaced by `value`. */
static bool holds_with(proof *search, const dnk_sum *sum, size_t index, const dnk_dim *atom, const dnk_dim *value) {
    dnk_sum next;
    dnk_sum_clear(&next);
    for (size_t t = 0; t < sum->count; t++) {
        if (t != index) dnk_sum_add_term(&next, &sum->terms[t]);
    }
    dnk_term rest = sum->terms[index];
    dnk_term_remove(&rest, atom);
    dnk_sum_add_product(&next, &rest, value);
    return never_negative(search, &next);
}

/* Term `index` has the factor q = a // c, for a constant c > 0, so a - (c - 1) <= c*q <= a. And since the sum is
 * whole, it is enough that c*sum + (c - 1) >= 0. */
static bool holds_with_dividend(proof *search, const dnk_sum *sum, size_t index, const dnk_dim *atom, bool rising) {
    const int64_t divisor = atom->right->value;
    dnk_sum next;
    dnk_sum_clear(&next);
    for (size_t t = 0; t < sum->count; t++) {
        if (t != index) dnk_sum_add_product(&next, &sum->terms[t], atom->right);
    }
    dnk_term rest = sum->terms[index];
    dnk_term_remove(&rest, atom);
    dnk_sum_add_product(&next, &rest, atom->left);
    if (rising) {
        if (__builtin_mul_overflow(rest.coefficient, 1 - divisor, &rest.coefficient)) return false;
        dnk_sum_add_term(&next, &rest);
    }
    dnk_sum_add_constant(&next, divisor - 1);
    return never_negative(search, &next);
}

/* A minimum or maximum is one of its operands, so it is enough that the claim holds with both; if the term can only
 * fall when an operand takes its place, one is enough. Splitting on both loses less, so the caller tries it first. */
static bool holds_by_atom(proof *search, const dnk_sum *sum, size_t index, const dnk_dim *atom, bool on_both) {
    if (atom->kind == DNK_DIM_SYMBOL) return false;
    dnk_term rest = sum->terms[index];
    dnk_term_remove(&rest, atom);
    const dnk_range slope = dnk_terms_bound(&rest, 1, NULL);
    const bool rising = slope.low >= 0;
    const bool falling = slope.high <= 0;

    if (atom->kind == DNK_DIM_DIV) {
        if (on_both || atom->right->range.low < 1 || (!rising && !falling)) return false;
        if (atom->right->kind == DNK_DIM_CONSTANT) return holds_with_dividend(search, sum, index, atom, rising);
        return falling && atom->left->range.low >= 0 && holds_with(search, sum, index, atom, atom->left);
    }
    const bool needs_both = atom->kind == DNK_DIM_MIN ? !falling : !rising;
    if (needs_both != on_both) return false;
    const bool left = holds_with(search, sum, index, atom, atom->left);
    return left == needs_both ? holds_with(search, sum, index, atom, atom->right) : left;
}

static bool holds_by_some_atom(proof *search, const dnk_sum *sum, bool on_both) {
    for (size_t t = 0; t < sum->count; t++) {
        for (size_t i = 0; i < sum->terms[t].degree && search->steps < MAX_STEPS; i++) {
            if (holds_by_atom(search, sum, t, sum->terms[t].factors[i], on_both)) return true;
        }
    }
    return false;
}

static bool never_negative(proof *search, const dnk_sum *sum) {
    search->steps++;
    search->work += sum->count;
    if (sum->fault) return false;
    const dnk_range range = dnk_terms_bound(sum->terms, sum->count, NULL);
    if (range.low >= 0) return true;
    if (range.high < 0) return false;
    if (grows_from_lowest_corner(search, sum)) return true;
    if (search->level == MAX_LEVELS) return false;
    search->level++;
    const bool holds = holds_by_some_atom(search, sum, true) || holds_by_some_atom(search, sum, false);
    search->level--;
    return holds;
}

static bool prove(proof *search, const dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    if (a == b || a->range.high <= b->range.low) return true;
    if (dnk_dims_failed(dims)) return false;
    dnk_sum difference;
    dnk_sum_clear(&difference);
    dnk_sum_add_scaled(&difference, 1, b);
    dnk_sum_add_scaled(&difference, -1, a);
    return never_negative(search, &difference);
}

bool dnk_dim_at_most(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    return prove(&(proof){0}, dims, a, b);
}

bool dnk_dims_prove(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    proof search = {0};
    const bool holds = prove(&search, dims, a, b);
    dnk_dims_charge(dims, search.work);
    return holds;
}
