/* An ONNX graph under construction, in terms of real numbers. The canvas decides how they are carried: as floats, or
 * as integers with a QuantizeLinear and a DequantizeLinear after each node.
 *
 * Errors stick until the save, and no function returns NULL. */
#ifndef DNK_EXPORT_WINDOWS_CANVAS_H
#define DNK_EXPORT_WINDOWS_CANVAS_H

#include "base/map.h"
#include "export/windows/ranges.h"
#include "formats/onnx_writer.h"

typedef struct dnk_shape {
    size_t rank;
    size_t dims[DNK_MAX_RANK];
} dnk_shape;

#define DNK_SHAPE(...) ((dnk_shape){sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), {__VA_ARGS__}})

/* A tensor of the graph. It lives as long as the canvas. */
typedef struct dnk_edge {
    const char *name;
    dnk_dtype dtype;
    dnk_shape shape;
    dnk_grid grid;      /* With a scale if it was dequantized from `codes`. */
    const char *codes;  /* The name of those integers. */
    dnk_interval *span; /* Of its values, unless the canvas is plain or the node was given a grid. */
} dnk_edge;

typedef enum dnk_canvas_mode {
    DNK_CANVAS_PLAIN,
    DNK_CANVAS_MEASURING, /* Floats, and one more output with the ends of each span, in the order of `ranges`. */
    DNK_CANVAS_QUANTIZED,
} dnk_canvas_mode;

#define DNK_CANVAS_RANGES "ranges" /* That output. */

/* It starts zeroed but for the first two. */
typedef struct dnk_canvas {
    dnk_canvas_mode mode;
    dnk_ranges *ranges;

    char scope[64];
    size_t computed; /* Nodes of the scope that have a span. Its names are the same in every mode and shape. */
    size_t others;   /* Of the whole graph. */
    dnk_onnx_writer writer;
    dnk_onnx_node *nodes;
    size_t node_count, node_capacity;
    const char **ends; /* Tensors that hold the ends of spans. */
    size_t end_count, end_capacity;
    dnk_map shared;  /* Constants, by name. */
    dnk_map outputs; /* From a tensor's name to the one that it has as an output. */
    dnk_arena arena;
    dnk_edge nothing; /* What is returned after a failure. */
    dnk_status status;
    dnk_error error;
} dnk_canvas;

/* Leaves out the nodes that no output needs. */
dnk_status dnk_canvas_save(dnk_canvas *canvas, const char *graph_name, const char *path, dnk_error *err);
void dnk_canvas_free(dnk_canvas *canvas);

/* Records a failure, unless there is one already. */
const dnk_edge *dnk_canvas_fail(dnk_canvas *canvas, dnk_status status, const char *format, ...) DNK_PRINTF(3);
const dnk_edge *dnk_canvas_fail_memory(dnk_canvas *canvas);

/* Text that lives as long as the canvas. At most 127 bytes. */
const char *dnk_canvas_text(dnk_canvas *canvas, const char *format, ...) DNK_PRINTF(2);

/* Starts the names of the nodes that follow. Each scope of a graph differs. */
void dnk_canvas_scope(dnk_canvas *canvas, size_t number, const char *name);

/* ---- Ports ---- */

/* If the canvas is quantized and the grid has a scale, the port has the grid's type instead of `dtype`. */
const dnk_edge *dnk_canvas_input(dnk_canvas *canvas, const char *name, dnk_dtype dtype, dnk_shape shape, dnk_grid grid);

/* The edge is a node's result, and no output yet. One with a grid leaves as its codes. */
void dnk_canvas_output(dnk_canvas *canvas, const char *name, const dnk_edge *edge);

/* ---- Constants ---- */

/* An I64 vector. */
const dnk_edge *dnk_canvas_integers(dnk_canvas *canvas, const size_t *values, size_t count);

/* An F32 vector, which need not be aligned. It is quantized if the canvas is. */
const dnk_edge *dnk_canvas_reals(dnk_canvas *canvas, const void *values, size_t count);

/* A tensor as it is, in the graph's file or in another. An external one is added once, however often it is asked for.
 */
const dnk_edge *dnk_canvas_constant(dnk_canvas *canvas, dnk_dtype dtype, dnk_shape shape, const void *data);
const dnk_edge *dnk_canvas_external(dnk_canvas *canvas, const char *name, dnk_dtype dtype, dnk_shape shape,
                                    const char *file, uint64_t offset);

/* ---- Nodes ---- */

enum { DNK_CANVAS_MAX_INPUTS = 4, DNK_CANVAS_MAX_ATTRIBUTES = 4 };

#define DNK_INT_ATTRIBUTE(key, value) \
    { .name = (key), .type = DNK_ONNX_INT, .integer = (int64_t)(value) }
#define DNK_FLOAT_ATTRIBUTE(key, value) \
    { .name = (key), .type = DNK_ONNX_FLOAT, .real = (value) }

/* A node with one result. What its attributes point to must outlive the canvas. */
typedef struct dnk_operation {
    const char *type;
    const char *domain;
    const dnk_edge *inputs[DNK_CANVAS_MAX_INPUTS];
    dnk_onnx_attribute attributes[DNK_CANVAS_MAX_ATTRIBUTES];
    dnk_shape shape; /* With a rank of 0: the first input's. */
} dnk_operation;

/* The result is F32. It gets a span, and in a quantized canvas the uint16 grid that covers it. */
const dnk_edge *dnk_canvas_compute(dnk_canvas *canvas, const dnk_operation *operation);

/* The same where the grid is known. With no scale, the result stays as it is. */
const dnk_edge *dnk_canvas_compute_on(dnk_canvas *canvas, const dnk_operation *operation, dnk_grid grid);

/* For a node that only moves data: the result has the type, the span and the grid of the first input. */
const dnk_edge *dnk_canvas_move(dnk_canvas *canvas, const dnk_operation *operation);

/* The result has this type, and is never quantized. */
const dnk_edge *dnk_canvas_raw(dnk_canvas *canvas, const dnk_operation *operation, dnk_dtype dtype);

/* In a quantized canvas, rounds `x` to another grid. */
const dnk_edge *dnk_canvas_regrid(dnk_canvas *canvas, const dnk_edge *x, dnk_grid grid);

/* ---- Common nodes ---- */

/* Computes Add, Mul and the like. The result has the shape of `a`. */
const dnk_edge *dnk_canvas_binary(dnk_canvas *canvas, const char *type, const dnk_edge *a, const dnk_edge *b);

/* These add no node where nothing would change. */
const dnk_edge *dnk_canvas_cast(dnk_canvas *canvas, const dnk_edge *x, dnk_dtype dtype);
const dnk_edge *dnk_canvas_reshape(dnk_canvas *canvas, const dnk_edge *x, dnk_shape shape);
const dnk_edge *dnk_canvas_slice(dnk_canvas *canvas, const dnk_edge *x, size_t axis, size_t start, size_t end);

const dnk_edge *dnk_canvas_swap_axes(dnk_canvas *canvas, const dnk_edge *x, size_t first, size_t second);

/* A Concat, to be moved if the two share a grid, or else computed. */
dnk_operation dnk_canvas_join(const dnk_edge *a, const dnk_edge *b, size_t axis);

#endif
