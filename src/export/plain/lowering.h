/* What the rules that lower primitives to cells share.
 *
 * An axis whose size depends on data has a fixed *capacity* and a run-time *length*. The true elements come first, and
 * the rest is padding of ANY value, NaN included: a rule that looks along the axis must fill or skip it. An axis of
 * size 0 is one element of padding. Equal expressions have equal capacities. */
#ifndef DNK_EXPORT_PLAIN_LOWERING_H
#define DNK_EXPORT_PLAIN_LOWERING_H

#include "export/plain/cell.h"
#include "export/plain/plain.h"
#include "ops/infer.h"
#include "ops/math.h"
#include "ops/movement.h"

typedef struct dnk_lowered {
    dnk_cell *cell;   /* NULL for a constant that nothing has read, or after a refusal. */
    size_t mask_uses; /* Those that only carry it, as a mask or a score, to a Softmax. */
    bool masked;      /* A shrunken mask has flowed into it, whose own size would swallow the scores. */
} dnk_lowered;

/* Where a symbol's value is: element `index` of a cell. */
typedef struct dnk_symbol_source {
    dnk_cell *cell;
    size_t index;
} dnk_symbol_source;

typedef struct dnk_lowering {
    dnk_netlist net;
    dnk_graph *graph;
    dnk_plain_export *job;
    dnk_lowered *values;        /* By id. */
    dnk_symbol_source *sources; /* By symbol. */
    dnk_range *symbol_ranges;   /* In any run that the source graph completes. */
    dnk_map lengths;            /* From an expression to what lengths.c knows of it. */
    dnk_map ports;              /* Their names. */
    dnk_cell **outputs;
    size_t output_count;
    size_t refusals;
    dnk_error first_refusal;
} dnk_lowering;

/* Returns the first result. It has the result's rank or its count of elements; lower.c fits it to the capacities and
 * wraps integers to their type. A rule defines further results itself. */
typedef dnk_cell *dnk_lowering_fn(dnk_lowering *l, const dnk_node *node);

typedef struct dnk_lowering_rule {
    const dnk_op *op;
    dnk_lowering_fn *lower;
    const char *rewrite; /* What to report if it is never lowered to its own ONNX op. */
} dnk_lowering_rule;

/* A row without an op ends each. */
extern const dnk_lowering_rule dnk_elementwise_rules[], dnk_reduction_rules[], dnk_movement_rules[],
    dnk_indexing_rules[], dnk_product_rules[];

/* ---- Values (lower.c) ---- */

/* About the node or port at hand. */
void dnk_lower_report(dnk_lowering *l, dnk_finding_kind kind, const char *format, ...) DNK_PRINTF(3);

/* A refusal that is not reported, since it follows from one that was. */
_Noreturn void dnk_lower_skip(dnk_lowering *l);

dnk_cell *dnk_lower_value(dnk_lowering *l, const dnk_value *value);

/* NULL if the input is absent. */
dnk_cell *dnk_lower_input(dnk_lowering *l, const dnk_node *node, size_t index);

void dnk_lower_define(dnk_lowering *l, const dnk_value *value, dnk_cell *cell);

/* ---- Ports (ports.c) ---- */

void dnk_lower_graph_input(dnk_lowering *l, const dnk_port *port);
void dnk_lower_graph_output(dnk_lowering *l, const dnk_port *port);

/* ---- Lengths and padding (lengths.c) ---- */

/* The value of an expression, as a scalar; and those of several, as a vector. */
dnk_cell *dnk_lower_dim(dnk_lowering *l, const dnk_dim *dim);
dnk_cell *dnk_lower_dims(dnk_lowering *l, const dnk_dim *const *dims, size_t count);

/* Learns where the symbols among the value's elements are, if it is the first to have them. */
void dnk_lower_bind(dnk_lowering *l, const dnk_value *value, dnk_cell *cell);

/* Tells that a size is at most `most`. It counts only before the first question about its capacity. */
void dnk_lower_bound(dnk_lowering *l, const dnk_dim *size, size_t most);

size_t dnk_lower_capacity(dnk_lowering *l, const dnk_dim *size);
dnk_extent dnk_lower_extent(dnk_lowering *l, const dnk_type *type);

/* An I32 scalar from 0 to the capacity. */
dnk_cell *dnk_lower_length(dnk_lowering *l, const dnk_dim *size);

bool dnk_lower_is_padded(const dnk_dim *size);

/* Puts `fill` in the padding of one axis, whose true size is `size`; or in that of every axis. */
dnk_cell *dnk_lower_fill(dnk_lowering *l, dnk_cell *x, size_t axis, const dnk_dim *size, double fill);
dnk_cell *dnk_lower_fill_all(dnk_lowering *l, dnk_cell *x, const dnk_type *type, double fill);

/* Gives an axis of true size `from` the capacity of `to`. Where `from` turns out to be 1, its element is repeated. */
dnk_cell *dnk_lower_stretch(dnk_lowering *l, dnk_cell *x, size_t axis, const dnk_dim *from, const dnk_dim *to);

/* Input `index`, ready to be broadcast to the node's first result. NULL if it is absent. */
dnk_cell *dnk_lower_operand(dnk_lowering *l, const dnk_node *node, size_t index);

/* ---- Reductions (reductions.c) ---- */

/* dnk_cell_reduce of the true elements of x, which has `type`, over a set of axes. */
dnk_cell *dnk_lower_reduce(dnk_lowering *l, const char *how, dnk_cell *x, const dnk_type *type, unsigned axes);

/* ---- Indices (indexing.c) ---- */

/* The Gather of ONNX, along an axis whose true size is `size`. */
dnk_cell *dnk_lower_take(dnk_lowering *l, dnk_cell *x, size_t axis, const dnk_dim *size, dnk_cell *indices);

/* ---- What fp16 cannot hold (norms.c, masks.c) ---- */

/* The result of a node that ends a spelled-out norm or its deviation, in a form that cannot overflow; or NULL. */
dnk_cell *dnk_lower_norm(dnk_lowering *l, const dnk_node *node);

/* Counts `mask_uses`. */
void dnk_lower_find_masks(dnk_lowering *l);

/* For the F32 cell of a constant: shrinks a mask into fp16's range, and reports other numbers that are outside it. */
dnk_cell *dnk_lower_tame(dnk_lowering *l, const dnk_value *value, dnk_cell *constant);

/* Levels the scores that a shrunken mask hides, as the original's size would have. */
dnk_cell *dnk_lower_level(dnk_cell *scores);

/* x == sign * infinity */
dnk_cell *dnk_lower_is_infinite(dnk_cell *x, int sign);

#endif
