/* Builders that fold as they add. A result is, by preference: an input, if the op changes nothing; a constant, if the
 * inputs are constant and small; a Dims node, if its elements are known as expressions; or else the op's own node.
 * A large constant is never copied: its Reshape is another constant over the same data, and other ops stay nodes.
 *
 * Errors stick to the graph, and then every result is NULL. Nothing is removed here, so the Dims nodes that nothing
 * reads stay until dnk_graph_tidy. Names may be NULL. */
#ifndef DNK_PASSES_FOLD_H
#define DNK_PASSES_FOLD_H

#include "graph/op.h"

enum { DNK_MAX_FOLDED = 1 << 16 }; /* Elements of a constant that folding computes. */

/* Like dnk_graph_node, but fills `outputs`. False after a failure. */
bool dnk_fold_node(dnk_graph *graph, const dnk_op *op, const char *name, dnk_value *const *inputs, size_t input_count,
                   const void *attrs, dnk_value **outputs, size_t output_count);

/* The same for one result, which they return. */
dnk_value *dnk_fold(dnk_graph *graph, const dnk_op *op, const char *name, dnk_value *const *inputs, size_t input_count,
                    const void *attrs);
#define DNK_FOLD(graph, op, name, attrs, ...) \
    dnk_fold((graph), (op), (name), (dnk_value *[]){__VA_ARGS__}, \
             sizeof((dnk_value *[]){__VA_ARGS__}) / sizeof(dnk_value *), (attrs))

/* ---- Small values. What the arguments point to is copied. ---- */

dnk_value *dnk_scalar(dnk_graph *graph, dnk_dtype dtype, double value);
dnk_value *dnk_int_scalar(dnk_graph *graph, int64_t value);                      /* I64 [] */
dnk_value *dnk_int_vector(dnk_graph *graph, const int64_t *items, size_t count); /* I64 [count] */

/* Constants if the expressions are, and otherwise Dims nodes. */
dnk_value *dnk_dim_scalar(dnk_graph *graph, const dnk_dim *dim);                       /* I64 [] */
dnk_value *dnk_dim_vector(dnk_graph *graph, const dnk_dim *const *dims, size_t count); /* I64 [count] */
dnk_value *dnk_dim_tensor(dnk_graph *graph, const char *name, const dnk_type *type, const dnk_dim *const *elements);

/* ---- Changes of shape. Axes may be negative. ---- */

/* Sees through earlier Reshapes, and returns the source itself where that has the wanted type. */
dnk_value *dnk_reshape_to(dnk_graph *graph, dnk_value *value, size_t rank, const dnk_dim *const *dims);

/* ONNX's ops of these names, as Reshapes. `axes` is constant; Squeeze without it drops every axis of size 1. */
dnk_value *dnk_squeeze(dnk_graph *graph, const char *name, dnk_value *value, const dnk_value *axes);
dnk_value *dnk_unsqueeze(dnk_graph *graph, const char *name, dnk_value *value, const dnk_value *axes);
dnk_value *dnk_flatten(dnk_graph *graph, const char *name, dnk_value *value, int64_t axis);

/* ---- Short forms ---- */

dnk_value *dnk_cast(dnk_graph *graph, const char *name, dnk_value *value, dnk_dtype to); /* NULL in, NULL out. */
dnk_value *dnk_transpose(dnk_graph *graph, const char *name, dnk_value *value, const int64_t *perm);
dnk_value *dnk_expand_to(dnk_graph *graph, const char *name, dnk_value *value, size_t rank, const dnk_dim *const *dims);

/* value[start:end] along one axis. */
dnk_value *dnk_slice(dnk_graph *graph, const char *name, dnk_value *value, int64_t axis, const dnk_dim *start,
                     const dnk_dim *end);

/* Shortens each chain of Reshapes to one or none, and tidies the graph. For use after rewrites. */
dnk_status dnk_pass_reshapes(dnk_graph *graph, dnk_error *err);

#endif
