#include "ops/math/operands.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_dtype(node, 0, DNK_BOOLS, err));
    DNK_TRY(dnk_expect_alike(node, 1, DNK_ANY_DTYPE, err));
    return dnk_infer_broadcast(graph, node, node->inputs[1]->type.dtype, err);
}

/* Called with a literal size where speed matters, so that the memcpy becomes one move. */
static inline void choose(const dnk_call *call, const dnk_walk *walk, size_t size) {
    const uint8_t *condition = call->inputs[0]->data;
    uint8_t *y = call->outputs[0]->data;
    for (size_t i = 0; i < walk->length; i++) {
        const size_t side = condition[dnk_walk_at(walk, 0, i)] ? 1 : 2;
        const uint8_t *source = call->inputs[side]->data;
        memcpy(y + (walk->position + i) * size, source + dnk_walk_at(walk, side, i) * size, size);
    }
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const size_t size = dnk_dtype_size(call->outputs[0]->dtype);
    dnk_walk walk;
    DNK_TRY(dnk_walk_broadcast(&walk, call->outputs[0], call->inputs, 3, err));
    for (; walk.length > 0; dnk_walk_next(&walk)) {
        if (size == sizeof(float)) {
            choose(call, &walk, sizeof(float));
        } else {
            choose(call, &walk, size);
        }
    }
    return DNK_OK;
}

const dnk_op dnk_op_where = {.name = "Where", .min_inputs = 3, .max_inputs = 3, .infer = infer, .reference = reference};
