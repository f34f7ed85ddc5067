/* Rules for the primitives that take or give indices. An index that is out of range reads the nearest element, since
 * a static graph cannot stop. */
#include "export/plain/lowering.h"

/* Counts a negative index from the true end of an axis. */
static dnk_cell *placed(dnk_lowering *l, dnk_cell *indices, const dnk_dim *size) {
    const double capacity = (double)dnk_lower_capacity(l, size);
    if (indices->range.low >= 0) return dnk_cell_with("Min", indices, capacity - 1);
    if (!indices->data) {
        dnk_lower_report(l, DNK_FINDING_REWRITE, "negative indices are counted from the end beforehand");
    }
    indices = dnk_cell_clamp(indices, -capacity, capacity - 1);
    dnk_cell *from_end = dnk_cell_binary("Add", indices, dnk_lower_length(l, size));
    return dnk_cell_clamp(dnk_cell_where(dnk_cell_with("Less", indices, 0), from_end, indices), 0, capacity - 1);
}

/* The shape of x with [first, end) replaced by the first `count` axes of `middle`. */
static dnk_extent spliced(dnk_extent x, size_t first, size_t end, dnk_extent middle, size_t count) {
    dnk_extent shape = x;
    shape.rank = first;
    for (size_t axis = 0; axis < count; axis++) shape.dims[shape.rank++] = middle.dims[axis];
    for (size_t axis = end; axis < x.rank; axis++) shape.dims[shape.rank++] = x.dims[axis];
    return shape;
}

dnk_cell *dnk_lower_take(dnk_lowering *l, dnk_cell *x, size_t axis, const dnk_dim *size, dnk_cell *indices) {
    dnk_cell *taken = dnk_cell_gather(x, axis, placed(l, indices, size));
    return dnk_cell_view(taken, spliced(x->shape, axis, axis + 1, indices->shape, indices->shape.rank));
}

static dnk_cell *lower_gather(dnk_lowering *l, const dnk_node *node) {
    const dnk_type *type = &node->inputs[0]->type;
    const size_t axis = dnk_node_axis(node);
    dnk_cell *x = dnk_lower_input(l, node, 0);
    return dnk_lower_take(l, x, axis, type->dims[axis], dnk_lower_input(l, node, 1));
}

/* One more digit of a row-major offset. */
static dnk_cell *extended(dnk_cell *offset, size_t size, dnk_cell *place) {
    return dnk_cell_binary("Add", dnk_cell_with("Mul", offset, (double)size), place);
}

static dnk_cell *lower_gather_elements(dnk_lowering *l, const dnk_node *node) {
    const dnk_type *type = &node->inputs[0]->type;
    const size_t along = dnk_node_axis(node);
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_cell *indices = dnk_lower_input(l, node, 1);
    dnk_cell *offset = dnk_cell_int(&l->net, 0);
    for (size_t axis = 0; axis < type->rank; axis++) {
        dnk_cell *place = axis == along ? placed(l, indices, type->dims[axis])
                                        : dnk_cell_iota(&l->net, indices->shape.dims[axis], type->rank - 1 - axis);
        offset = extended(offset, x->shape.dims[axis], place);
    }
    return dnk_cell_view(dnk_cell_gather(dnk_cell_flat(x), 0, offset), indices->shape);
}

/* ---- Tuples of indices ---- */

/* Input 0 as [blocks, rest], and the block that each tuple of input 1 names, as [..., 1]. */
typedef struct blocks {
    dnk_cell *x, *chosen;
    size_t depth; /* The axes of input 0 that number the blocks. */
} blocks;

static blocks blocks_of(dnk_lowering *l, const dnk_node *node, size_t batch_axes) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_cell *tuples = dnk_lower_input(l, node, 1);
    const size_t last = tuples->shape.rank - 1;
    blocks b = {.chosen = dnk_cell_int(&l->net, 0), .depth = batch_axes + tuples->shape.dims[last]};
    for (size_t axis = 0; axis < b.depth; axis++) {
        dnk_cell *place = axis < batch_axes ? dnk_cell_iota(&l->net, tuples->shape.dims[axis], last - axis)
                                            : placed(l, dnk_cell_slice(tuples, last, axis - batch_axes, 1, 1),
                                                     node->inputs[0]->type.dims[axis]);
        b.chosen = extended(b.chosen, x->shape.dims[axis], place);
    }
    const size_t count = dnk_extent_span(x->shape, 0, b.depth);
    b.x = dnk_cell_view(x, (dnk_extent){2, {count, dnk_extent_span(x->shape, b.depth, x->shape.rank)}});
    return b;
}

/* That of the blocks that the tuples name. */
static dnk_extent chosen_shape(dnk_lowering *l, const dnk_node *node, const blocks *b) {
    return spliced(dnk_lower_input(l, node, 0)->shape, 0, b->depth, b->chosen->shape, b->chosen->shape.rank - 1);
}

static dnk_cell *lower_gather_nd(dnk_lowering *l, const dnk_node *node) {
    const blocks b = blocks_of(l, node, (size_t)((const dnk_gather_nd_attrs *)node->attrs)->batch_dims);
    return dnk_cell_view(dnk_cell_gather(b.x, 0, b.chosen), chosen_shape(l, node, &b));
}

/* Every block meets every update, and takes those that name it. */
static dnk_cell *combine_updates(dnk_lowering *l, const char *reduction, const blocks *b, dnk_cell *updates) {
    const size_t count = b->x->shape.dims[0];
    const size_t width = b->x->shape.dims[1];
    if (b->x->dtype == DNK_BOOL || count > DNK_MAX_MADE / dnk_cell_count(updates)) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED,
                         "a reduction is spelled out only for numbers, and up to %d pairs of a block and an update",
                         DNK_MAX_MADE);
    }
    const bool adds = strcmp(reduction, "add") == 0;
    const bool multiplies = strcmp(reduction, "mul") == 0;
    const char *how = adds ? "Add" : multiplies ? "Mul" : strcmp(reduction, "max") == 0 ? "Max" : "Min";
    dnk_cell *x = dnk_cell_view(b->x, (dnk_extent){3, {count, 1, width}});
    dnk_cell *is_named = dnk_cell_binary("Equal", dnk_cell_iota(&l->net, count, 2), b->chosen);
    dnk_cell *offers = dnk_cell_where(is_named, updates, adds || multiplies ? dnk_cell_like(x, multiplies) : x);
    dnk_lower_report(l, DNK_FINDING_REWRITE, "its reduction becomes a comparison of every block with every update");
    return dnk_cell_binary(how, x, dnk_cell_reduce(how, offers, 1));
}

/* Padding among the updates goes to a spare block. */
static dnk_cell *lower_scatter_nd(dnk_lowering *l, const dnk_node *node) {
    const char *reduction = ((const dnk_scatter_nd_attrs *)node->attrs)->reduction;
    blocks b = blocks_of(l, node, 0);
    const dnk_extent shape = chosen_shape(l, node, &b);
    dnk_cell *updates = dnk_lower_input(l, node, 2);
    for (size_t axis = 0; axis < shape.rank; axis++) updates = dnk_cell_resize(updates, axis, shape.dims[axis], 0);
    const size_t count = b.x->shape.dims[0];
    const size_t tuples = dnk_cell_count(b.chosen);
    updates = dnk_cell_view(updates, (dnk_extent){2, {tuples, b.x->shape.dims[1]}});
    dnk_cell *spared = dnk_lower_fill_all(l, b.chosen, &node->inputs[1]->type, (double)count);
    b.chosen = dnk_cell_view(spared, (dnk_extent){2, {tuples, 1}});
    const dnk_extent whole = dnk_lower_input(l, node, 0)->shape;
    if (reduction && strcmp(reduction, "none") != 0) {
        return dnk_cell_view(combine_updates(l, reduction, &b, updates), whole);
    }
    /* Only the numbers of the blocks are scattered, so one form serves every element type. */
    dnk_cell *own = dnk_cell_iota(&l->net, count + 1, 1);
    dnk_cell *offered = dnk_cell_with("Add", dnk_cell_iota(&l->net, tuples, 1), (double)count);
    dnk_cell *sources = DNK_NODE("ScatterND", DNK_I32, own->shape, own, dnk_cell_cast(b.chosen, DNK_I64), offered);
    dnk_cell *all = dnk_cell_concat((dnk_cell *[]){b.x, updates}, 2, 0);
    return dnk_cell_view(dnk_cell_gather(all, 0, dnk_cell_resize(sources, 0, count, 0)), whole);
}

/* ---- NonZero ---- */

/* For each j, the first place where `running` exceeds j: a binary search, of all of them at once. */
static dnk_cell *first_above(dnk_lowering *l, dnk_cell *running) {
    const size_t count = dnk_cell_count(running);
    dnk_cell *wanted = dnk_cell_iota(&l->net, count, 0);
    dnk_cell *zero = dnk_cell_int(&l->net, 0);
    dnk_cell *place = dnk_cell_expand(zero, wanted->shape);
    size_t step = 1;
    while (step < count) step *= 2;
    for (step /= 2; step > 0; step /= 2) {
        dnk_cell *probe = dnk_cell_gather(running, 0, dnk_cell_with("Add", place, (double)step - 1));
        dnk_cell *is_short = dnk_cell_binary("LessOrEqual", probe, wanted);
        place = dnk_cell_binary("Add", place, dnk_cell_where(is_short, dnk_cell_like(zero, (double)step), zero));
    }
    return place;
}

static dnk_cell *lower_non_zero(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    const size_t count = dnk_cell_count(x);
    dnk_cell *set = dnk_lower_fill_all(l, dnk_cell_is_set(x), &node->inputs[0]->type, false);
    dnk_cell *running = dnk_cell_running_sum(dnk_cell_flat(dnk_cell_cast(set, DNK_I32)), 0);
    running = dnk_cell_within(running, (dnk_range){0, (int64_t)count});
    size_t found = 0;
    dnk_dim_is_symbol(((const dnk_non_zero_attrs *)node->attrs)->found.items[0], &found);
    l->sources[found] = (dnk_symbol_source){running, count - 1};
    l->symbol_ranges[found] = running->range;

    dnk_cell *rest = dnk_cell_raise(first_above(l, running), 2);
    dnk_cell *rows[DNK_MAX_RANK] = {rest};
    for (size_t axis = x->shape.rank; axis-- > 0;) {
        dnk_cell *size = dnk_cell_like(rest, (double)x->shape.dims[axis]);
        rows[axis] = dnk_cell_remainder(rest, size, false);
        rest = dnk_cell_binary("Div", rest, size);
    }
    return dnk_cell_concat(rows, dnk_max(x->shape.rank, 1), 0);
}

const dnk_lowering_rule dnk_indexing_rules[] = {
    {&dnk_op_gather, lower_gather, NULL},
    {&dnk_op_gather_elements, lower_gather_elements, "it becomes a Gather"},
    {&dnk_op_gather_nd, lower_gather_nd, "it becomes a Gather"},
    {&dnk_op_non_zero, lower_non_zero, "it becomes a running count and a binary search"},
    {&dnk_op_scatter_nd, lower_scatter_nd, NULL},
    {0},
};
