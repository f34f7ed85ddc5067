/* ONNX's primitives that compute sizes or move elements, in their newest forms, for every element type.
 * A question mark is on optional inputs. An input in angle brackets decides the result's shape, so its `elements`
 * must be known; otherwise the op fails through dnk_needs_constant. Add these through passes/fold.h. */
#ifndef DNK_OPS_MOVEMENT_H
#define DNK_OPS_MOVEMENT_H

#include "graph/op.h"

enum { DNK_MAX_PARTS = 4096 }; /* Inputs of Concat, results of Split. */

/* Dims() -> a small integer or bool tensor whose elements are expressions. Not an ONNX op. */
typedef struct dnk_dims_attrs {
    int64_t dtype; /* A dnk_dtype. */
    dnk_ints shape;
    dnk_dim_list elements;
} dnk_dims_attrs;
extern const dnk_op dnk_op_dims;

/* Shape(x) -> I64 [axes from start to end], and Size(x) -> I64 []. Folding always removes both. */
typedef struct dnk_shape_attrs {
    int64_t start;
    int64_t end;
} dnk_shape_attrs;
extern const dnk_op dnk_op_shape, dnk_op_size;

/* Reshape(x, <shape>). To learn what one does, read its result's type. */
typedef struct dnk_reshape_attrs {
    int64_t allowzero;
} dnk_reshape_attrs;
extern const dnk_op dnk_op_reshape;

/* Transpose(x): axis i of the result is axis perm[i] of x. Without perm, the axes are reversed. */
typedef struct dnk_transpose_attrs {
    dnk_ints perm;
} dnk_transpose_attrs;
extern const dnk_op dnk_op_transpose;

/* The axis of x that becomes `axis` of a Transpose's result. */
static inline size_t dnk_transpose_source(const dnk_transpose_attrs *attrs, size_t rank, size_t axis) {
    return attrs->perm.items ? (size_t)attrs->perm.items[axis] : rank - 1 - axis;
}

/* Expand(x, <shape>) and Tile(x, <repeats>). ConstantOfShape is the Expand of a scalar. */
extern const dnk_op dnk_op_expand, dnk_op_tile;

/* Concat(parts...), Gather(x, indices) and GatherElements(x, indices). An axis may be negative. */
typedef struct dnk_axis_attrs {
    int64_t axis;
} dnk_axis_attrs;
extern const dnk_op dnk_op_concat, dnk_op_gather, dnk_op_gather_elements;

/* The axis of such a node, counted from the first. */
size_t dnk_node_axis(const dnk_node *node);

/* Split(x, <sizes>?). Without sizes the parts are equal, except that the last may be smaller. */
typedef struct dnk_split_attrs {
    int64_t axis;
    int64_t num_outputs; /* 0 if not given. */
} dnk_split_attrs;
extern const dnk_op dnk_op_split;

/* Slice(x, <starts>, <ends>, <axes>?, <steps>?). Axes and steps are constant. */
enum { DNK_SLICE_X, DNK_SLICE_STARTS, DNK_SLICE_ENDS, DNK_SLICE_AXES, DNK_SLICE_STEPS };
extern const dnk_op dnk_op_slice;

/* Along each axis, element i of a Slice's result is element first + i * step of x. */
typedef struct dnk_slice_axis {
    const dnk_dim *first;
    const dnk_dim *count;
    int64_t step;
} dnk_slice_axis;

/* Fills an entry for every axis of x. It cannot fail for a node that is in a graph. */
dnk_status dnk_slice_axes(dnk_graph *graph, const dnk_node *slice, dnk_slice_axis *out, dnk_error *err);

/* GatherND(x, indices) */
typedef struct dnk_gather_nd_attrs {
    int64_t batch_dims;
} dnk_gather_nd_attrs;
extern const dnk_op dnk_op_gather_nd;

/* ScatterND(x, indices, updates) */
typedef struct dnk_scatter_nd_attrs {
    const char *reduction; /* NULL or "none", "add", "mul", "max" or "min". */
} dnk_scatter_nd_attrs;
extern const dnk_op dnk_op_scatter_nd;

/* Range(<start>, <limit>, <delta>): scalars, or vectors of one element. Delta is constant; floats all are. */
extern const dnk_op dnk_op_range;

/* Trilu(x, k?) keeps column - row >= k if upper, or else column - row <= k. */
typedef struct dnk_trilu_attrs {
    int64_t upper;
} dnk_trilu_attrs;
extern const dnk_op dnk_op_trilu;

/* Pad(x, <pads>, value?, <axes>?) */
typedef struct dnk_pad_attrs {
    const char *mode; /* NULL or "constant", "reflect", "edge" or "wrap". */
} dnk_pad_attrs;
extern const dnk_op dnk_op_pad;

/* NonZero(x) -> I64 [rank, min(found, elements of x)]. Folding makes the symbol. */
typedef struct dnk_non_zero_attrs {
    dnk_dim_list found; /* One symbol, newer than any that an earlier node uses. */
} dnk_non_zero_attrs;
extern const dnk_op dnk_op_non_zero;

/* All of the above; NULL ends the list. */
extern const dnk_op *const dnk_movement_ops[];

#endif
