#include "graph/decoder.h"
#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const int64_t original = ((const dnk_pick_by_length_attrs *)node->attrs)->original;
    if (original < 1 || original > DNK_MAX_CONTEXT) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the original length must be from 1 to %d", DNK_MAX_CONTEXT);
    }
    DNK_TRY(dnk_infer_same_rows(graph, node, err));
    const dnk_type *rows = &node->inputs[0]->type;
    DNK_TRY(dnk_expect_type(graph, node->inputs[1], "the long rows", rows, err));
    return dnk_expect_type(graph, node->inputs[2], "the positions", &(dnk_type){DNK_I32, 1, {rows->dims[0]}}, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const int64_t original = ((const dnk_pick_by_length_attrs *)call->attrs)->original;
    const int32_t *positions = call->inputs[2]->data;
    bool is_long = false;
    for (size_t row = 0; row < call->inputs[2]->dims[0]; row++) is_long |= positions[row] >= original;
    const size_t size = dnk_tensor_bytes(call->outputs[0]);
    if (size > 0) memcpy(call->outputs[0]->data, call->inputs[is_long]->data, size);
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_pick_by_length_attrs, original, INT), {0}};

const dnk_op dnk_op_pick_by_length = {.name = "PickByLength",
                                      .min_inputs = 3,
                                      .max_inputs = 3,
                                      .fields = fields,
                                      .attrs_size = sizeof(dnk_pick_by_length_attrs),
                                      .infer = infer,
                                      .reference = reference};
