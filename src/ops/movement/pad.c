/* A negative pad crops. The modes that copy read only what the cropping leaves. */
#include "ops/movement/indexing.h"

enum { X, PADS, VALUE, AXES };
typedef enum pad_mode { CONSTANT, REFLECT, EDGE, WRAP } pad_mode;

static size_t mode_of(const dnk_pad_attrs *attrs) {
    return dnk_choice(attrs->mode, (const char *const[]){"constant", "reflect", "edge", "wrap", NULL});
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_pad_attrs *attrs = node->attrs;
    dnk_type y = node->inputs[X]->type;
    if (mode_of(attrs) == SIZE_MAX) return dnk_fail(err, DNK_UNSUPPORTED, "the mode '%.40s' is unknown", attrs->mode);
    if (dnk_input(node, VALUE)) {
        DNK_TRY(dnk_expect_same_dtype(node->inputs[X], node->inputs[VALUE], err));
        DNK_TRY(dnk_expect_one_element(graph, node->inputs[VALUE], "constant_value", err));
    }
    dnk_axis_list axes = {.count = y.rank};
    for (size_t i = 0; i < y.rank; i++) axes.items[i] = (int64_t)i;
    if (dnk_input(node, AXES)) DNK_TRY(dnk_known_axes(graph, node->inputs[AXES], y.rank, &axes, err));
    dnk_dim_list pads;
    DNK_TRY(dnk_known_dims(graph, node->inputs[PADS], "pads", &pads, err));
    if (pads.count != 2 * axes.count) {
        return dnk_fail(err, DNK_INVALID_MODEL, "there are %zu pads for %zu axes", pads.count, axes.count);
    }
    for (size_t i = 0; i < axes.count; i++) {
        const dnk_dim **size = &y.dims[axes.items[i]];
        *size = dnk_dim_add(graph->dims, *size, dnk_dim_add(graph->dims, pads.items[i], pads.items[axes.count + i]));
    }
    node->outputs[0]->type = y;
    return DNK_OK;
}

/* Along one axis, `kept` elements of x, from `first` on, land after `before` new ones. */
typedef struct margin {
    int64_t before;
    int64_t first;
    int64_t kept;
} margin;

static dnk_status read_margins(const dnk_call *call, pad_mode mode, margin *out, dnk_error *err) {
    const dnk_tensor *x = call->inputs[X];
    const dnk_tensor *axes = dnk_call_input(call, AXES);
    const size_t count = dnk_tensor_count(call->inputs[PADS]) / 2;
    for (size_t axis = 0; axis < x->rank; axis++) out[axis] = (margin){.kept = (int64_t)x->dims[axis]};
    for (size_t i = 0; i < count; i++) {
        const size_t axis = axes ? dnk_axis_index(dnk_load_int(axes, i), x->rank) : i;
        const int64_t size = (int64_t)x->dims[axis];
        const int64_t before = dnk_load_int(call->inputs[PADS], i);
        const int64_t after = dnk_load_int(call->inputs[PADS], count + i);
        if (mode == CONSTANT) {
            out[axis].before = before < -size ? -size : before;
            continue;
        }
        if (before < -size || after < -size) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "a pad crops more than the whole of axis %zu", axis);
        }
        const int64_t first = before < 0 ? -before : 0;
        out[axis] = (margin){before + first, first, size - first + (after < 0 ? after : 0)};
        if (out[axis].kept <= 0) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "axis %zu has no element to repeat", axis);
        }
    }
    return DNK_OK;
}

/* The index in x that index `place` of the result copies, or SIZE_MAX for the constant. */
static size_t source_of(pad_mode mode, margin m, size_t place) {
    int64_t i = (int64_t)place - m.before;
    if (i >= 0 && i < m.kept) return (size_t)(m.first + i);
    if (mode == CONSTANT) return SIZE_MAX;
    if (mode == EDGE || m.kept <= 1) return (size_t)(m.first + (i < 0 ? 0 : m.kept - 1));
    const int64_t period = mode == WRAP ? m.kept : 2 * (m.kept - 1);
    i = (i % period + period) % period;
    return (size_t)(m.first + (i < m.kept ? i : period - i));
}

static size_t source_element(const dnk_call *call, pad_mode mode, const margin *margins, size_t element) {
    const dnk_tensor *x = call->inputs[X];
    const dnk_tensor *y = call->outputs[0];
    size_t source = 0;
    size_t stride = 1;
    for (size_t axis = y->rank; axis-- > 0; stride *= x->dims[axis]) {
        const size_t place = source_of(mode, margins[axis], element % y->dims[axis]);
        if (place == SIZE_MAX) return SIZE_MAX;
        source += place * stride;
        element /= y->dims[axis];
    }
    return source;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *y = call->outputs[0];
    const dnk_tensor *value = dnk_call_input(call, VALUE);
    const pad_mode mode = (pad_mode)mode_of(call->attrs);
    const size_t count = dnk_tensor_count(y);
    margin margins[DNK_MAX_RANK] = {0};
    if (count > 0) DNK_TRY(read_margins(call, mode, margins, err));
    for (size_t i = 0; i < count; i++) {
        const size_t source = source_element(call, mode, margins, i);
        if (source != SIZE_MAX) {
            dnk_copy_run(y, i, call->inputs[X], source, 1);
        } else if (value) {
            dnk_copy_run(y, i, value, 0, 1);
        } else {
            dnk_store_int(y, i, 0);
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_pad_attrs, mode, STRING), {0}};

const dnk_op dnk_op_pad = {.name = "Pad",
                           .min_inputs = 2,
                           .max_inputs = 4,
                           .fields = fields,
                           .attrs_size = sizeof(dnk_pad_attrs),
                           .infer = infer,
                           .reference = reference};
