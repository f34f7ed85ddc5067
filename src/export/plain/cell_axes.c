/* Operations that move or combine elements along axes. */
#include "export/plain/cell.h"

static dnk_extent resized(dnk_extent shape, size_t axis, size_t size) {
    shape.dims[axis] = size;
    return shape;
}

static dnk_cell *one_number(dnk_netlist *net, int64_t value) {
    return dnk_cell_list(net, &value, 1);
}

/* For a node that only moves elements of x. */
static dnk_cell *moved(dnk_cell *node, const dnk_cell *x, dnk_extent shape) {
    node->range = x->range;
    return dnk_cell_view(node, shape);
}

dnk_cell *dnk_cell_around(dnk_cell *x, size_t *axis) {
    const dnk_extent shape = x->shape;
    if (shape.rank <= DNK_CELL_RANK) return x;
    const dnk_extent three = {
        3, {dnk_extent_span(shape, 0, *axis), shape.dims[*axis], dnk_extent_span(shape, *axis + 1, shape.rank)}};
    *axis = 1;
    return dnk_cell_view(x, three);
}

/* ---- Moving ---- */

dnk_cell *dnk_cell_slice(dnk_cell *x, size_t axis, size_t first, size_t count, int64_t step) {
    const dnk_extent shape = resized(x->shape, axis, count);
    const int64_t size = (int64_t)x->shape.dims[axis];
    if (count == 1) step = 1;
    if (step == 1 && (int64_t)count == size) return x;
    int64_t end = (int64_t)first + ((int64_t)count - 1) * step + (step > 0 ? 1 : -1);
    if (end < 0) end -= size;
    dnk_netlist *net = x->net;
    dnk_cell *from = dnk_cell_around(x, &axis);
    return moved(DNK_NODE("Slice", x->dtype, resized(from->shape, axis, count), from, one_number(net, (int64_t)first),
                          one_number(net, end), one_number(net, (int64_t)axis), one_number(net, step)),
                 x, shape);
}

dnk_cell *dnk_cell_concat(dnk_cell *const *parts, size_t count, size_t axis) {
    if (count == 1) return parts[0];
    dnk_dtype dtype = parts[0]->dtype;
    dnk_range range = parts[0]->range;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (parts[i]->dtype == DNK_I64) dtype = DNK_I64;
        if (parts[i]->range.low < range.low) range.low = parts[i]->range.low;
        if (parts[i]->range.high > range.high) range.high = parts[i]->range.high;
        total += parts[i]->shape.dims[axis];
    }
    dnk_cell **inputs = dnk_netlist_alloc(parts[0]->net, count, sizeof *inputs);
    size_t along = axis;
    for (size_t i = 0; i < count; i++) {
        along = axis;
        inputs[i] = dnk_cell_around(dnk_cell_cast(parts[i], dtype), &along);
    }
    dnk_cell *node = dnk_cell_node("Concat", dtype, resized(inputs[0]->shape, along, total), inputs, count);
    node->range = range;
    return dnk_cell_view(dnk_cell_set_int(node, "axis", (int64_t)along), resized(parts[0]->shape, axis, total));
}

dnk_cell *dnk_cell_gather(dnk_cell *x, size_t axis, dnk_cell *indices) {
    const size_t count = dnk_cell_count(indices);
    const dnk_extent shape = resized(x->shape, axis, count);
    if (x->shape.dims[axis] == 1) return dnk_cell_expand(x, shape);
    indices = dnk_cell_flat(dnk_cell_cast(dnk_cell_clamp(indices, 0, (double)x->shape.dims[axis] - 1), DNK_I32));
    dnk_cell *from = dnk_cell_around(x, &axis);
    dnk_cell *node = DNK_NODE("Gather", x->dtype, resized(from->shape, axis, count), from, indices);
    return moved(dnk_cell_set_int(node, "axis", (int64_t)axis), x, shape);
}

dnk_cell *dnk_cell_resize(dnk_cell *x, size_t axis, size_t size, double fill) {
    if (size <= x->shape.dims[axis]) return dnk_cell_slice(x, axis, 0, size, 1);
    dnk_cell *rest = dnk_cell_expand(dnk_cell_like(x, fill), resized(x->shape, axis, size - x->shape.dims[axis]));
    return dnk_cell_concat((dnk_cell *[]){x, rest}, 2, axis);
}

static dnk_cell *expand_node(dnk_cell *x, dnk_extent shape) {
    int64_t sizes[DNK_MAX_RANK] = {0};
    for (size_t axis = 0; axis < shape.rank; axis++) sizes[axis] = (int64_t)shape.dims[axis];
    return moved(DNK_NODE("Expand", x->dtype, shape, x, dnk_cell_list(x->net, sizes, shape.rank)), x, shape);
}

dnk_cell *dnk_cell_expand(dnk_cell *x, dnk_extent shape) {
    x = dnk_cell_raise(x, shape.rank);
    if (dnk_cell_count(x) == dnk_extent_span(shape, 0, shape.rank)) return x;
    if (shape.rank <= DNK_CELL_RANK) return expand_node(x, shape);
    for (size_t axis = 0; axis < shape.rank; axis++) {
        if (x->shape.dims[axis] == shape.dims[axis]) continue;
        size_t along = axis;
        dnk_cell *from = dnk_cell_around(x, &along);
        x = dnk_cell_view(expand_node(from, resized(from->shape, along, shape.dims[axis])),
                          resized(x->shape, axis, shape.dims[axis]));
    }
    return x;
}

/* ---- Transposing ---- */

static dnk_extent permuted(dnk_extent from, const size_t *perm) {
    dnk_extent shape = {.rank = from.rank};
    for (size_t axis = 0; axis < from.rank; axis++) shape.dims[axis] = from.dims[perm[axis]];
    return shape;
}

static dnk_cell *transpose_node(dnk_cell *x, const size_t *perm) {
    const dnk_extent shape = permuted(x->shape, perm);
    int64_t *items = dnk_netlist_alloc(x->net, shape.rank, sizeof *items);
    for (size_t axis = 0; axis < shape.rank; axis++) items[axis] = (int64_t)perm[axis];
    const dnk_onnx_attribute order = {.name = "perm", .type = DNK_ONNX_INTS, .items = items, .count = shape.rank};
    return moved(dnk_cell_set(DNK_NODE("Transpose", x->dtype, shape, x), order), x, shape);
}

/* Brings runs of axes to their places in turn, each past those that it overtakes, as [done, passed, run, rest]. */
static dnk_cell *transpose_in_steps(dnk_cell *x, const size_t *perm) {
    dnk_extent left = x->shape; /* An axis that is in its place counts as 1. */
    size_t done = 1;
    for (size_t axis = 0; axis < left.rank; axis++) {
        const size_t first = perm[axis];
        while (axis + 1 < left.rank && perm[axis + 1] == perm[axis] + 1) axis++;
        const size_t end = perm[axis] + 1;
        const dnk_extent four = {4,
                                 {done, dnk_extent_span(left, 0, first), dnk_extent_span(left, first, end),
                                  dnk_extent_span(left, end, left.rank)}};
        if (four.dims[1] > 1 && four.dims[2] > 1) x = transpose_node(dnk_cell_view(x, four), (size_t[]){0, 2, 1, 3});
        done *= four.dims[2];
        for (size_t i = first; i < end; i++) left.dims[i] = 1;
    }
    return x;
}

static bool keeps_order(dnk_extent shape, const size_t *perm) {
    size_t last = 0;
    for (size_t axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[perm[axis]] == 1) continue;
        if (perm[axis] < last) return false;
        last = perm[axis];
    }
    return true;
}

static bool moves_single(dnk_extent shape, const size_t *perm) {
    for (size_t axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == 1 && perm[axis] != axis) return true;
    }
    return false;
}

/* Without the axes of size 1. */
static dnk_cell *transpose_squeezed(dnk_cell *x, const size_t *perm) {
    dnk_extent kept = {0};
    size_t places[DNK_MAX_RANK] = {0};
    size_t order[DNK_MAX_RANK] = {0};
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        places[axis] = kept.rank;
        if (x->shape.dims[axis] > 1) kept.dims[kept.rank++] = x->shape.dims[axis];
    }
    for (size_t axis = 0, count = 0; axis < x->shape.rank; axis++) {
        if (x->shape.dims[perm[axis]] > 1) order[count++] = places[perm[axis]];
    }
    return dnk_cell_transpose(dnk_cell_view(x, kept), order);
}

dnk_cell *dnk_cell_transpose(dnk_cell *x, const size_t *perm) {
    const dnk_extent shape = permuted(x->shape, perm);
    if (keeps_order(x->shape, perm)) return dnk_cell_view(x, shape);
    /* Before a Reshape, the HTP skips the Transpose of [n, 1, n] to [1, n, n]. */
    if (moves_single(x->shape, perm)) return dnk_cell_view(transpose_squeezed(x, perm), shape);
    /* The HTP transposes no I64, nor I32 of five axes, into which ONNX Runtime may merge the steps again. */
    if (x->dtype == DNK_I64 || (x->dtype == DNK_I32 && shape.rank > DNK_CELL_RANK && !x->data)) {
        dnk_cell *places = dnk_cell_view(dnk_cell_iota(x->net, dnk_cell_count(x), 0), x->shape);
        return dnk_cell_view(dnk_cell_gather(dnk_cell_flat(x), 0, dnk_cell_transpose(places, perm)), shape);
    }
    return shape.rank <= DNK_CELL_RANK ? transpose_node(x, perm) : dnk_cell_view(transpose_in_steps(x, perm), shape);
}

/* ---- Combining ---- */

/* Halves the axis until one element is left. */
static dnk_cell *reduce_in_pairs(const char *how, dnk_cell *x, size_t axis) {
    for (size_t size = x->shape.dims[axis]; size > 1; size = x->shape.dims[axis]) {
        const size_t half = size / 2;
        dnk_cell *front = dnk_cell_slice(x, axis, 0, half, 1);
        dnk_cell *pairs = dnk_cell_binary(how, front, dnk_cell_slice(x, axis, half, half, 1));
        x = size % 2 ? dnk_cell_concat((dnk_cell *[]){pairs, dnk_cell_slice(x, axis, size - 1, 1, 1)}, 2, axis) : pairs;
    }
    return x;
}

/* The HTP has no ReduceProd, and its ReduceSum rounds integers as floats. */
static const char *reduction_of(const char *how, dnk_dtype dtype) {
    if (strcmp(how, "Max") == 0) return "ReduceMax";
    if (strcmp(how, "Min") == 0) return "ReduceMin";
    if (strcmp(how, "Mean") == 0) return "ReduceMean";
    return strcmp(how, "Add") == 0 && dtype == DNK_F32 ? "ReduceSum" : NULL;
}

dnk_cell *dnk_cell_reduce(const char *how, dnk_cell *x, size_t axis) {
    if (x->dtype == DNK_BOOL) return dnk_cell_is_set(dnk_cell_reduce(how, dnk_cell_cast(x, DNK_I32), axis));
    const char *op_type = reduction_of(how, x->dtype);
    if (!op_type || x->shape.dims[axis] == 1) return reduce_in_pairs(how, x, axis);
    const dnk_extent shape = resized(x->shape, axis, 1);
    dnk_cell *from = dnk_cell_around(x, &axis);
    return moved(DNK_NODE(op_type, x->dtype, resized(from->shape, axis, 1), from, one_number(x->net, (int64_t)axis)), x,
                 shape);
}

dnk_cell *dnk_cell_running_sum(dnk_cell *x, size_t axis) {
    const dnk_extent shape = x->shape;
    const size_t size = shape.dims[axis];
    if (x->dtype == DNK_F32 && size > 1) {
        dnk_cell *from = dnk_cell_around(x, &axis);
        return dnk_cell_view(DNK_NODE("CumSum", DNK_F32, from->shape, from, dnk_cell_int(x->net, (int64_t)axis)),
                             shape);
    }
    for (size_t reach = 1; reach < size; reach *= 2) {
        dnk_cell *zeros = dnk_cell_expand(dnk_cell_like(x, 0), resized(shape, axis, reach));
        dnk_cell *earlier =
            dnk_cell_concat((dnk_cell *[]){zeros, dnk_cell_slice(x, axis, 0, size - reach, 1)}, 2, axis);
        x = dnk_cell_binary("Add", x, earlier);
    }
    return x;
}
