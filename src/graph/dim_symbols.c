/* Which symbols an expression depends on. */
#include "graph/polynomial.h"

bool dnk_dim_any_symbol(const dnk_dim *dim, bool (*test)(size_t symbol, dnk_range range, void *context),
                        void *context) {
    if (dim->kind == DNK_DIM_CONSTANT) return false;
    if (dim->kind == DNK_DIM_SYMBOL) return test((size_t)dim->value, dim->range, context);
    if (dim->kind != DNK_DIM_SUM) {
        return dnk_dim_any_symbol(dim->left, test, context) || dnk_dim_any_symbol(dim->right, test, context);
    }
    for (size_t t = 0; t < dim->count; t++) {
        const dnk_term *term = &dim->terms[t];
        for (size_t i = 0; i < term->degree; i++) {
            if (dnk_dim_any_symbol(term->factors[i], test, context)) return true;
        }
    }
    return false;
}

static bool is_wanted(size_t symbol, dnk_range range, void *wanted) {
    (void)range;
    return symbol == *(const size_t *)wanted;
}

bool dnk_dim_mentions(const dnk_dim *dim, size_t symbol) {
    return dnk_dim_any_symbol(dim, is_wanted, &symbol);
}

static bool is_signed(size_t symbol, dnk_range range, void *context) {
    (void)symbol;
    (void)context;
    return range.low < 0;
}

bool dnk_dim_is_of_sizes(const dnk_dim *dim) {
    return !dnk_dim_any_symbol(dim, is_signed, NULL);
}
