/* What the shape rules of primitives share. Sizes that provably clash are refused here, with both expressions. Sizes
 * that may or may not agree are accepted, so THE KERNEL MUST COMPARE THEM AGAIN, unless they are the same pointer. */
#ifndef DNK_OPS_INFER_H
#define DNK_OPS_INFER_H

#include "graph/op.h"

/* Two sizes that must be equal; `what` is a plural, such as "inner sizes". `out`, which may be NULL, gets the
 * constant one if there is one, or else `a`. */
dnk_status dnk_unify_dims(dnk_graph *graph, const dnk_dim *a, const dnk_dim *b, const char *what, const dnk_dim **out,
                          dnk_error *err);

/* The kernel's side of dnk_unify_dims. */
dnk_status dnk_check_sizes(size_t a, size_t b, const char *what, dnk_error *err);

/* NumPy's rule. The result is right whichever of two symbolic sizes turns out to be 1; dnk_walk_broadcast checks the
 * rest. `out` gets the dtype of `a`, and may be `a` or `b`. */
dnk_status dnk_broadcast_types(dnk_graph *graph, const dnk_type *a, const dnk_type *b, dnk_type *out, dnk_error *err);

/* Counts a negative axis from the end, and checks it. */
dnk_status dnk_resolve_axis(int64_t axis, size_t rank, size_t *out, dnk_error *err);

/* For an axis that the shape rule has checked. */
static inline size_t dnk_axis_index(int64_t axis, size_t rank) {
    return axis < 0 ? rank + (size_t)axis : (size_t)axis;
}

/* Fails with DNK_UNSUPPORTED and sets graph->needs_constant: a shape depends on `what`, which is not known at load. */
dnk_status dnk_needs_constant(dnk_graph *graph, const char *what, dnk_error *err);

/* NaN unless the value, which may be NULL, is a constant of one element. */
double dnk_known_number(const dnk_value *value);

/* The elements of an I32 or I64 scalar or vector, as expressions. They live as long as the graph. */
dnk_status dnk_known_dims(dnk_graph *graph, const dnk_value *value, const char *what, dnk_dim_list *out,
                          dnk_error *err);

/* The same as numbers, of which there may be up to DNK_MAX_RANK. */
typedef struct dnk_axis_list {
    int64_t items[DNK_MAX_RANK];
    size_t count;
} dnk_axis_list;
dnk_status dnk_known_ints(dnk_graph *graph, const dnk_value *value, const char *what, dnk_axis_list *out,
                          dnk_error *err);

/* The same for distinct axes under `rank`, which come back not negative. */
dnk_status dnk_known_axes(dnk_graph *graph, const dnk_value *value, size_t rank, dnk_axis_list *out, dnk_error *err);

#endif
