#include "export/windows/canvas.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"

enum { OPSET = 23 }; /* The first with RMSNormalization. */

/* ---- Memory and names ---- */

const dnk_edge *dnk_canvas_fail(dnk_canvas *canvas, dnk_status status, const char *format, ...) {
    if (canvas->status == DNK_OK) {
        canvas->status = status;
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(canvas->error.message, sizeof canvas->error.message, format, arguments);
        va_end(arguments);
    }
    canvas->nothing = (dnk_edge){.name = "", .codes = "", .shape = DNK_SHAPE(1, 1, 1, 1)};
    return &canvas->nothing;
}

const dnk_edge *dnk_canvas_fail_memory(dnk_canvas *canvas) {
    return dnk_canvas_fail(canvas, DNK_OUT_OF_MEMORY, "out of memory");
}

const char *dnk_canvas_text(dnk_canvas *canvas, const char *format, ...) {
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *copy = dnk_arena_string(&canvas->arena, dnk_str_of(text));
    return copy ? copy : dnk_canvas_fail_memory(canvas)->name;
}

void dnk_canvas_scope(dnk_canvas *canvas, size_t number, const char *name) {
    snprintf(canvas->scope, sizeof canvas->scope, "%s%zu/", name, number);
    canvas->computed = 0;
}

static const char *fresh_name(dnk_canvas *canvas, const char *kind) {
    return dnk_canvas_text(canvas, "%s%s_%zu", canvas->scope, kind, canvas->others++);
}

static const dnk_edge *keep(dnk_canvas *canvas, dnk_edge edge) {
    const dnk_edge *copy = dnk_arena_copy(&canvas->arena, &edge, 1, sizeof edge);
    return copy ? copy : dnk_canvas_fail_memory(canvas);
}

static const dnk_edge *share(dnk_canvas *canvas, dnk_edge edge) {
    const dnk_edge *copy = keep(canvas, edge);
    return dnk_map_put(&canvas->shared, dnk_str_of(copy->name), (void *)copy) ? copy : dnk_canvas_fail_memory(canvas);
}

/* ---- Constants ---- */

static size_t count_of(dnk_shape shape) {
    size_t count = 1;
    for (size_t axis = 0; axis < shape.rank; axis++) count *= shape.dims[axis];
    return count;
}

static dnk_onnx_tensor tensor_of(const char *name, dnk_dtype dtype, dnk_shape shape, const void *data) {
    dnk_onnx_tensor tensor = {.name = name, .type = dnk_onnx_type_of(dtype), .rank = shape.rank};
    memcpy(tensor.dims, shape.dims, sizeof tensor.dims);
    tensor.raw = (dnk_bytes){data, count_of(shape) * dnk_dtype_size(dtype)};
    return tensor;
}

static const dnk_edge *named_constant(dnk_canvas *canvas, const char *name, dnk_dtype dtype, dnk_shape shape,
                                      const void *data) {
    const dnk_edge *known = dnk_map_get(&canvas->shared, dnk_str_of(name));
    if (known) return known;
    const dnk_onnx_tensor tensor = tensor_of(name, dtype, shape, data);
    dnk_onnx_write_initializer(&canvas->writer, &tensor);
    return share(canvas, (dnk_edge){.name = name, .dtype = dtype, .shape = shape});
}

const dnk_edge *dnk_canvas_constant(dnk_canvas *canvas, dnk_dtype dtype, dnk_shape shape, const void *data) {
    return named_constant(canvas, fresh_name(canvas, "constant"), dtype, shape, data);
}

const dnk_edge *dnk_canvas_external(dnk_canvas *canvas, const char *name, dnk_dtype dtype, dnk_shape shape,
                                    const char *file, uint64_t offset) {
    const dnk_edge *known = dnk_map_get(&canvas->shared, dnk_str_of(name));
    if (known) return known;
    const dnk_onnx_tensor tensor = tensor_of(name, dtype, shape, NULL);
    dnk_onnx_write_external(&canvas->writer, &tensor, file, offset, tensor.raw.size);
    return share(canvas, (dnk_edge){.name = dnk_canvas_text(canvas, "%s", name), .dtype = dtype, .shape = shape});
}

const dnk_edge *dnk_canvas_integers(dnk_canvas *canvas, const size_t *values, size_t count) {
    int64_t wide[DNK_MAX_RANK];
    const char *name = "i";
    for (size_t i = 0; i < count; i++) {
        wide[i] = (int64_t)values[i];
        name = dnk_canvas_text(canvas, "%s_%zu", name, values[i]);
    }
    return named_constant(canvas, name, DNK_I64, DNK_SHAPE(count), wide);
}

/* ---- Nodes ---- */

static void add_node(dnk_canvas *canvas, const dnk_operation *operation, const char *const *inputs, size_t input_count,
                     const char *output) {
    dnk_arena *arena = &canvas->arena;
    dnk_onnx_node node = {.name = output, .op_type = operation->type, .domain = operation->domain};
    while (node.attribute_count < DNK_CANVAS_MAX_ATTRIBUTES && operation->attributes[node.attribute_count].name) {
        node.attribute_count++;
    }
    node.attributes = dnk_arena_copy(arena, operation->attributes, node.attribute_count, sizeof *node.attributes);
    node.inputs = (dnk_onnx_names){dnk_arena_copy(arena, inputs, input_count, sizeof *inputs), input_count};
    node.outputs = (dnk_onnx_names){dnk_arena_copy(arena, &output, 1, sizeof output), 1};
    if (node.attributes && node.inputs.items && node.outputs.items &&
        DNK_RESERVE(canvas->nodes, canvas->node_capacity, canvas->node_count + 1)) {
        canvas->nodes[canvas->node_count++] = node;
    } else {
        dnk_canvas_fail_memory(canvas);
    }
}

static dnk_edge add_operation(dnk_canvas *canvas, const dnk_operation *operation, const char *name, dnk_dtype dtype) {
    const char *inputs[DNK_CANVAS_MAX_INPUTS];
    size_t count = 0;
    for (; count < DNK_CANVAS_MAX_INPUTS && operation->inputs[count]; count++) {
        inputs[count] = operation->inputs[count]->name;
    }
    add_node(canvas, operation, inputs, count, name);
    const bool as_input = operation->shape.rank == 0 && count > 0;
    return (dnk_edge){.name = name, .dtype = dtype, .shape = as_input ? operation->inputs[0]->shape : operation->shape};
}

/* QuantizeLinear or DequantizeLinear. Grids that are equal share their constants. */
static const char *convert(dnk_canvas *canvas, const char *type, const char *input, dnk_grid grid) {
    uint32_t bits = 0;
    memcpy(&bits, &grid.scale, sizeof bits);
    const char *scale = dnk_canvas_text(canvas, "scale_%08x", (unsigned)bits);
    const char *zero = dnk_canvas_text(canvas, "zero_%s_%d", dnk_dtype_name(grid.dtype), (int)grid.zero);
    named_constant(canvas, scale, DNK_F32, (dnk_shape){0}, &grid.scale);
    named_constant(canvas, zero, grid.dtype, (dnk_shape){0}, &grid.zero); /* Its low bytes. */
    const char *output = fresh_name(canvas, type[0] == 'Q' ? "q" : "dq");
    add_node(canvas, &(dnk_operation){.type = type}, (const char *[]){input, scale, zero}, 3, output);
    return output;
}

static const dnk_edge *dequantize(dnk_canvas *canvas, const char *codes, dnk_shape shape, dnk_grid grid,
                                  dnk_interval *span) {
    return keep(canvas,
                (dnk_edge){convert(canvas, "DequantizeLinear", codes, grid), DNK_F32, shape, grid, codes, span});
}

static bool applies(const dnk_canvas *canvas, dnk_grid grid) {
    return canvas->mode == DNK_CANVAS_QUANTIZED && grid.scale != 0;
}

const dnk_edge *dnk_canvas_regrid(dnk_canvas *canvas, const dnk_edge *x, dnk_grid grid) {
    if (!applies(canvas, grid)) return keep(canvas, *x);
    return dequantize(canvas, convert(canvas, "QuantizeLinear", x->name, grid), x->shape, grid, x->span);
}

const dnk_edge *dnk_canvas_raw(dnk_canvas *canvas, const dnk_operation *operation, dnk_dtype dtype) {
    return keep(canvas, add_operation(canvas, operation, fresh_name(canvas, operation->type), dtype));
}

const dnk_edge *dnk_canvas_compute_on(dnk_canvas *canvas, const dnk_operation *operation, dnk_grid grid) {
    return dnk_canvas_regrid(canvas, dnk_canvas_raw(canvas, operation, DNK_F32), grid);
}

const dnk_edge *dnk_canvas_move(dnk_canvas *canvas, const dnk_operation *operation) {
    const dnk_edge *x = operation->inputs[0];
    dnk_edge result = add_operation(canvas, operation, fresh_name(canvas, operation->type), x->dtype);
    result.span = x->span;
    return dnk_canvas_regrid(canvas, &result, x->grid);
}

static void measure(dnk_canvas *canvas, const dnk_edge *x) {
    static const char *const reductions[] = {"ReduceMin", "ReduceMax"};
    const dnk_edge *flat = dnk_canvas_reshape(canvas, x, DNK_SHAPE(count_of(x->shape)));
    for (size_t i = 0; i < DNK_COUNT_OF(reductions); i++) {
        const dnk_edge *end = dnk_canvas_raw(canvas, &(dnk_operation){reductions[i], .inputs = {flat}}, DNK_F32);
        if (DNK_RESERVE(canvas->ends, canvas->end_capacity, canvas->end_count + 1)) {
            canvas->ends[canvas->end_count++] = end->name;
        } else {
            dnk_canvas_fail_memory(canvas);
        }
    }
}

const dnk_edge *dnk_canvas_compute(dnk_canvas *canvas, const dnk_operation *operation) {
    const char *name = dnk_canvas_text(canvas, "%s%s.%zu", canvas->scope, operation->type, canvas->computed++);
    dnk_edge result = add_operation(canvas, operation, name, DNK_F32);
    if (canvas->mode == DNK_CANVAS_QUANTIZED) {
        result.span = dnk_ranges_find(canvas->ranges, name);
        if (!result.span) return dnk_canvas_fail(canvas, DNK_UNSUPPORTED, "'%s' was not calibrated", name);
        return dnk_canvas_regrid(canvas, &result, dnk_grid_u16(*result.span));
    }
    if (canvas->mode == DNK_CANVAS_MEASURING) {
        result.span = dnk_ranges_add(canvas->ranges, name);
        if (!result.span) return dnk_canvas_fail_memory(canvas);
        measure(canvas, &result);
    }
    return keep(canvas, result);
}

const dnk_edge *dnk_canvas_reals(dnk_canvas *canvas, const void *values, size_t count) {
    const dnk_shape shape = DNK_SHAPE(count);
    if (canvas->mode != DNK_CANVAS_QUANTIZED) return dnk_canvas_constant(canvas, DNK_F32, shape, values);
    float *reals = dnk_arena_copy(&canvas->arena, values, count, sizeof *reals);
    uint16_t *codes = dnk_arena_alloc(&canvas->arena, count, sizeof *codes);
    if (!reals || !codes) return dnk_canvas_fail_memory(canvas);
    dnk_interval span = {0};
    dnk_interval_include(&span, reals, count);
    const dnk_grid grid = dnk_grid_symmetric(span, DNK_U16); /* The NPU takes no other for a LayerNorm's gain. */
    for (size_t i = 0; i < count; i++) {
        codes[i] = (uint16_t)fminf(fmaxf(rintf(reals[i] / grid.scale) + (float)grid.zero, 0), UINT16_MAX);
    }
    return dequantize(canvas, dnk_canvas_constant(canvas, DNK_U16, shape, codes)->name, shape, grid, NULL);
}

/* ---- Ports ---- */

const dnk_edge *dnk_canvas_input(dnk_canvas *canvas, const char *name, dnk_dtype dtype, dnk_shape shape,
                                 dnk_grid grid) {
    name = dnk_canvas_text(canvas, "%s", name);
    const dnk_onnx_tensor tensor = tensor_of(name, applies(canvas, grid) ? grid.dtype : dtype, shape, NULL);
    dnk_onnx_write_input(&canvas->writer, &tensor);
    if (applies(canvas, grid)) return dequantize(canvas, name, shape, grid, NULL);
    return keep(canvas, (dnk_edge){.name = name, .dtype = dtype, .shape = shape});
}

void dnk_canvas_output(dnk_canvas *canvas, const char *name, const dnk_edge *edge) {
    const bool coded = edge->codes && edge->grid.scale != 0;
    name = dnk_canvas_text(canvas, "%s", name);
    const dnk_onnx_tensor tensor = tensor_of(name, coded ? edge->grid.dtype : edge->dtype, edge->shape, NULL);
    dnk_onnx_write_output(&canvas->writer, &tensor);
    if (!dnk_map_put(&canvas->outputs, dnk_str_of(coded ? edge->codes : edge->name), (void *)name)) {
        dnk_canvas_fail_memory(canvas);
    }
}

/* ---- Saving ---- */

static void output_ends(dnk_canvas *canvas) {
    const dnk_edge all = {.name = "ends", .dtype = DNK_F32, .shape = DNK_SHAPE(canvas->end_count)};
    const dnk_operation concat = {"Concat", .attributes = {DNK_INT_ATTRIBUTE("axis", 0)}};
    add_node(canvas, &concat, canvas->ends, canvas->end_count, all.name);
    dnk_canvas_output(canvas, DNK_CANVAS_RANGES, &all);
}

/* Takes the op type from each node that no output needs. */
static void drop_unused(dnk_canvas *canvas) {
    dnk_map needed = {0};
    for (size_t i = canvas->node_count; i-- > 0;) {
        dnk_onnx_node *node = &canvas->nodes[i];
        const dnk_str result = dnk_str_of(node->outputs.items[0]);
        if (!dnk_map_get(&needed, result) && !dnk_map_get(&canvas->outputs, result)) node->op_type = NULL;
        for (size_t j = 0; node->op_type && j < node->inputs.count; j++) {
            if (!dnk_map_put(&needed, dnk_str_of(node->inputs.items[j]), node)) dnk_canvas_fail_memory(canvas);
        }
    }
    dnk_map_free(&needed);
}

static void rename_outputs(const dnk_canvas *canvas, dnk_onnx_names names) {
    for (size_t i = 0; i < names.count; i++) {
        const char *port = dnk_map_get(&canvas->outputs, dnk_str_of(names.items[i]));
        if (port) names.items[i] = port;
    }
}

dnk_status dnk_canvas_save(dnk_canvas *canvas, const char *graph_name, const char *path, dnk_error *err) {
    if (canvas->end_count) output_ends(canvas);
    drop_unused(canvas);
    if (canvas->status != DNK_OK) return dnk_fail(err, canvas->status, "%s", canvas->error.message);
    for (size_t i = 0; i < canvas->node_count; i++) {
        const dnk_onnx_node *node = &canvas->nodes[i];
        if (!node->op_type) continue;
        rename_outputs(canvas, node->inputs);
        rename_outputs(canvas, node->outputs);
        dnk_onnx_write_node(&canvas->writer, node);
    }
    return dnk_onnx_writer_save(&canvas->writer, graph_name, OPSET, path, err);
}

void dnk_canvas_free(dnk_canvas *canvas) {
    dnk_onnx_writer_free(&canvas->writer);
    free(canvas->nodes);
    free(canvas->ends);
    dnk_map_free(&canvas->shared);
    dnk_map_free(&canvas->outputs);
    dnk_arena_free(&canvas->arena);
    *canvas = (dnk_canvas){0};
}
