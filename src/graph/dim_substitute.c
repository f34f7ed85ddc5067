/* Rebuilds an expression with other expressions in the place of its symbols. */
#include "graph/polynomial.h"

typedef struct substitution {
    dnk_dims *dims;
    const dnk_dim *const *symbols;
    const dnk_dim *const *values;
    size_t count;
} substitution;

static const dnk_dim *rebuild(const substitution *s, const dnk_dim *dim);

static const dnk_dim *rebuild_sum(const substitution *s, const dnk_dim *dim) {
    const dnk_dim *sum = dnk_dim_constant(s->dims, 0);
    for (size_t t = 0; t < dim->count; t++) {
        const dnk_term *term = &dim->terms[t];
        const dnk_dim *product = dnk_dim_constant(s->dims, term->coefficient);
        for (size_t i = 0; i < term->degree; i++) {
            const dnk_dim *factor = rebuild(s, term->factors[i]);
            if (!factor) return NULL;
            product = dnk_dim_mul(s->dims, product, factor);
        }
        sum = dnk_dim_add(s->dims, sum, product);
    }
    return sum;
}

static const dnk_dim *rebuild(const substitution *s, const dnk_dim *dim) {
    if (dim->kind == DNK_DIM_CONSTANT) return dnk_dim_constant(s->dims, dim->value);
    if (dim->kind == DNK_DIM_SUM) return rebuild_sum(s, dim);
    if (dim->kind == DNK_DIM_SYMBOL) {
        for (size_t i = 0; i < s->count; i++) {
            if (s->symbols[i] == dim) return s->values[i];
        }
        return NULL;
    }
    const dnk_dim *left = rebuild(s, dim->left);
    const dnk_dim *right = left ? rebuild(s, dim->right) : NULL;
    if (!right) return NULL;
    if (dim->kind == DNK_DIM_DIV) return dnk_dim_div(s->dims, left, right);
    return dim->kind == DNK_DIM_MIN ? dnk_dim_min(s->dims, left, right) : dnk_dim_max(s->dims, left, right);
}

const dnk_dim *dnk_dim_substitute(dnk_dims *dims, const dnk_dim *dim, const dnk_dim *const *symbols,
                                  const dnk_dim *const *values, size_t count) {
    return rebuild(&(substitution){dims, symbols, values, count}, dim);
}
