/* Tensors of the file being written, and operations on them that the HTP accepts.
 *
 * A cell is F32, BOOL, I32 or I64, except next to a port or a stored weight. Integers are exact: each cell knows a
 * range that holds its elements, and an operation is in 32 bits if the ranges allow, or else in 64. Cells may have any
 * rank up to DNK_MAX_RANK and are never empty; the nodes behind them have at most DNK_CELL_RANK axes. Only what an
 * output needs is written, so an unused cell costs nothing.
 *
 * No call returns a failure. It jumps to the netlist's `escape`, which leaks nothing since all is in one arena. */
#ifndef DNK_EXPORT_PLAIN_CELL_H
#define DNK_EXPORT_PLAIN_CELL_H

#include <setjmp.h>

#include "base/map.h"
#include "base/size.h"
#include "formats/onnx.h"
#include "graph/dim.h"

enum {
    DNK_CELL_RANK = 4,       /* At five, the HTP refuses or miscomputes several ops on integers and bools. */
    DNK_PORT_RANK = 5,       /* It does reshape from and to five. */
    DNK_MAX_MADE = 1 << 26,  /* Elements of a padded axis, a table of indices or a product that is spelled out. */
    DNK_MAX_CELLS = 1 << 22, /* In one netlist. */
    DNK_HALF_MAX = 65504,
};

typedef struct dnk_extent {
    size_t rank;
    size_t dims[DNK_MAX_RANK];
} dnk_extent;

typedef struct dnk_cell dnk_cell;

typedef struct dnk_netlist {
    dnk_arena arena;
    dnk_cell *first, *last; /* In an order in which they can run. */
    size_t count;
    const char *node, *op; /* Of the source graph, for new cells. */
    jmp_buf escape;
    dnk_status status; /* Why it was taken. */
    dnk_error error;
} dnk_netlist;

/* A node's one result (`op_type`), a constant (`data`) or else an input. */
struct dnk_cell {
    dnk_netlist *net;
    dnk_dtype dtype;
    dnk_extent shape;
    dnk_range range; /* Of an integer or bool. */
    const void *data;
    const char *op_type, *domain;
    dnk_cell **inputs;
    size_t input_count;
    dnk_onnx_attribute *attributes;
    size_t attribute_count;

    const char *node, *op; /* What it was made for. */
    const char *name;      /* A port's; the others get theirs when they are saved. */
    bool live;             /* Whoever makes an output sets it. */
    dnk_cell *previous, *next;
};

/* ---- Making cells (cell.c) ---- */

_Noreturn void dnk_netlist_fail(dnk_netlist *net, dnk_status status, const char *format, ...) DNK_PRINTF(3);
void *dnk_netlist_alloc(dnk_netlist *net, size_t count, size_t item_size);

/* The product of the sizes in [first, end); SIZE_MAX if it overflows. */
size_t dnk_extent_span(dnk_extent shape, size_t first, size_t end);

static inline size_t dnk_cell_count(const dnk_cell *x) {
    return dnk_extent_span(x->shape, 0, x->shape.rank);
}

static inline bool dnk_range_is_narrow(dnk_range range) {
    return range.low >= INT32_MIN && range.high <= INT32_MAX;
}

/* A cell that is nothing yet, with its type's whole range. */
dnk_cell *dnk_cell_new(dnk_netlist *net, dnk_dtype dtype, dnk_extent shape);

/* A node, exactly as given. */
dnk_cell *dnk_cell_node(const char *op_type, dnk_dtype dtype, dnk_extent shape, dnk_cell *const *inputs, size_t count);
#define DNK_NODE(op_type, dtype, shape, ...) \
    dnk_cell_node((op_type), (dtype), (shape), (dnk_cell *[]){__VA_ARGS__}, \
                  sizeof((dnk_cell *[]){__VA_ARGS__}) / sizeof(dnk_cell *))

/* Each adds an attribute to a node, and returns the node. */
dnk_cell *dnk_cell_set(dnk_cell *node, dnk_onnx_attribute attribute);
dnk_cell *dnk_cell_set_int(dnk_cell *node, const char *name, int64_t value);

/* Whether x is a node of this type. */
bool dnk_cell_is(const dnk_cell *x, const char *op_type);

/* Borrows `data`. */
dnk_cell *dnk_cell_constant(dnk_netlist *net, dnk_dtype dtype, dnk_extent shape, const void *data);
dnk_cell *dnk_cell_int(dnk_netlist *net, int64_t value);                       /* [] */
dnk_cell *dnk_cell_list(dnk_netlist *net, const int64_t *items, size_t count); /* I64 [count] */
dnk_cell *dnk_cell_like(const dnk_cell *x, double value);                      /* [], a float, integer or bool as x */

/* 0, 1, 2... as I32 [count, 1, ...], with `trailing` axes of 1. */
dnk_cell *dnk_cell_iota(dnk_netlist *net, size_t count, size_t trailing);

/* The same elements in another shape. */
dnk_cell *dnk_cell_view(dnk_cell *x, dnk_extent shape);
dnk_cell *dnk_cell_flat(dnk_cell *x);
dnk_cell *dnk_cell_raise(dnk_cell *x, size_t rank); /* With leading axes of 1. */

/* ONNX's Cast. From I64 to I32 it keeps the low bits. */
dnk_cell *dnk_cell_cast(dnk_cell *x, dnk_dtype dtype);

/* Tells an integer cell that its elements are within `range`, and returns it in 32 bits if they then fit. */
dnk_cell *dnk_cell_within(dnk_cell *x, dnk_range range);

/* ---- Element by element, with broadcasting (cell_math.c) ---- */

dnk_cell *dnk_cell_unary(const char *op_type, dnk_cell *x);

/* Add, Sub, Mul, Div, Min, Max, And, Or, Xor, a comparison or, of floats, Pow. An integer over zero is zero. */
dnk_cell *dnk_cell_binary(const char *op_type, dnk_cell *a, dnk_cell *b);
dnk_cell *dnk_cell_with(const char *op_type, dnk_cell *a, double b);

dnk_cell *dnk_cell_where(dnk_cell *condition, dnk_cell *a, dnk_cell *b);
dnk_cell *dnk_cell_clamp(dnk_cell *x, double low, double high);
dnk_cell *dnk_cell_is_set(dnk_cell *x); /* x != 0 */

/* a / b for floats, also where the HTP would flush the reciprocal of b to zero. */
dnk_cell *dnk_cell_quotient(dnk_cell *a, dnk_cell *b);

/* With the sign of b if `floored`, and otherwise that of a. */
dnk_cell *dnk_cell_remainder(dnk_cell *a, dnk_cell *b, bool floored);

/* ---- Along one axis (cell_axes.c) ---- */

/* x as a node can take it: itself, or [before, along, after]. Updates the axis. */
dnk_cell *dnk_cell_around(dnk_cell *x, size_t *axis);

dnk_cell *dnk_cell_slice(dnk_cell *x, size_t axis, size_t first, size_t count, int64_t step);
dnk_cell *dnk_cell_concat(dnk_cell *const *parts, size_t count, size_t axis);

/* The axis gets an element for each of `indices`, whatever their shape. Indices are clamped to the axis. */
dnk_cell *dnk_cell_gather(dnk_cell *x, size_t axis, dnk_cell *indices);

/* Cuts the axis to `size`, or extends it with `fill`. */
dnk_cell *dnk_cell_resize(dnk_cell *x, size_t axis, size_t size, double fill);

dnk_cell *dnk_cell_expand(dnk_cell *x, dnk_extent shape);
dnk_cell *dnk_cell_transpose(dnk_cell *x, const size_t *perm);

/* Combines the axis into one element by Add, Mul, Min or Max or, for floats, by "Mean". */
dnk_cell *dnk_cell_reduce(const char *how, dnk_cell *x, size_t axis);

/* Inclusive running sums. */
dnk_cell *dnk_cell_running_sum(dnk_cell *x, size_t axis);

/* ---- Saving (save.c) ---- */

/* Sets `live` on all that live cells read. Returns the number of live nodes. */
size_t dnk_netlist_mark(dnk_netlist *net);

/* Writes the live cells. `ports` has the name of each input and output as a key. */
dnk_status dnk_netlist_save(dnk_netlist *net, const dnk_map *ports, dnk_cell *const *outputs, size_t output_count,
                            const char *folder, dnk_error *err);

#endif
