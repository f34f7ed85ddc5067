#include "export/windows/canvas.h"

const dnk_edge *dnk_canvas_binary(dnk_canvas *canvas, const char *type, const dnk_edge *a, const dnk_edge *b) {
    return dnk_canvas_compute(canvas, &(dnk_operation){type, .inputs = {a, b}});
}

const dnk_edge *dnk_canvas_cast(dnk_canvas *canvas, const dnk_edge *x, dnk_dtype dtype) {
    if (x->dtype == dtype) return x;
    const dnk_operation cast = {"Cast", .inputs = {x},
                                .attributes = {DNK_INT_ATTRIBUTE("to", dnk_onnx_type_of(dtype))}};
    return dnk_canvas_raw(canvas, &cast, dtype);
}

const dnk_edge *dnk_canvas_reshape(dnk_canvas *canvas, const dnk_edge *x, dnk_shape shape) {
    if (x->shape.rank == shape.rank && memcmp(x->shape.dims, shape.dims, shape.rank * sizeof *shape.dims) == 0) {
        return x;
    }
    const dnk_edge *dims = dnk_canvas_integers(canvas, shape.dims, shape.rank);
    return dnk_canvas_move(canvas, &(dnk_operation){"Reshape", .inputs = {x, dims}, .shape = shape});
}

const dnk_edge *dnk_canvas_slice(dnk_canvas *canvas, const dnk_edge *x, size_t axis, size_t start, size_t end) {
    if (end - start == x->shape.dims[axis]) return x;
    dnk_operation slice = {"Slice", .inputs = {x}, .shape = x->shape};
    slice.inputs[1] = dnk_canvas_integers(canvas, &start, 1);
    slice.inputs[2] = dnk_canvas_integers(canvas, &end, 1);
    slice.inputs[3] = dnk_canvas_integers(canvas, &axis, 1);
    slice.shape.dims[axis] = end - start;
    return dnk_canvas_move(canvas, &slice);
}

const dnk_edge *dnk_canvas_swap_axes(dnk_canvas *canvas, const dnk_edge *x, size_t first, size_t second) {
    int64_t *order = dnk_arena_alloc(&canvas->arena, x->shape.rank, sizeof *order);
    if (!order) return dnk_canvas_fail_memory(canvas);
    dnk_operation transpose = {"Transpose", .inputs = {x}, .shape = x->shape};
    transpose.attributes[0] =
        (dnk_onnx_attribute){"perm", .type = DNK_ONNX_INTS, .items = order, .count = x->shape.rank};
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        const size_t source = axis == first ? second : axis == second ? first : axis;
        order[axis] = (int64_t)source;
        transpose.shape.dims[axis] = x->shape.dims[source];
    }
    return dnk_canvas_move(canvas, &transpose);
}

dnk_operation dnk_canvas_join(const dnk_edge *a, const dnk_edge *b, size_t axis) {
    dnk_operation concat = {"Concat", .inputs = {a, b}, .attributes = {DNK_INT_ATTRIBUTE("axis", axis)},
                            .shape = a->shape};
    concat.shape.dims[axis] += b->shape.dims[axis];
    return concat;
}
