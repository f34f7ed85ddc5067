#include "ops/math/operands.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    (void)graph;
    const dnk_require_attrs *attrs = node->attrs;
    if (!attrs->message) return dnk_fail(err, DNK_INVALID_MODEL, "it has no message");
    node->outputs[0]->type = node->inputs[0]->type;
    return dnk_expect_dtype(node, 1, DNK_BOOLS, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_require_attrs *attrs = call->attrs;
    const size_t count = dnk_tensor_count(call->inputs[1]);
    if (count > 0 && memchr(call->inputs[1]->data, 0, count)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "%s", attrs->message);
    }
    dnk_copy_elements(call->inputs[0], call->outputs[0]);
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_require_attrs, message, STRING), {0}};

const dnk_op dnk_op_require = {.name = "Require",
                               .min_inputs = 2,
                               .max_inputs = 2,
                               .fields = fields,
                               .attrs_size = sizeof(dnk_require_attrs),
                               .infer = infer,
                               .reference = reference};
