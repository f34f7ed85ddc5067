/* Expressions as run-time integers, capacities, and the handling of padding. */
#include "export/plain/lowering.h"
#include "graph/polynomial.h"

typedef struct known {
    const dnk_dim *dim;
    dnk_cell *value, *length;
    size_t capacity; /* 0 until it is settled. */
} known;

static known *known_of(dnk_lowering *l, const dnk_dim *dim) {
    known *entry = dnk_map_get(&l->lengths, (dnk_str){(const char *)&dim, sizeof dim});
    if (entry) return entry;
    entry = dnk_netlist_alloc(&l->net, 1, sizeof *entry);
    entry->dim = dim;
    if (!dnk_map_put(&l->lengths, (dnk_str){(const char *)&entry->dim, sizeof entry->dim}, entry)) {
        dnk_netlist_fail(&l->net, DNK_OUT_OF_MEMORY, "out of memory");
    }
    return entry;
}

/* ---- Expressions ---- */

void dnk_lower_bind(dnk_lowering *l, const dnk_value *value, dnk_cell *cell) {
    size_t count = 0;
    if (!value->elements || !dnk_type_is_small(&value->type, DNK_MAX_ELEMENTS, &count)) return;
    for (size_t i = 0, symbol = 0; i < count; i++) {
        if (!dnk_dim_is_symbol(value->elements[i], &symbol) || l->sources[symbol].cell) continue;
        l->sources[symbol] = (dnk_symbol_source){cell, i};
        l->symbol_ranges[symbol] = cell->range;
    }
}

static dnk_cell *symbol_value(dnk_lowering *l, size_t symbol) {
    const dnk_symbol_source source = l->sources[symbol];
    if (!source.cell) dnk_lower_skip(l);
    dnk_cell *all = source.cell->dtype == DNK_BOOL ? dnk_cell_cast(source.cell, DNK_I32) : source.cell;
    return dnk_cell_view(dnk_cell_slice(dnk_cell_flat(all), 0, source.index, 1, 1), (dnk_extent){0});
}

static dnk_cell *sum_value(dnk_lowering *l, const dnk_dim *dim) {
    dnk_cell *sum = dnk_cell_int(&l->net, 0);
    for (size_t t = 0; t < dim->count; t++) {
        const dnk_term *term = &dim->terms[t];
        dnk_cell *product = dnk_cell_int(&l->net, term->coefficient);
        for (size_t i = 0; i < term->degree; i++) {
            product = dnk_cell_binary("Mul", dnk_lower_dim(l, term->factors[i]), product);
        }
        sum = dnk_cell_binary("Add", sum, product);
    }
    return sum;
}

static dnk_cell *atom_value(dnk_lowering *l, const dnk_dim *dim) {
    dnk_cell *a = dnk_lower_dim(l, dim->left);
    dnk_cell *b = dnk_lower_dim(l, dim->right);
    if (dim->kind != DNK_DIM_DIV) return dnk_cell_binary(dim->kind == DNK_DIM_MIN ? "Min" : "Max", a, b);
    if (a->range.low < 0 || b->range.low < 0) a = dnk_cell_binary("Sub", a, dnk_cell_remainder(a, b, true));
    return dnk_cell_binary("Div", a, b);
}

dnk_cell *dnk_lower_dim(dnk_lowering *l, const dnk_dim *dim) {
    if (dim->kind == DNK_DIM_CONSTANT) return dnk_cell_int(&l->net, dim->value);
    known *entry = known_of(l, dim);
    if (entry->value) return entry->value;
    dnk_cell *value = dim->kind == DNK_DIM_SYMBOL ? symbol_value(l, (size_t)dim->value)
                      : dim->kind == DNK_DIM_SUM  ? sum_value(l, dim)
                                                  : atom_value(l, dim);
    entry->value = dnk_cell_within(value, dnk_dim_range(dim));
    return entry->value;
}

dnk_cell *dnk_lower_dims(dnk_lowering *l, const dnk_dim *const *dims, size_t count) {
    dnk_cell **parts = dnk_netlist_alloc(&l->net, count, sizeof *parts);
    for (size_t i = 0; i < count; i++) parts[i] = dnk_cell_flat(dnk_lower_dim(l, dims[i]));
    return dnk_cell_concat(parts, count, 0);
}

/* ---- Capacities ---- */

void dnk_lower_bound(dnk_lowering *l, const dnk_dim *size, size_t most) {
    if (dnk_dim_is_constant(size, NULL)) return;
    known *entry = known_of(l, size);
    if (entry->capacity) return;
    const int64_t highs[] = {dnk_dim_range(size).high, dnk_dim_bound(size, l->symbol_ranges).high};
    for (size_t i = 0; i < DNK_COUNT_OF(highs); i++) most = dnk_min(most, highs[i] > 0 ? (size_t)highs[i] : 0);
    if (most <= DNK_MAX_MADE) entry->capacity = dnk_max(most, 1);
}

size_t dnk_lower_capacity(dnk_lowering *l, const dnk_dim *size) {
    int64_t fixed = 0;
    if (dnk_dim_is_constant(size, &fixed)) return fixed > 0 ? (size_t)fixed : 1;
    dnk_lower_bound(l, size, SIZE_MAX);
    const size_t capacity = known_of(l, size)->capacity;
    if (capacity) return capacity;
    dnk_lower_dim(l, size); /* The cause may be an earlier refusal. */
    dnk_netlist_fail(&l->net, DNK_UNSUPPORTED,
                     "its size, %s, depends on data and has no bound to pad it to; bound the value in the graph with "
                     "Min or Clip, or freeze an input with --dim NAME=VALUE",
                     dnk_dim_show(l->graph->dims, size).text);
}

dnk_extent dnk_lower_extent(dnk_lowering *l, const dnk_type *type) {
    dnk_extent shape = {.rank = type->rank};
    for (size_t axis = 0; axis < type->rank; axis++) shape.dims[axis] = dnk_lower_capacity(l, type->dims[axis]);
    return shape;
}

dnk_cell *dnk_lower_length(dnk_lowering *l, const dnk_dim *size) {
    known *entry = known_of(l, size);
    if (!entry->length) entry->length = dnk_cell_clamp(dnk_lower_dim(l, size), 0, (double)dnk_lower_capacity(l, size));
    return entry->length;
}

/* ---- Padding ---- */

bool dnk_lower_is_padded(const dnk_dim *size) {
    int64_t fixed = 0;
    return !dnk_dim_is_constant(size, &fixed) || fixed == 0;
}

dnk_cell *dnk_lower_fill(dnk_lowering *l, dnk_cell *x, size_t axis, const dnk_dim *size, double fill) {
    if (!dnk_lower_is_padded(size)) return x;
    dnk_cell *places = dnk_cell_iota(&l->net, x->shape.dims[axis], x->shape.rank - 1 - axis);
    return dnk_cell_where(dnk_cell_binary("Less", places, dnk_lower_length(l, size)), x, dnk_cell_like(x, fill));
}

dnk_cell *dnk_lower_fill_all(dnk_lowering *l, dnk_cell *x, const dnk_type *type, double fill) {
    for (size_t axis = 0; axis < type->rank; axis++) x = dnk_lower_fill(l, x, axis, type->dims[axis], fill);
    return x;
}

dnk_cell *dnk_lower_stretch(dnk_lowering *l, dnk_cell *x, size_t axis, const dnk_dim *from, const dnk_dim *to) {
    if (from == to || x->shape.dims[axis] == 1) return x;
    const size_t capacity = dnk_lower_capacity(l, to);
    if (dnk_dim_is_constant(from, NULL)) return dnk_cell_resize(x, axis, capacity, 0);
    dnk_cell *last = dnk_cell_with("Sub", dnk_lower_length(l, from), 1);
    return dnk_cell_gather(x, axis, dnk_cell_binary("Min", dnk_cell_iota(&l->net, capacity, 0), last));
}

/* An axis of a broadcast is no longer than the longest of the operands'. */
static void bound_broadcast(dnk_lowering *l, const dnk_node *node, size_t back) {
    const dnk_type *y = &node->outputs[0]->type;
    size_t most = 1;
    for (size_t i = 0; i < node->input_count; i++) {
        const dnk_value *x = node->inputs[i];
        if (x && back <= x->type.rank) most = dnk_max(most, dnk_lower_capacity(l, x->type.dims[x->type.rank - back]));
    }
    dnk_lower_bound(l, y->dims[y->rank - back], most);
}

dnk_cell *dnk_lower_operand(dnk_lowering *l, const dnk_node *node, size_t index) {
    dnk_cell *x = dnk_lower_input(l, node, index);
    if (!x) return NULL;
    const dnk_type *from = &node->inputs[index]->type;
    const dnk_type *to = &node->outputs[0]->type;
    for (size_t back = 1; back <= from->rank && back <= to->rank; back++) {
        const size_t axis = from->rank - back;
        if (from->dims[axis] == to->dims[to->rank - back]) continue;
        bound_broadcast(l, node, back);
        x = dnk_lower_stretch(l, x, axis, from->dims[axis], to->dims[to->rank - back]);
    }
    return x;
}
