#include "export/windows/emit.h"

const dnk_edge *dnk_emit_heads(dnk_canvas *canvas, const dnk_edge *rows, size_t size) {
    const size_t *dims = rows->shape.dims;
    return dnk_canvas_swap_axes(canvas, dnk_canvas_reshape(canvas, rows, DNK_SHAPE(1, dims[1], dims[2] / size, size)),
                                1, 2);
}

const dnk_edge *dnk_emit_rows(dnk_canvas *canvas, const dnk_edge *heads) {
    const size_t *dims = heads->shape.dims;
    return dnk_canvas_reshape(canvas, dnk_canvas_swap_axes(canvas, heads, 1, 2),
                              DNK_SHAPE(1, dims[2], dims[1] * dims[3]));
}

static const dnk_edge *join(dnk_canvas *canvas, const dnk_edge *a, const dnk_edge *b) {
    const dnk_operation concat = dnk_canvas_join(a, b, 3);
    return dnk_canvas_compute(canvas, &concat);
}

/* a * cos, plus or minus b * sin. */
static const dnk_edge *mix(dnk_canvas *canvas, const char *type, const dnk_edge *a, const dnk_edge *cos,
                           const dnk_edge *b, const dnk_edge *sin) {
    const dnk_edge *along = dnk_canvas_binary(canvas, "Mul", a, cos);
    const dnk_edge *across = dnk_canvas_binary(canvas, "Mul", b, sin);
    return dnk_canvas_binary(canvas, type, along, across);
}

const dnk_edge *dnk_emit_turned(dnk_canvas *canvas, const dnk_edge *heads, const dnk_edge *cos, const dnk_edge *sin,
                                bool interleaved) {
    const size_t count = heads->shape.dims[1];
    const size_t rows = heads->shape.dims[2];
    const size_t size = heads->shape.dims[3];
    const size_t pairs = cos->shape.dims[2];
    const dnk_shape half = DNK_SHAPE(1, count, rows, pairs);
    /* The last axis holds one member of each pair and then the other: all pairs at once, or one at a time. */
    const size_t run = interleaved ? 1 : pairs;
    const dnk_shape part = interleaved ? DNK_SHAPE(count, rows, pairs, 1) : half;
    const dnk_edge *x = heads;
    if (interleaved) {
        x = dnk_canvas_reshape(canvas, dnk_canvas_slice(canvas, x, 3, 0, 2 * pairs), DNK_SHAPE(count, rows, pairs, 2));
    }
    const dnk_edge *a = dnk_canvas_reshape(canvas, dnk_canvas_slice(canvas, x, 3, 0, run), half);
    const dnk_edge *b = dnk_canvas_reshape(canvas, dnk_canvas_slice(canvas, x, 3, run, 2 * run), half);
    const dnk_edge *first = dnk_canvas_reshape(canvas, mix(canvas, "Sub", a, cos, b, sin), part);
    const dnk_edge *second = dnk_canvas_reshape(canvas, mix(canvas, "Add", b, cos, a, sin), part);
    const dnk_edge *turned =
        dnk_canvas_reshape(canvas, join(canvas, first, second), DNK_SHAPE(1, count, rows, 2 * pairs));
    return 2 * pairs == size ? turned : join(canvas, turned, dnk_canvas_slice(canvas, heads, 3, 2 * pairs, size));
}

static void emit(dnk_builder *builder, const dnk_node *node) {
    const dnk_rope_attrs *attrs = node->attrs;
    dnk_canvas *canvas = &builder->canvas;
    const dnk_edge *heads = dnk_emit_heads(canvas, dnk_emit_input(builder, node, 0), (size_t)attrs->head_size);
    const dnk_edge *cos = dnk_emit_input(builder, node, 1);
    const dnk_edge *sin = dnk_emit_input(builder, node, 2);
    dnk_emit_result(builder, node, 0,
                    dnk_emit_rows(canvas, dnk_emit_turned(canvas, heads, cos, sin, attrs->interleaved)));
}

const dnk_emitter dnk_emitter_rope = {&dnk_op_rope, .emit = emit};
