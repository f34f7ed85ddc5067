/* Integer arithmetic on expressions. Kernels wrap around and expressions do not, so a rule answers only where its
 * result stays within the element type. */
#include <stdlib.h>

#include "ops/math.h"
#include "passes/fold/rules.h"

/* A file need not bound its sizes, yet their products must fold. So I64 arithmetic counts as safe if it is safe for
 * sizes up to this. Should larger ones overflow an expression, evaluating it fails the run. */
enum { ORDINARY_SIZE = 1 << 20 };

static bool is_finite(dnk_range range) {
    return range.low > INT64_MIN && range.high < INT64_MAX;
}

static bool note_ordinary(size_t symbol, dnk_range range, void *bounds) {
    if (range.low >= 0 && range.low <= ORDINARY_SIZE && range.high > ORDINARY_SIZE) range.high = ORDINARY_SIZE;
    ((dnk_range *)bounds)[symbol] = range;
    return false;
}

/* `dim`, or NULL if it may overflow 64 bits. */
static const dnk_dim *bounded(const dnk_dims *dims, const dnk_dim *dim) {
    if (is_finite(dnk_dim_range(dim)) || dnk_dim_is_constant(dim, NULL) || dnk_dim_is_symbol(dim, NULL)) return dim;
    dnk_range *bounds = malloc(dnk_symbol_count(dims) * sizeof *bounds);
    if (!bounds) return NULL;
    dnk_dim_any_symbol(dim, note_ordinary, bounds);
    const bool safe = is_finite(dnk_dim_bound(dim, bounds));
    free(bounds);
    return safe ? dim : NULL;
}

static bool within(const dnk_dim *dim, dnk_dtype dtype) {
    const dnk_range range = dnk_dim_range(dim);
    const dnk_range allowed = dnk_dtype_range(dtype);
    return range.low >= allowed.low && range.high <= allowed.high;
}

/* `dim`, or NULL if the node's result may not hold it. */
static const dnk_dim *fitting(const dnk_dims *dims, const dnk_node *node, const dnk_dim *dim) {
    return dim && within(dim, node->outputs[0]->type.dtype) ? bounded(dims, dim) : NULL;
}

static const dnk_dim *negative(dnk_dims *dims, const dnk_dim *a) {
    return dnk_dim_sub(dims, dnk_dim_constant(dims, 0), a);
}

/* ---- Arithmetic ---- */

const dnk_dim *dnk_scalar_add(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    return fitting(dims, node, dnk_dim_add(dims, a, b));
}

const dnk_dim *dnk_scalar_sub(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    return fitting(dims, node, dnk_dim_sub(dims, a, b));
}

const dnk_dim *dnk_scalar_mul(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    return fitting(dims, node, dnk_dim_mul(dims, a, b));
}

/* Rounds toward zero. The divisor must keep to one side of 0. */
static const dnk_dim *truncated_quotient(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    const dnk_dim *zero = dnk_dim_constant(dims, 0);
    const bool flipped = !dnk_dim_at_most(dims, zero, b);
    if (flipped && !dnk_dim_at_most(dims, b, zero)) return NULL;
    const dnk_dim *divisor = flipped ? bounded(dims, negative(dims, b)) : b;
    const dnk_dim *opposite = bounded(dims, negative(dims, a));
    if (!divisor || !opposite) return NULL;
    const dnk_dim *quotient = dnk_dim_sub(dims, dnk_dim_div(dims, dnk_dim_max(dims, a, zero), divisor),
                                          dnk_dim_div(dims, dnk_dim_max(dims, opposite, zero), divisor));
    return flipped ? negative(dims, quotient) : quotient;
}

const dnk_dim *dnk_scalar_div(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    return fitting(dims, node, truncated_quotient(dims, a, b));
}

const dnk_dim *dnk_scalar_mod(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    const dnk_range divisor = dnk_dim_range(b);
    if ((divisor.low <= 0 && divisor.high >= 0) || !bounded(dims, negative(dims, a))) return NULL;
    const bool truncates = ((const dnk_mod_attrs *)node->attrs)->fmod;
    const dnk_dim *quotient = truncates ? truncated_quotient(dims, a, b) : dnk_dim_div(dims, a, b);
    return quotient ? bounded(dims, dnk_dim_sub(dims, a, dnk_dim_mul(dims, quotient, b))) : NULL;
}

const dnk_dim *dnk_scalar_neg(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)b;
    return fitting(dims, node, negative(dims, a));
}

const dnk_dim *dnk_scalar_abs(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)b;
    return fitting(dims, node, dnk_dim_max(dims, a, negative(dims, a)));
}

const dnk_dim *dnk_scalar_min(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)node;
    return dnk_dim_min(dims, a, b);
}

const dnk_dim *dnk_scalar_max(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)node;
    return dnk_dim_max(dims, a, b);
}

/* ---- Truth ---- */

/* 1 - truth, with NULL for NULL. */
static const dnk_dim *opposite_of(dnk_dims *dims, const dnk_dim *truth) {
    return truth ? dnk_dim_sub(dims, dnk_dim_constant(dims, 1), truth) : NULL;
}

static const dnk_dim *is_less(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    const dnk_dim *zero = dnk_dim_constant(dims, 0);
    const dnk_dim *one = dnk_dim_constant(dims, 1);
    if (dnk_dim_range(a).high < dnk_dim_range(b).low) return one;
    if (dnk_dim_at_most(dims, b, a)) return zero;
    const dnk_dim *gap = bounded(dims, dnk_dim_sub(dims, b, a));
    return gap ? dnk_dim_min(dims, dnk_dim_max(dims, gap, zero), one) : NULL;
}

static const dnk_dim *is_different(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    const dnk_dim *below = is_less(dims, a, b);
    const dnk_dim *above = is_less(dims, b, a);
    return below && above ? dnk_dim_max(dims, below, above) : NULL;
}

const dnk_dim *dnk_scalar_equal(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)node;
    return opposite_of(dims, is_different(dims, a, b));
}

const dnk_dim *dnk_scalar_xor(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)node;
    return is_different(dims, a, b);
}

const dnk_dim *dnk_scalar_less(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)node;
    return is_less(dims, a, b);
}

const dnk_dim *dnk_scalar_greater(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)node;
    return is_less(dims, b, a);
}

const dnk_dim *dnk_scalar_less_or_equal(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    return opposite_of(dims, dnk_scalar_greater(dims, node, a, b));
}

const dnk_dim *dnk_scalar_greater_or_equal(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    return opposite_of(dims, dnk_scalar_less(dims, node, a, b));
}

const dnk_dim *dnk_scalar_not(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)node;
    (void)b;
    return opposite_of(dims, a);
}

const dnk_dim *dnk_scalar_cast(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b) {
    (void)b;
    const dnk_dtype to = node->outputs[0]->type.dtype;
    if (to == DNK_BOOL) return is_different(dims, a, dnk_dim_constant(dims, 0));
    return within(a, to) ? a : NULL;
}

const dnk_dim *dnk_scalar_where(dnk_dims *dims, const dnk_dim *condition, const dnk_dim *a, const dnk_dim *b) {
    if (a == b || dnk_dim_is_constant(condition, NULL)) return dnk_dim_is(condition, 0) ? b : a;
    return bounded(dims, dnk_dim_add(dims, b, dnk_dim_mul(dims, condition, dnk_dim_sub(dims, a, b))));
}
