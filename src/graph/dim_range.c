/* The value of a dimension at a point, and its range over a box.
 *
 * A low end of INT64_MIN and a high end of INT64_MAX are infinite. Ends saturate, which is sound in both directions:
 * a low end that is cut to INT64_MAX is still a lower bound. */
#include "graph/polynomial.h"

static int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t greater(int64_t a, int64_t b) {
    return a > b ? a : b;
}

bool dnk_floor_divide(int64_t a, int64_t b, int64_t *out) {
    if (a == INT64_MIN && b == -1) return false;
    *out = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
    return true;
}

/* ---- Points ---- */

static bool evaluate_atom(const dnk_dim *atom, const int64_t *symbols, int64_t *out) {
    int64_t left = 0;
    int64_t right = 0;
    if (!dnk_dim_evaluate(atom->left, symbols, &left) || !dnk_dim_evaluate(atom->right, symbols, &right)) return false;
    if (atom->kind == DNK_DIM_DIV) return dnk_floor_divide(left, right, out);
    *out = atom->kind == DNK_DIM_MIN ? lesser(left, right) : greater(left, right);
    return true;
}

/* A factor of 0 makes up for an overflow before it. */
static bool evaluate_term(const dnk_term *term, int64_t coefficient, const int64_t *symbols, int64_t *out) {
    bool fits = true;
    *out = coefficient;
    for (size_t i = 0; i < term->degree; i++) {
        int64_t factor = 0;
        if (!dnk_dim_evaluate(term->factors[i], symbols, &factor)) return false;
        const bool overflows = __builtin_mul_overflow(*out, factor, out);
        fits = factor == 0 || (fits && !overflows);
    }
    return fits;
}

/* Partial sums may wrap around, as long as they come back. */
static bool evaluate_sum(const dnk_dim *sum, const int64_t *symbols, int64_t *out) {
    int64_t total = 0;
    int carries = 0;
    for (size_t t = 0; t < sum->count; t++) {
        const dnk_term *term = &sum->terms[t];
        int64_t product = 0;
        const bool subtracts = term->coefficient == -1; /* INT64_MIN can be subtracted, but not negated. */
        if (!evaluate_term(term, subtracts ? 1 : term->coefficient, symbols, &product)) return false;
        if (subtracts ? __builtin_sub_overflow(total, product, &total)
                      : __builtin_add_overflow(total, product, &total)) {
            carries += (product < 0) == subtracts ? 1 : -1;
        }
    }
    *out = total;
    return carries == 0;
}

bool dnk_dim_evaluate(const dnk_dim *dim, const int64_t *symbols, int64_t *out) {
    if (dim->kind == DNK_DIM_CONSTANT || dim->kind == DNK_DIM_SYMBOL) {
        *out = dim->kind == DNK_DIM_CONSTANT ? dim->value : symbols[dim->value];
        return true;
    }
    return dim->kind == DNK_DIM_SUM ? evaluate_sum(dim, symbols, out) : evaluate_atom(dim, symbols, out);
}

/* ---- Ranges ---- */

static dnk_range hull(dnk_range a, dnk_range b) {
    return (dnk_range){lesser(a.low, b.low), greater(a.high, b.high)};
}

static int64_t add_ends(int64_t a, int64_t b, int64_t infinity) {
    int64_t sum = 0;
    if (a == infinity || b == infinity) return infinity;
    if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}

static dnk_range multiply_ranges(dnk_range a, dnk_range b) {
    dnk_range result = {INT64_MAX, INT64_MIN};
    for (unsigned corner = 0; corner < 4; corner++) {
        const int64_t x = corner & 1 ? a.high : a.low;
        const int64_t y = corner & 2 ? b.high : b.low;
        const bool infinite = x == (corner & 1 ? INT64_MAX : INT64_MIN) || y == (corner & 2 ? INT64_MAX : INT64_MIN);
        int64_t product = 0;
        if (x != 0 && y != 0 && (infinite || __builtin_mul_overflow(x, y, &product))) {
            product = (x < 0) != (y < 0) ? INT64_MIN : INT64_MAX;
        }
        result = hull(result, (dnk_range){product, product});
    }
    return result;
}

static dnk_range negate(dnk_range range) {
    return multiply_ranges(range, (dnk_range){-1, -1});
}

/* b.low >= 1. */
static dnk_range divide_by_positive(dnk_range a, dnk_range b) {
    dnk_range result = a;
    if (a.low >= 0 && b.high == INT64_MAX) {
        result.low = 0;
    } else if (a.low != INT64_MIN) {
        dnk_floor_divide(a.low, a.low < 0 ? b.low : b.high, &result.low);
    }
    if (a.high < 0 && b.high == INT64_MAX) {
        result.high = -1;
    } else if (a.high != INT64_MAX) {
        dnk_floor_divide(a.high, a.high < 0 ? b.high : b.low, &result.high);
    }
    return result;
}

static dnk_range divide_ranges(dnk_range a, dnk_range b) {
    dnk_range result = b.low <= 0 && b.high >= 0 ? (dnk_range){0, 0} : (dnk_range){INT64_MAX, INT64_MIN};
    if (b.high > 0) result = hull(result, divide_by_positive(a, (dnk_range){greater(b.low, 1), b.high}));
    if (b.low < 0) result = hull(result, divide_by_positive(negate(a), negate((dnk_range){b.low, lesser(b.high, -1)})));
    return result;
}

dnk_range dnk_atom_bound(dnk_dim_kind kind, dnk_range left, dnk_range right) {
    if (kind == DNK_DIM_DIV) return divide_ranges(left, right);
    if (kind == DNK_DIM_MIN) return (dnk_range){lesser(left.low, right.low), lesser(left.high, right.high)};
    return (dnk_range){greater(left.low, right.low), greater(left.high, right.high)};
}

dnk_range dnk_terms_bound(const dnk_term *terms, size_t count, const dnk_range *symbols) {
    dnk_range total = {0, 0};
    for (size_t t = 0; t < count; t++) {
        dnk_range product = {terms[t].coefficient, terms[t].coefficient};
        for (size_t i = 0; i < terms[t].degree; i++) {
            product = multiply_ranges(product, dnk_dim_bound(terms[t].factors[i], symbols));
        }
        total = (dnk_range){add_ends(total.low, product.low, INT64_MIN), add_ends(total.high, product.high, INT64_MAX)};
    }
    return total;
}

dnk_range dnk_dim_bound(const dnk_dim *dim, const dnk_range *symbols) {
    if (!symbols || dim->kind == DNK_DIM_CONSTANT) return dim->range;
    if (dim->kind == DNK_DIM_SYMBOL) return symbols[dim->value];
    if (dim->kind == DNK_DIM_SUM) return dnk_terms_bound(dim->terms, dim->count, symbols);
    return dnk_atom_bound(dim->kind, dnk_dim_bound(dim->left, symbols), dnk_dim_bound(dim->right, symbols));
}

dnk_range dnk_dim_range(const dnk_dim *dim) {
    return dim->range;
}
