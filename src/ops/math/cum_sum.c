#include "ops/math/operands.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    node->outputs[0]->type = node->inputs[0]->type;
    DNK_TRY(dnk_expect_dtype(node, 0, DNK_NUMBERS, err));
    DNK_TRY(dnk_expect_dtype(node, 1, 1 << DNK_I32 | 1 << DNK_I64, err));
    return dnk_expect_count(graph, node, 1, 1, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_cum_sum_attrs *attrs = call->attrs;
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *y = call->outputs[0];
    size_t axis = 0;
    DNK_TRY(dnk_resolve_axis(dnk_load_int(call->inputs[1], 0), x->rank, &axis, err));
    const dnk_lines lines = dnk_lines_of(x, axis);
    for (size_t line = 0; line < lines.count; line++) {
        const size_t start = dnk_line_start(lines, line);
        double real = 0;
        uint64_t whole = 0;
        for (size_t i = 0; i < lines.length; i++) {
            const size_t at = start + (attrs->reverse ? lines.length - 1 - i : i) * lines.stride;
            if (dnk_dtype_is_float(x->dtype)) {
                const double sum = real + dnk_load_real(x, at);
                dnk_store_real(y, at, attrs->exclusive ? real : sum);
                real = sum;
            } else {
                const uint64_t sum = whole + (uint64_t)dnk_load_int(x, at);
                dnk_store_int(y, at, (int64_t)(attrs->exclusive ? whole : sum));
                whole = sum;
            }
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {
    DNK_FIELD(dnk_cum_sum_attrs, exclusive, INT), DNK_FIELD(dnk_cum_sum_attrs, reverse, INT), {0}};

const dnk_op dnk_op_cum_sum = {.name = "CumSum",
                               .min_inputs = 2,
                               .max_inputs = 2,
                               .fields = fields,
                               .attrs_size = sizeof(dnk_cum_sum_attrs),
                               .infer = infer,
                               .reference = reference};
