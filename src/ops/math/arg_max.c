/* ArgMax. As in NumPy, NaN counts as the largest. */
#include <math.h>

#include "ops/math/operands.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_arg_max_attrs *attrs = node->attrs;
    const dnk_type *x = &node->inputs[0]->type;
    size_t along = 0;
    DNK_TRY(dnk_resolve_axis(attrs->axis, x->rank, &along, err));
    dnk_type result = {.dtype = DNK_I64};
    for (size_t axis = 0; axis < x->rank; axis++) {
        if (axis != along) result.dims[result.rank++] = x->dims[axis];
        if (axis == along && attrs->keepdims) result.dims[result.rank++] = dnk_dim_constant(graph->dims, 1);
    }
    node->outputs[0]->type = result;
    return dnk_expect_dtype(node, 0, DNK_NUMBERS, err);
}

static bool below(const dnk_tensor *x, size_t a, size_t b) {
    return dnk_element_less(x, a, x, b) || (isnan(dnk_load_real(x, b)) && !isnan(dnk_load_real(x, a)));
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_arg_max_attrs *attrs = call->attrs;
    const dnk_tensor *x = call->inputs[0];
    int64_t *y = call->outputs[0]->data;
    const dnk_lines lines = dnk_lines_of(x, dnk_axis_index(attrs->axis, x->rank));
    if (lines.count != dnk_tensor_count(call->outputs[0])) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "an empty axis has no largest element");
    }
    for (size_t line = 0; line < lines.count; line++) {
        const size_t start = dnk_line_start(lines, line);
        size_t best = 0;
        for (size_t i = 1; i < lines.length; i++) {
            const size_t leader = start + best * lines.stride;
            const size_t rival = start + i * lines.stride;
            if (attrs->select_last_index ? !below(x, rival, leader) : below(x, leader, rival)) best = i;
        }
        y[line] = (int64_t)best;
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_arg_max_attrs, axis, INT),
                                   DNK_FIELD(dnk_arg_max_attrs, keepdims, INT),
                                   DNK_FIELD(dnk_arg_max_attrs, select_last_index, INT),
                                   {0}};
static const dnk_arg_max_attrs defaults = {.keepdims = 1};

const dnk_op dnk_op_arg_max = {.name = "ArgMax",
                               .min_inputs = 1,
                               .max_inputs = 1,
                               .fields = fields,
                               .attrs_size = sizeof(dnk_arg_max_attrs),
                               .defaults = &defaults,
                               .infer = infer,
                               .reference = reference};
