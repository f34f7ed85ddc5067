#include "export/plain/cell.h"

#include <stdarg.h>
#include <stdio.h>

#include "formats/onnx_writer.h"
#include "graph/graph.h"
#include "ops/element.h"

void dnk_netlist_fail(dnk_netlist *net, dnk_status status, const char *format, ...) {
    char text[sizeof net->error.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    net->status = dnk_fail(&net->error, status, "%s", text);
    longjmp(net->escape, 1);
}

void *dnk_netlist_alloc(dnk_netlist *net, size_t count, size_t item_size) {
    void *items = dnk_arena_alloc(&net->arena, count, item_size);
    if (!items) dnk_netlist_fail(net, DNK_OUT_OF_MEMORY, "out of memory");
    return items;
}

static void *copy_of(dnk_netlist *net, const void *items, size_t count, size_t item_size) {
    return memcpy(dnk_netlist_alloc(net, count, item_size), items, count * item_size);
}

size_t dnk_extent_span(dnk_extent shape, size_t first, size_t end) {
    size_t count = 1;
    for (size_t axis = first; axis < end; axis++) {
        if (!dnk_size_mul(count, shape.dims[axis], &count)) return SIZE_MAX;
    }
    return count;
}

/* ---- Nodes ---- */

dnk_cell *dnk_cell_new(dnk_netlist *net, dnk_dtype dtype, dnk_extent shape) {
    if (dnk_extent_span(shape, 0, shape.rank) > INT32_MAX) {
        dnk_netlist_fail(net, DNK_UNSUPPORTED, "it needs a tensor over the limit of %d elements", INT32_MAX);
    }
    if (net->count++ >= DNK_MAX_CELLS) {
        dnk_netlist_fail(net, DNK_LIMIT_EXCEEDED, "the static graph is over the limit of %d tensors", DNK_MAX_CELLS);
    }
    dnk_cell *cell = dnk_netlist_alloc(net, 1, sizeof *cell);
    *cell =
        (dnk_cell){net, dtype, shape, dnk_dtype_range(dtype), .node = net->node, .op = net->op, .previous = net->last};
    *(net->last ? &net->last->next : &net->first) = cell;
    net->last = cell;
    return cell;
}

dnk_cell *dnk_cell_node(const char *op_type, dnk_dtype dtype, dnk_extent shape, dnk_cell *const *inputs, size_t count) {
    dnk_cell *node = dnk_cell_new(inputs[0]->net, dtype, shape);
    node->op_type = op_type;
    node->inputs = copy_of(node->net, inputs, count, sizeof *inputs);
    node->input_count = count;
    return node;
}

dnk_cell *dnk_cell_set(dnk_cell *node, dnk_onnx_attribute attribute) {
    dnk_onnx_attribute *all = dnk_netlist_alloc(node->net, node->attribute_count + 1, sizeof *all);
    for (size_t i = 0; i < node->attribute_count; i++) all[i] = node->attributes[i];
    all[node->attribute_count++] = attribute;
    node->attributes = all;
    return node;
}

dnk_cell *dnk_cell_set_int(dnk_cell *node, const char *name, int64_t value) {
    return dnk_cell_set(node, (dnk_onnx_attribute){.name = name, .type = DNK_ONNX_INT, .integer = value});
}

bool dnk_cell_is(const dnk_cell *x, const char *op_type) {
    return x->op_type && strcmp(x->op_type, op_type) == 0;
}

/* ---- Constants ---- */

dnk_cell *dnk_cell_constant(dnk_netlist *net, dnk_dtype dtype, dnk_extent shape, const void *data) {
    dnk_cell *cell = dnk_cell_new(net, dtype, shape);
    cell->data = data;
    if (dnk_cell_count(cell) == 0) cell->range = (dnk_range){0, 0};
    const size_t count = dnk_dtype_size(dtype) < sizeof(int32_t) && dnk_cell_count(cell) > DNK_MAX_ELEMENTS
                             ? 0 /* The type's own range will do, and quantized weights need not be read. */
                             : dnk_cell_count(cell);
    for (size_t i = 0; i < count && !dnk_dtype_is_float(dtype); i++) {
        const int64_t value = dnk_integer_load(dtype, data, i);
        if (i == 0 || value < cell->range.low) cell->range.low = value;
        if (i == 0 || value > cell->range.high) cell->range.high = value;
    }
    return cell;
}

static dnk_tensor blank(dnk_netlist *net, dnk_dtype dtype, size_t count) {
    return (dnk_tensor){dtype, 1, {count}, .data = dnk_netlist_alloc(net, count, dnk_dtype_size(dtype))};
}

dnk_cell *dnk_cell_int(dnk_netlist *net, int64_t value) {
    const dnk_tensor number = blank(net, dnk_range_is_narrow((dnk_range){value, value}) ? DNK_I32 : DNK_I64, 1);
    dnk_store_int(&number, 0, value);
    return dnk_cell_constant(net, number.dtype, (dnk_extent){0}, number.data);
}

dnk_cell *dnk_cell_list(dnk_netlist *net, const int64_t *items, size_t count) {
    return dnk_cell_constant(net, DNK_I64, (dnk_extent){1, {count}}, copy_of(net, items, count, sizeof *items));
}

dnk_cell *dnk_cell_like(const dnk_cell *x, double value) {
    if (x->dtype == DNK_I32 || x->dtype == DNK_I64) return dnk_cell_int(x->net, (int64_t)value);
    const dnk_tensor number = blank(x->net, x->dtype, 1);
    dnk_store_real(&number, 0, value);
    return dnk_cell_constant(x->net, x->dtype, (dnk_extent){0}, number.data);
}

dnk_cell *dnk_cell_iota(dnk_netlist *net, size_t count, size_t trailing) {
    if (count > DNK_MAX_MADE) {
        dnk_netlist_fail(net, DNK_UNSUPPORTED, "it needs a table of %zu indices, over the limit of %d", count,
                         DNK_MAX_MADE);
    }
    int32_t *items = dnk_netlist_alloc(net, count, sizeof *items);
    for (size_t i = 0; i < count; i++) items[i] = (int32_t)i;
    dnk_extent shape = {1, {count}};
    while (shape.rank <= trailing) shape.dims[shape.rank++] = 1;
    return dnk_cell_constant(net, DNK_I32, shape, items);
}

/* ---- Views ---- */

static bool has_shape(const dnk_cell *x, dnk_extent shape) {
    return x->shape.rank == shape.rank && memcmp(x->shape.dims, shape.dims, shape.rank * sizeof *shape.dims) == 0;
}

dnk_cell *dnk_cell_view(dnk_cell *x, dnk_extent shape) {
    if (has_shape(x, shape)) return x;
    dnk_cell *source = dnk_cell_is(x, "Reshape") ? x->inputs[0] : x;
    dnk_cell *view = source;
    if (source->data) {
        view = dnk_cell_new(x->net, x->dtype, shape);
        view->data = source->data;
    } else if (!has_shape(source, shape)) {
        int64_t sizes[DNK_MAX_RANK] = {0};
        for (size_t axis = 0; axis < shape.rank; axis++) sizes[axis] = (int64_t)shape.dims[axis];
        view = DNK_NODE("Reshape", x->dtype, shape, source, dnk_cell_list(x->net, sizes, shape.rank));
    }
    view->range = x->range;
    return view;
}

dnk_cell *dnk_cell_flat(dnk_cell *x) {
    return dnk_cell_view(x, (dnk_extent){1, {dnk_cell_count(x)}});
}

dnk_cell *dnk_cell_raise(dnk_cell *x, size_t rank) {
    dnk_extent shape = {0};
    while (shape.rank + x->shape.rank < rank) shape.dims[shape.rank++] = 1;
    for (size_t axis = 0; axis < x->shape.rank; axis++) shape.dims[shape.rank++] = x->shape.dims[axis];
    return dnk_cell_view(x, shape);
}

/* ---- Casts ---- */

static dnk_cell *cast_constant(const dnk_cell *x, dnk_dtype dtype) {
    const size_t count = dnk_cell_count(x);
    const dnk_tensor from = {x->dtype, 1, {count}, .data = (void *)x->data};
    const dnk_tensor to = blank(x->net, dtype, count);
    for (size_t i = 0; i < count; i++) {
        if (dnk_dtype_is_float(x->dtype) || dnk_dtype_is_float(dtype)) {
            dnk_store_real(&to, i, dnk_load_real(&from, i));
        } else {
            dnk_store_int(&to, i, dnk_load_int(&from, i));
        }
    }
    return dnk_cell_constant(x->net, dtype, x->shape, to.data);
}

/* Whether x is `dtype` made wider, so that casting it back is no work. */
static bool is_widened(const dnk_cell *x, dnk_dtype dtype) {
    return dnk_cell_is(x, "Cast") && x->inputs[0]->dtype == dtype &&
           ((dtype == DNK_I32 && x->dtype == DNK_I64) || (dtype == DNK_F16 && x->dtype == DNK_F32));
}

/* The low bits of a sum or a product depend only on those of its operands. */
static bool is_widened_arithmetic(const dnk_cell *x) {
    if (x->dtype != DNK_I64 || !(dnk_cell_is(x, "Add") || dnk_cell_is(x, "Sub") || dnk_cell_is(x, "Mul"))) return false;
    return (x->inputs[0]->data || is_widened(x->inputs[0], DNK_I32)) &&
           (x->inputs[1]->data || is_widened(x->inputs[1], DNK_I32));
}

static dnk_cell *convert(dnk_cell *x, dnk_dtype dtype) {
    /* A large weight stays as small as it is stored. ONNX Runtime folds its Cast before the NPU sees it. */
    if (x->data && (dnk_cell_count(x) <= DNK_MAX_ALIGNED || dnk_dtype_size(dtype) < dnk_dtype_size(x->dtype))) {
        return cast_constant(x, dtype);
    }
    if (is_widened(x, dtype)) return x->inputs[0];
    if (dtype == DNK_I32 && is_widened_arithmetic(x)) {
        return DNK_NODE(x->op_type, dtype, x->shape, convert(x->inputs[0], dtype), convert(x->inputs[1], dtype));
    }
    dnk_cell *from = x->shape.rank > DNK_CELL_RANK ? dnk_cell_flat(x) : x;
    return dnk_cell_set_int(DNK_NODE("Cast", dtype, from->shape, from), "to", dnk_onnx_type_of(dtype));
}

dnk_cell *dnk_cell_cast(dnk_cell *x, dnk_dtype dtype) {
    if (x->dtype == dtype) return x;
    dnk_cell *y = dnk_cell_view(convert(x, dtype), x->shape);
    if (!dnk_dtype_is_float(x->dtype) && x->range.low >= y->range.low && x->range.high <= y->range.high) {
        y->range = x->range;
    }
    return y;
}

dnk_cell *dnk_cell_within(dnk_cell *x, dnk_range range) {
    if (x->dtype != DNK_I32 && x->dtype != DNK_I64) return x;
    if (range.low > x->range.low && range.low <= x->range.high) x->range.low = range.low;
    if (range.high < x->range.high && range.high >= x->range.low) x->range.high = range.high;
    return dnk_range_is_narrow(x->range) ? dnk_cell_cast(x, DNK_I32) : x;
}
