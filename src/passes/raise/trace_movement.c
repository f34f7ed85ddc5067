/* The tracer's steps through ops that only move elements: each finds the place that an element came from. */
#include "ops/infer.h"
#include "ops/movement.h"
#include "passes/raise/trace.h"

static bool arrive(dnk_tracer *tracer, const dnk_place *source, dnk_element *out) {
    *out = dnk_trace(tracer, source);
    return true;
}

static dnk_place same_indices(const dnk_node *node, size_t input, const dnk_place *place) {
    dnk_place source = *place;
    source.value = dnk_input(node, input);
    return source;
}

/* out[axis] is the count of elements in the axes from there on. */
static void measure_tails(dnk_dims *dims, const dnk_type *type, const dnk_dim **out) {
    out[type->rank] = dnk_dim_constant(dims, 1);
    for (size_t axis = type->rank; axis-- > 0;) {
        const dnk_dim *size = type->dims[axis];
        out[axis] = dnk_dim_is(size, 1) ? out[axis + 1] : dnk_dim_mul(dims, size, out[axis + 1]);
    }
}

/* Takes the axes in runs that hold the same elements on both sides, as a division by a symbolic size tells nothing. */
static bool follow_reshape(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_place source = {dnk_input(node, 0), {NULL}};
    const dnk_dim *ours[DNK_MAX_RANK + 1];
    const dnk_dim *theirs[DNK_MAX_RANK + 1];
    measure_tails(tracer->graph->dims, &place->value->type, ours);
    measure_tails(tracer->graph->dims, &source.value->type, theirs);
    if (ours[0] != theirs[0]) return false;
    size_t our_end = place->value->type.rank;
    size_t their_end = source.value->type.rank;
    for (size_t our_first = our_end + 1; our_first-- > 0;) {
        size_t their_first = 0;
        while (their_first <= their_end && theirs[their_first] != ours[our_first]) their_first++;
        if (their_first > their_end) continue;
        dnk_place_part(tracer, &source, their_first, their_end, dnk_place_join(tracer, place, our_first, our_end));
        our_end = our_first;
        their_end = their_first;
    }
    return arrive(tracer, &source, out);
}

static bool follow_transpose(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_place source = same_indices(node, 0, place);
    const size_t rank = place->value->type.rank;
    for (size_t axis = 0; axis < rank; axis++) {
        source.at[dnk_transpose_source(node->attrs, rank, axis)] = place->at[axis];
    }
    return arrive(tracer, &source, out);
}

static bool follow_expand(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    (void)node;
    dnk_place source;
    return dnk_place_operand(tracer, place, 0, &source) && arrive(tracer, &source, out);
}

static bool follow_tile(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_place source = same_indices(node, 0, place);
    for (size_t axis = 0; axis < place->value->type.rank; axis++) {
        if (source.value->type.dims[axis] == place->value->type.dims[axis]) continue;
        const dnk_dim *size = dnk_trace_size(tracer, source.value->type.dims[axis]);
        const dnk_dim *copy = dnk_dim_div(tracer->dims, place->at[axis], size);
        source.at[axis] = dnk_dim_sub(tracer->dims, place->at[axis], dnk_dim_mul(tracer->dims, copy, size));
    }
    return arrive(tracer, &source, out);
}

static bool follow_slice(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_slice_axis axes[DNK_MAX_RANK];
    if (dnk_slice_axes(tracer->graph, node, axes, NULL) != DNK_OK) return false;
    dnk_place source = same_indices(node, DNK_SLICE_X, place);
    for (size_t axis = 0; axis < place->value->type.rank; axis++) {
        if (axes[axis].step == 1 && dnk_dim_is(axes[axis].first, 0)) continue;
        const dnk_dim *way =
            dnk_dim_mul(tracer->dims, place->at[axis], dnk_dim_constant(tracer->dims, axes[axis].step));
        source.at[axis] = dnk_dim_add(tracer->dims, dnk_trace_size(tracer, axes[axis].first), way);
    }
    return arrive(tracer, &source, out);
}

static bool follow_split(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const size_t axis = dnk_axis_index(((const dnk_split_attrs *)node->attrs)->axis, place->value->type.rank);
    dnk_place source = same_indices(node, 0, place);
    for (dnk_value *const *part = node->outputs; *part != place->value; part++) {
        source.at[axis] = dnk_dim_add(tracer->dims, source.at[axis], dnk_trace_size(tracer, (*part)->type.dims[axis]));
    }
    return arrive(tracer, &source, out);
}

static bool follow_concat(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const size_t axis = dnk_node_axis(node);
    dnk_place source = same_indices(node, 0, place);
    for (size_t next = 1; next < node->input_count; next++) {
        const dnk_dim *size = dnk_trace_size(tracer, source.value->type.dims[axis]);
        const dnk_truth beyond = dnk_trace_order(tracer, size, source.at[axis]);
        if (beyond == DNK_UNDECIDED) return false;
        if (beyond == DNK_FALSE) break;
        source.at[axis] = dnk_dim_sub(tracer->dims, source.at[axis], size);
        source.value = dnk_input(node, next);
    }
    return arrive(tracer, &source, out);
}

/* Sets an index of `source` to the element at `index`, which may count from the end. */
static bool look_up(dnk_tracer *tracer, const dnk_place *index, size_t axis, dnk_place *source) {
    const dnk_dim *found = dnk_trace(tracer, index).integer;
    if (!found) return false;
    const dnk_truth forward = dnk_trace_order(tracer, tracer->zero, found);
    if (forward == DNK_FALSE) {
        found = dnk_dim_add(tracer->dims, found, dnk_trace_size(tracer, source->value->type.dims[axis]));
    }
    source->at[axis] = found;
    return forward != DNK_UNDECIDED;
}

static bool follow_gather(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const size_t axis = dnk_node_axis(node);
    dnk_place source = same_indices(node, 0, place);
    dnk_place index = {dnk_input(node, 1), {NULL}};
    const size_t index_rank = index.value->type.rank;
    for (size_t i = 0; i < index_rank; i++) index.at[i] = place->at[axis + i];
    for (size_t i = axis + 1; i < source.value->type.rank; i++) source.at[i] = place->at[i - 1 + index_rank];
    return look_up(tracer, &index, axis, &source) && arrive(tracer, &source, out);
}

static bool follow_gather_elements(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_place source = same_indices(node, 0, place);
    const dnk_place index = same_indices(node, 1, place);
    return look_up(tracer, &index, dnk_node_axis(node), &source) && arrive(tracer, &source, out);
}

static bool follow_gather_nd(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const size_t batch = (size_t)((const dnk_gather_nd_attrs *)node->attrs)->batch_dims;
    dnk_place source = same_indices(node, 0, place);
    dnk_place index = same_indices(node, 1, place);
    const size_t last = index.value->type.rank - 1;
    int64_t picked = 0;
    if (!dnk_dim_is_constant(index.value->type.dims[last], &picked)) return false;
    for (size_t axis = batch; axis < source.value->type.rank; axis++) {
        const size_t number = axis - batch;
        index.at[last] = dnk_trace_number(tracer, number);
        if (number >= (size_t)picked) {
            source.at[axis] = place->at[last + number - (size_t)picked];
        } else if (!look_up(tracer, &index, axis, &source)) {
            return false;
        }
    }
    return arrive(tracer, &source, out);
}

/* Only x[:, :, :, :] = updates, which is how PyTorch writes to a slice that is all of a mask. */
static bool follow_scatter_nd(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const char *reduction = ((const dnk_scatter_nd_attrs *)node->attrs)->reduction;
    const dnk_place source = same_indices(node, 2, place);
    if (reduction && strcmp(reduction, "none") != 0) return false;
    if (!dnk_type_equal(&source.value->type, &place->value->type)) return false;
    dnk_place index = dnk_any_place(tracer, dnk_input(node, 1));
    const size_t last = index.value->type.rank - 1;
    if (!dnk_dim_is(index.value->type.dims[last], (int64_t)last)) return false;
    for (size_t axis = 0; axis < last; axis++) {
        index.at[last] = dnk_trace_number(tracer, axis);
        if (dnk_trace(tracer, &index).integer != index.at[axis]) return false;
    }
    return arrive(tracer, &source, out);
}

/* The one element of an integer input. */
static const dnk_dim *only_integer(dnk_tracer *tracer, const dnk_node *node, size_t input) {
    const dnk_place place = dnk_any_place(tracer, dnk_input(node, input));
    return dnk_trace(tracer, &place).integer;
}

static bool follow_range(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const dnk_dim *start = only_integer(tracer, node, 0);
    const dnk_dim *delta = only_integer(tracer, node, 2);
    if (!start || !delta) return false;
    *out = (dnk_element){.integer = dnk_dim_add(tracer->dims, start, dnk_dim_mul(tracer->dims, delta, place->at[0]))};
    return true;
}

static bool follow_trilu(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const dnk_dim *const *last = &place->at[place->value->type.rank - 2];
    const dnk_dim *edge = dnk_input(node, 1) ? only_integer(tracer, node, 1) : tracer->zero;
    if (!edge) return false;
    const dnk_dim *diagonal = dnk_dim_sub(tracer->dims, last[1], last[0]);
    const dnk_truth kept = ((const dnk_trilu_attrs *)node->attrs)->upper ? dnk_trace_order(tracer, edge, diagonal)
                                                                         : dnk_trace_order(tracer, diagonal, edge);
    const dnk_place source = same_indices(node, 0, place);
    *out = dnk_element_of(tracer, place->value->type.dtype, 0);
    return kept == DNK_FALSE || (kept == DNK_TRUE && arrive(tracer, &source, out));
}

const dnk_trace_step dnk_movement_steps[] = {
    {&dnk_op_reshape, follow_reshape},
    {&dnk_op_transpose, follow_transpose},
    {&dnk_op_expand, follow_expand},
    {&dnk_op_tile, follow_tile},
    {&dnk_op_slice, follow_slice},
    {&dnk_op_split, follow_split},
    {&dnk_op_concat, follow_concat},
    {&dnk_op_gather, follow_gather},
    {&dnk_op_gather_elements, follow_gather_elements},
    {&dnk_op_gather_nd, follow_gather_nd},
    {&dnk_op_scatter_nd, follow_scatter_nd},
    {&dnk_op_range, follow_range},
    {&dnk_op_trilu, follow_trilu},
    {NULL, NULL},
};
