/* A negative bound counts from the end. Then, for a rising slice, both are clamped to [0, size]; for a falling one,
 * the start is clamped to [0, size - 1] and the end to [-1, size - 1]. The shape rule does this with expressions, and
 * the kernel with numbers. */
#include "graph/decoder.h"
#include "ops/movement/indexing.h"
#include "ops/walk.h"

/* How far a step goes. No axis is long enough to tell INT64_MIN from its neighbour. */
static int64_t stride_of(int64_t step) {
    if (step == INT64_MIN) return INT64_MAX;
    return step < 0 ? -step : step;
}

/* ---- With expressions ---- */

static const dnk_dim *place_bound(dnk_dims *dims, const dnk_dim *bound, const dnk_dim *size, int64_t least,
                                  const dnk_dim *most) {
    const dnk_dim *zero = dnk_dim_constant(dims, 0);
    const dnk_dim *minus_one = dnk_dim_constant(dims, -1);
    if (dnk_dim_range(bound).low == INT64_MAX) return most;
    if (dnk_dim_range(bound).high <= -INT64_MAX) return dnk_dim_min(dims, dnk_dim_constant(dims, least), most);
    /* -1 for a negative bound, and otherwise 0. */
    const dnk_dim *sign = dnk_dim_max(dims, dnk_dim_min(dims, bound, zero), minus_one);
    const dnk_dim *place = dnk_dim_sub(dims, bound, dnk_dim_mul(dims, sign, size));
    return dnk_dim_min(dims, dnk_dim_max(dims, place, dnk_dim_constant(dims, least)), most);
}

static bool is_within(const dnk_dim *dim, int64_t low, int64_t high) {
    return dnk_dim_range(dim).low >= low && dnk_dim_range(dim).high <= high;
}

/* In a decoder, a fixed axis that is cut at past + new is a table of positions, such as a stored causal mask. The
 * context is kept within it, so the end needs no clamp, which would spread to every later shape. */
static bool ends_within_context(dnk_graph *graph, const dnk_dim *size, const dnk_dim *end) {
    int64_t positions = 0;
    if (graph->context_limit == 0 || !dnk_dim_is_constant(size, &positions) || positions < 2) return false;
    if (!dnk_decoder_is_total(graph, end)) return false;
    dnk_limit_context(graph, (size_t)positions);
    return true;
}

static dnk_slice_axis slice_axis(dnk_graph *graph, const dnk_dim *size, const dnk_dim *start, const dnk_dim *end,
                                 int64_t step) {
    dnk_dims *dims = graph->dims;
    const dnk_dim *zero = dnk_dim_constant(dims, 0);
    const dnk_dim *most = step > 0 ? size : dnk_dim_sub(dims, size, dnk_dim_constant(dims, 1));
    if (step > 0 && ends_within_context(graph, size, end)) most = end;
    const dnk_dim *first = place_bound(dims, start, size, 0, most);
    const dnk_dim *stop = place_bound(dims, end, size, step > 0 ? 0 : -1, most);
    /* An empty slice needs no clamp to come out empty. Each one left out is a copy of the size less, which keeps the
     * expression of a slice of a slice short. */
    const dnk_dim *low = step > 0 ? first : stop;
    const dnk_dim *high = step > 0 ? stop : first;
    if (step > 0 && is_within(start, 0, INT32_MAX)) low = start;
    if (step > 0 && is_within(end, INT32_MIN, -1)) high = dnk_dim_add(dims, size, end);
    const dnk_dim *span = dnk_dim_max(dims, dnk_dim_sub(dims, high, low), zero);
    /* Rounds up without adding the step, which could overflow. */
    const dnk_dim *negated = dnk_dim_div(dims, dnk_dim_sub(dims, zero, span), dnk_dim_constant(dims, stride_of(step)));
    return (dnk_slice_axis){first, dnk_dim_sub(dims, zero, negated), step};
}

static dnk_status read_axes_and_steps(dnk_graph *graph, const dnk_node *slice, size_t count, dnk_axis_list *axes,
                                      dnk_axis_list *steps, dnk_error *err) {
    const size_t rank = dnk_input(slice, DNK_SLICE_X)->type.rank;
    const dnk_value *given_axes = dnk_input(slice, DNK_SLICE_AXES);
    const dnk_value *given_steps = dnk_input(slice, DNK_SLICE_STEPS);
    if (count > rank) return dnk_fail(err, DNK_INVALID_MODEL, "there are %zu starts for %zu axes", count, rank);
    axes->count = steps->count = count;
    for (size_t i = 0; i < count; i++) {
        axes->items[i] = (int64_t)i;
        steps->items[i] = 1;
    }
    if (given_axes) DNK_TRY(dnk_known_axes(graph, given_axes, rank, axes, err));
    return given_steps ? dnk_known_ints(graph, given_steps, "steps", steps, err) : DNK_OK;
}

dnk_status dnk_slice_axes(dnk_graph *graph, const dnk_node *slice, dnk_slice_axis *out, dnk_error *err) {
    const dnk_type *x = &dnk_input(slice, DNK_SLICE_X)->type;
    for (size_t axis = 0; axis < x->rank; axis++) {
        out[axis] = (dnk_slice_axis){dnk_dim_constant(graph->dims, 0), x->dims[axis], 1};
    }
    dnk_dim_list starts;
    dnk_dim_list ends;
    dnk_axis_list axes = {0};
    dnk_axis_list steps = {0};
    DNK_TRY(dnk_known_dims(graph, dnk_input(slice, DNK_SLICE_STARTS), "starts", &starts, err));
    DNK_TRY(dnk_known_dims(graph, dnk_input(slice, DNK_SLICE_ENDS), "ends", &ends, err));
    DNK_TRY(read_axes_and_steps(graph, slice, starts.count, &axes, &steps, err));
    if (ends.count != starts.count || axes.count != starts.count || steps.count != starts.count) {
        return dnk_fail(err, DNK_INVALID_MODEL, "starts, ends, axes and steps must be equally long");
    }
    for (size_t i = 0; i < starts.count; i++) {
        if (steps.items[i] == 0) return dnk_fail(err, DNK_INVALID_MODEL, "a step is 0");
        const int64_t axis = axes.items[i];
        out[axis] = slice_axis(graph, x->dims[axis], starts.items[i], ends.items[i], steps.items[i]);
    }
    return DNK_OK;
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    dnk_slice_axis axes[DNK_MAX_RANK] = {0};
    DNK_TRY(dnk_slice_axes(graph, node, axes, err));
    dnk_type y = node->inputs[DNK_SLICE_X]->type;
    for (size_t axis = 0; axis < y.rank; axis++) y.dims[axis] = axes[axis].count;
    node->outputs[0]->type = y;
    return DNK_OK;
}

/* ---- With numbers ---- */

static int64_t place_number(int64_t bound, int64_t size, int64_t least, int64_t most) {
    if (bound < 0) bound += size;
    if (bound < least) bound = least;
    return bound < most ? bound : most;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *x = call->inputs[DNK_SLICE_X];
    const dnk_tensor *y = call->outputs[0];
    const dnk_tensor *axes = dnk_call_input(call, DNK_SLICE_AXES);
    const dnk_tensor *steps = dnk_call_input(call, DNK_SLICE_STEPS);
    dnk_view view = dnk_view_of(x);
    for (size_t i = 0; i < dnk_tensor_count(call->inputs[DNK_SLICE_STARTS]); i++) {
        const size_t axis = axes ? dnk_axis_index(dnk_load_int(axes, i), x->rank) : i;
        const int64_t step = steps ? dnk_load_int(steps, i) : 1;
        const int64_t stride = stride_of(step);
        const int64_t size = (int64_t)x->dims[axis];
        const int64_t most = size - (step < 0);
        const int64_t first = place_number(dnk_load_int(call->inputs[DNK_SLICE_STARTS], i), size, 0, most);
        const int64_t stop = place_number(dnk_load_int(call->inputs[DNK_SLICE_ENDS], i), size, -(step < 0), most);
        const int64_t span = step > 0 ? stop - first : first - stop;
        const size_t count = span > 0 && stride > 0 ? (size_t)((span - 1) / stride) + 1 : 0;
        DNK_TRY(dnk_check_sizes(count, y->dims[axis], "actual and derived sizes", err));
        view.first += (size_t)first * view.strides[axis];
        view.strides[axis] *= (size_t)step;
    }
    dnk_walk walk;
    dnk_walk_start(&walk, y->rank, y->dims, &view, 1);
    dnk_walk_copy(&walk, x->data, y);
    return DNK_OK;
}

const dnk_op dnk_op_slice = {.name = "Slice", .min_inputs = 3, .max_inputs = 5, .infer = infer, .reference = reference};
