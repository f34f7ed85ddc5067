/* Clip = min(max(x, low), high), so the upper bound wins where the two cross. */
#include "ops/math/operands.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    node->outputs[0]->type = node->inputs[0]->type;
    DNK_TRY(dnk_expect_count(graph, node, 1, 1, err));
    DNK_TRY(dnk_expect_count(graph, node, 2, 1, err));
    return dnk_expect_alike(node, 0, DNK_NUMBERS, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_tensor *low = dnk_call_input(call, 1);
    const dnk_tensor *high = dnk_call_input(call, 2);
    const dnk_tensor *y = call->outputs[0];
    const size_t size = dnk_dtype_size(y->dtype);
    const size_t count = dnk_tensor_count(y);
    dnk_copy_elements(call->inputs[0], y);
    for (size_t i = 0; i < count; i++) {
        if (low && dnk_element_less(y, i, low, 0)) memcpy(dnk_element_at(y, i), low->data, size);
        if (high && dnk_element_less(high, 0, y, i)) memcpy(dnk_element_at(y, i), high->data, size);
    }
    return DNK_OK;
}

const dnk_op dnk_op_clip = {.name = "Clip", .min_inputs = 1, .max_inputs = 3, .infer = infer, .reference = reference};
