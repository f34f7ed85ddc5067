/* Rules for the primitives that move elements. Where a size or a bound depends on data, most become a Gather. */
#include "export/plain/lowering.h"

static dnk_cell *places_of(dnk_lowering *l, const dnk_dim *size) {
    return dnk_cell_iota(&l->net, dnk_lower_capacity(l, size), 0);
}

static dnk_cell *lower_dims(dnk_lowering *l, const dnk_node *node) {
    const dnk_dims_attrs *attrs = node->attrs;
    dnk_cell *all = dnk_lower_dims(l, attrs->elements.items, attrs->elements.count);
    return attrs->dtype == DNK_BOOL ? dnk_cell_is_set(all) : all;
}

static dnk_cell *lower_transpose(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    size_t perm[DNK_MAX_RANK] = {0};
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        perm[axis] = dnk_transpose_source(node->attrs, x->shape.rank, axis);
    }
    return dnk_cell_transpose(x, perm);
}

/* ---- Reshape ---- */

/* Without its axes of size 1. */
static dnk_type squeezed(const dnk_type *type) {
    dnk_type rest = {.dtype = type->dtype};
    for (size_t axis = 0; axis < type->rank; axis++) {
        if (!dnk_dim_is(type->dims[axis], 1)) rest.dims[rest.rank++] = type->dims[axis];
    }
    return rest;
}

/* Takes the axes that both types start or end with out of them, and gives how many elements each group has. */
static void strip_shared(dnk_lowering *l, dnk_type *a, dnk_type *b, size_t *before, size_t *after) {
    *before = *after = 1;
    for (; a->rank > 0 && b->rank > 0 && a->dims[a->rank - 1] == b->dims[b->rank - 1]; a->rank--, b->rank--) {
        *after *= dnk_lower_capacity(l, a->dims[a->rank - 1]);
    }
    while (a->rank > 0 && b->rank > 0 && a->dims[0] == b->dims[0]) {
        *before *= dnk_lower_capacity(l, a->dims[0]);
        memmove(a->dims, a->dims + 1, --a->rank * sizeof *a->dims);
        memmove(b->dims, b->dims + 1, --b->rank * sizeof *b->dims);
    }
}

/* Whether all the padding comes after all the true elements. */
static bool is_compact(const dnk_type *type) {
    for (size_t axis = 1; axis < type->rank; axis++) {
        if (dnk_lower_is_padded(type->dims[axis])) return false;
    }
    return true;
}

/* For each place of a padded tensor, how many true elements come before it. */
static dnk_cell *ordinals(dnk_lowering *l, const dnk_type *type) {
    dnk_cell *ordinal = dnk_cell_int(&l->net, 0);
    for (size_t axis = 0; axis < type->rank; axis++) {
        dnk_cell *places = dnk_cell_iota(&l->net, dnk_lower_capacity(l, type->dims[axis]), type->rank - 1 - axis);
        ordinal = dnk_cell_binary("Mul", ordinal, dnk_lower_length(l, type->dims[axis]));
        ordinal = dnk_cell_binary("Add", ordinal, places);
    }
    return dnk_cell_flat(ordinal);
}

/* The inverse of that. */
static dnk_cell *offsets(dnk_lowering *l, const dnk_type *type, dnk_cell *ordinal) {
    dnk_cell *offset = dnk_cell_int(&l->net, 0);
    double stride = 1;
    for (size_t axis = type->rank; axis-- > 1;) {
        dnk_cell *length = dnk_cell_with("Max", dnk_lower_length(l, type->dims[axis]), 1);
        offset =
            dnk_cell_binary("Add", offset, dnk_cell_with("Mul", dnk_cell_remainder(ordinal, length, false), stride));
        ordinal = dnk_cell_binary("Div", ordinal, length);
        stride *= (double)dnk_lower_capacity(l, type->dims[axis]);
    }
    return dnk_cell_binary("Add", offset, dnk_cell_with("Mul", ordinal, stride));
}

/* No axis of a tensor that has elements is longer than what the fixed axes leave of them. */
static void bound_reshaped(dnk_lowering *l, const dnk_type *type, size_t elements) {
    for (size_t axis = 0; axis < type->rank; axis++) {
        if (!dnk_lower_is_padded(type->dims[axis])) elements /= dnk_lower_capacity(l, type->dims[axis]);
    }
    for (size_t axis = 0; axis < type->rank; axis++) dnk_lower_bound(l, type->dims[axis], elements);
}

static dnk_cell *lower_reshape(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_type from = squeezed(&node->inputs[0]->type);
    dnk_type to = squeezed(&node->outputs[0]->type);
    size_t before = 1;
    size_t after = 1;
    strip_shared(l, &from, &to, &before, &after);
    const size_t have = dnk_extent_span(dnk_lower_extent(l, &from), 0, from.rank);
    bound_reshaped(l, &to, have);
    const size_t want = dnk_extent_span(dnk_lower_extent(l, &to), 0, to.rank);
    x = dnk_cell_view(x, (dnk_extent){3, {before, have, after}});
    if (is_compact(&from) && is_compact(&to)) {
        x = dnk_cell_resize(x, 1, want, 0);
    } else {
        dnk_lower_report(l, DNK_FINDING_REWRITE, "it becomes a Gather that steps over the padding");
        dnk_cell *ordinal = ordinals(l, &to);
        x = dnk_cell_gather(x, 1, is_compact(&from) ? ordinal : offsets(l, &from, ordinal));
    }
    return dnk_cell_view(x, dnk_lower_extent(l, &node->outputs[0]->type));
}

/* ---- Repeating ---- */

static dnk_cell *lower_expand(dnk_lowering *l, const dnk_node *node) {
    const dnk_type *from = &node->inputs[0]->type;
    const dnk_type *to = &node->outputs[0]->type;
    dnk_cell *x = dnk_lower_input(l, node, 0);
    for (size_t axis = 0; axis < from->rank; axis++) {
        x = dnk_lower_stretch(l, x, axis, from->dims[axis], to->dims[axis + to->rank - from->rank]);
    }
    return dnk_cell_expand(x, dnk_lower_extent(l, to));
}

static dnk_cell *lower_tile(dnk_lowering *l, const dnk_node *node) {
    const dnk_type *from = &node->inputs[0]->type;
    const dnk_type *to = &node->outputs[0]->type;
    dnk_cell *x = dnk_lower_input(l, node, 0);
    for (size_t axis = 0; axis < from->rank; axis++) {
        if (from->dims[axis] == to->dims[axis]) continue;
        int64_t repeats = 0;
        if (dnk_dim_is_constant(node->inputs[1]->elements[axis], &repeats) && repeats > 0 && repeats <= DNK_MAX_MADE) {
            dnk_lower_bound(l, to->dims[axis], x->shape.dims[axis] * (size_t)repeats);
        }
        dnk_cell *places = places_of(l, to->dims[axis]);
        x = dnk_cell_gather(x, axis, dnk_cell_remainder(places, dnk_lower_length(l, from->dims[axis]), false));
    }
    return x;
}

/* ---- Cutting and joining ---- */

/* `size` elements from `first` on, which is within the axis unless there are none. */
static dnk_cell *cut(dnk_lowering *l, dnk_cell *x, size_t axis, dnk_cell *first, const dnk_dim *size, int64_t step) {
    const int64_t whole = (int64_t)x->shape.dims[axis];
    step = step > whole ? whole : step < -whole ? -whole : step;
    const size_t stride = dnk_max((size_t)(step < 0 ? -step : step), 1);
    first = dnk_cell_clamp(first, 0, (double)whole - 1);
    const size_t room = (size_t)(step > 0 ? whole - first->range.low : first->range.high + 1);
    dnk_lower_bound(l, size, dnk_divide_up(room, stride));
    const size_t capacity = dnk_lower_capacity(l, size);
    if (first->range.low == first->range.high) {
        return dnk_cell_slice(x, axis, (size_t)first->range.low, dnk_min(capacity, dnk_divide_up(room, stride)), step);
    }
    dnk_lower_report(l, DNK_FINDING_REWRITE, "with a run-time start, it becomes a Gather");
    return dnk_cell_gather(x, axis,
                           dnk_cell_binary("Add", dnk_cell_with("Mul", places_of(l, size), (double)step), first));
}

static dnk_cell *lower_slice(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, DNK_SLICE_X);
    dnk_slice_axis axes[DNK_MAX_RANK] = {0};
    dnk_slice_axes(l->graph, node, axes, NULL);
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        x = cut(l, x, axis, dnk_lower_dim(l, axes[axis].first), axes[axis].count, axes[axis].step);
    }
    return x;
}

static dnk_cell *lower_split(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    const size_t axis = dnk_axis_index(((const dnk_split_attrs *)node->attrs)->axis, x->shape.rank);
    const int64_t whole = (int64_t)x->shape.dims[axis];
    const dnk_value *given = dnk_input(node, 1);
    dnk_cell *first = dnk_cell_int(&l->net, 0);
    for (size_t i = 0; i < node->output_count; i++) {
        const dnk_dim *size = node->outputs[i]->type.dims[axis];
        size_t symbol = 0;
        if (given && given->elements && dnk_dim_is_symbol(given->elements[i], &symbol) &&
            l->symbol_ranges[symbol].high > whole) {
            l->symbol_ranges[symbol] = (dnk_range){0, whole};
        }
        dnk_lower_define(l, node->outputs[i], cut(l, x, axis, first, size, 1));
        first = dnk_cell_binary("Add", first, dnk_lower_length(l, size));
    }
    return dnk_lower_value(l, node->outputs[0]);
}

/* The parts are joined whole, and then each place skips the padding of the parts that end before it. */
static dnk_cell *close_gaps(dnk_lowering *l, const dnk_node *node, dnk_cell *joined, size_t axis, size_t last) {
    dnk_cell *places = NULL;
    dnk_cell *sources = NULL;
    dnk_cell *end = dnk_cell_int(&l->net, 0);
    for (size_t i = 0; i < last; i++) {
        const dnk_dim *size = node->inputs[i]->type.dims[axis];
        dnk_cell *length = dnk_lower_length(l, size);
        end = dnk_cell_binary("Add", end, length);
        if (dnk_dim_is_constant(size, NULL)) continue;
        if (!places) places = sources = places_of(l, node->outputs[0]->type.dims[axis]);
        dnk_cell *gap = dnk_cell_binary("Sub", dnk_cell_like(length, (double)dnk_lower_capacity(l, size)), length);
        dnk_cell *is_later = dnk_cell_binary("GreaterOrEqual", places, end);
        sources = dnk_cell_binary("Add", sources, dnk_cell_where(is_later, gap, dnk_cell_like(gap, 0)));
    }
    if (!sources) return joined;
    dnk_lower_report(l, DNK_FINDING_REWRITE, "a Gather takes out the padding between its parts");
    return dnk_cell_gather(joined, axis, sources);
}

static dnk_cell *lower_concat(dnk_lowering *l, const dnk_node *node) {
    const dnk_type *y = &node->outputs[0]->type;
    const size_t along = dnk_node_axis(node);
    dnk_cell **parts = dnk_netlist_alloc(&l->net, node->input_count, sizeof *parts);
    size_t count = 0;
    size_t last = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (dnk_dim_is(node->inputs[i]->type.dims[along], 0)) continue;
        dnk_cell *part = dnk_lower_input(l, node, i);
        for (size_t axis = 0; axis < y->rank; axis++) {
            if (axis != along) part = dnk_cell_resize(part, axis, dnk_lower_capacity(l, y->dims[axis]), 0);
        }
        parts[count++] = part;
        last = i;
    }
    dnk_cell *joined = dnk_cell_concat(parts, count, along);
    dnk_lower_bound(l, y->dims[along], joined->shape.dims[along]);
    return close_gaps(l, node, joined, along, last);
}

/* ---- Pad ---- */

/* Where `place`, counted from the first of `kept` elements, copies from in a mode other than "constant". */
static dnk_cell *copied_place(const char *mode, dnk_cell *place, dnk_cell *kept) {
    dnk_cell *last = dnk_cell_with("Sub", kept, 1);
    if (strcmp(mode, "edge") == 0) return dnk_cell_binary("Min", dnk_cell_with("Max", place, 0), last);
    if (strcmp(mode, "wrap") == 0) return dnk_cell_remainder(place, kept, true);
    dnk_cell *period = dnk_cell_with("Max", dnk_cell_with("Mul", last, 2), 1);
    dnk_cell *turn = dnk_cell_remainder(place, period, true);
    return dnk_cell_binary("Min", turn, dnk_cell_binary("Sub", period, turn));
}

static dnk_cell *pad_axis(dnk_lowering *l, const dnk_node *node, dnk_cell *x, size_t axis, const dnk_dim *const *pads) {
    enum { VALUE = 2 };
    const char *mode = ((const dnk_pad_attrs *)node->attrs)->mode;
    const dnk_dim *size = node->outputs[0]->type.dims[axis];
    dnk_cell *before = dnk_lower_dim(l, pads[0]);
    dnk_cell *after = dnk_lower_dim(l, pads[1]);
    dnk_cell *length = dnk_lower_length(l, node->inputs[0]->type.dims[axis]);
    const int64_t most = dnk_cell_binary("Add", dnk_cell_binary("Add", length, before), after)->range.high;
    dnk_lower_bound(l, size, most > 0 ? (size_t)most : 0);
    dnk_cell *places = dnk_cell_iota(&l->net, dnk_lower_capacity(l, size), x->shape.rank - 1 - axis);
    if (mode && strcmp(mode, "constant") != 0) {
        dnk_cell *cropped = dnk_cell_with("Min", before, 0);
        dnk_cell *kept =
            dnk_cell_binary("Add", dnk_cell_binary("Add", length, cropped), dnk_cell_with("Min", after, 0));
        places = dnk_cell_binary("Sub", places, dnk_cell_with("Max", before, 0));
        return dnk_cell_gather(x, axis, dnk_cell_binary("Sub", copied_place(mode, places, kept), cropped));
    }
    places = dnk_cell_binary("Sub", places, before);
    dnk_cell *value = dnk_lower_input(l, node, VALUE);
    value = value ? dnk_cell_view(value, (dnk_extent){0}) : dnk_cell_like(x, 0);
    dnk_cell *is_after = dnk_cell_binary("GreaterOrEqual", places, length);
    dnk_cell *is_new = dnk_cell_binary("Or", dnk_cell_with("Less", places, 0), is_after);
    return dnk_cell_where(is_new, value, dnk_cell_gather(x, axis, places));
}

static dnk_cell *lower_pad(dnk_lowering *l, const dnk_node *node) {
    enum { PADS = 1, AXES = 3 };
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_axis_list axes = {.count = x->shape.rank};
    for (size_t i = 0; i < axes.count; i++) axes.items[i] = (int64_t)i;
    if (dnk_input(node, AXES)) dnk_known_axes(l->graph, node->inputs[AXES], x->shape.rank, &axes, NULL);
    for (size_t i = 0; i < axes.count; i++) {
        const dnk_dim *pads[] = {node->inputs[PADS]->elements[i], node->inputs[PADS]->elements[axes.count + i]};
        if (!dnk_dim_is(pads[0], 0) || !dnk_dim_is(pads[1], 0)) x = pad_axis(l, node, x, (size_t)axes.items[i], pads);
    }
    return x;
}

/* ---- Made from places ---- */

static dnk_cell *lower_range(dnk_lowering *l, const dnk_node *node) {
    enum { START, DELTA = 2 };
    dnk_cell *start = dnk_lower_input(l, node, START);
    dnk_cell *places = places_of(l, node->outputs[0]->type.dims[0]);
    if (start->dtype == DNK_F32) places = dnk_cell_cast(places, DNK_F32);
    return dnk_cell_binary("Add", dnk_cell_binary("Mul", places, dnk_lower_input(l, node, DELTA)), start);
}

static dnk_cell *lower_trilu(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    const size_t rows = x->shape.dims[x->shape.rank - 2];
    const size_t columns = x->shape.dims[x->shape.rank - 1];
    dnk_cell *k = dnk_lower_input(l, node, 1);
    k = k ? dnk_cell_clamp(dnk_cell_view(k, (dnk_extent){0}), -(double)rows, (double)columns)
          : dnk_cell_int(&l->net, 0);
    dnk_cell *diagonal = dnk_cell_binary("Add", dnk_cell_iota(&l->net, rows, 1), k);
    const char *side = ((const dnk_trilu_attrs *)node->attrs)->upper ? "GreaterOrEqual" : "LessOrEqual";
    dnk_cell *kept = dnk_cell_binary(side, dnk_cell_iota(&l->net, columns, 0), diagonal);
    return dnk_cell_where(kept, x, dnk_cell_like(x, 0));
}

const dnk_lowering_rule dnk_movement_rules[] = {
    {&dnk_op_concat, lower_concat, NULL},
    {&dnk_op_dims, lower_dims, NULL},
    {&dnk_op_expand, lower_expand, NULL},
    {&dnk_op_pad, lower_pad, "it becomes a Gather"},
    {&dnk_op_range, lower_range, "it becomes arithmetic on a table of places"},
    {&dnk_op_reshape, lower_reshape, NULL},
    {&dnk_op_slice, lower_slice, NULL},
    {&dnk_op_split, lower_split, NULL},
    {&dnk_op_tile, lower_tile, "it becomes a Gather"},
    {&dnk_op_transpose, lower_transpose, NULL},
    {&dnk_op_trilu, lower_trilu, "it becomes a Where"},
    {0},
};
