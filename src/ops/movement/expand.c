#include <inttypes.h>

#include "ops/movement/indexing.h"
#include "ops/walk.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_type *x = &node->inputs[0]->type;
    dnk_type shape;
    DNK_TRY(dnk_known_shape(graph, node->inputs[1], "shape", &shape, err));
    shape.dtype = x->dtype;
    return dnk_broadcast_types(graph, x, &shape, &node->outputs[0]->type, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *y = call->outputs[0];
    const size_t count = dnk_tensor_count(call->inputs[1]);
    for (size_t i = 0; i < count; i++) {
        const int64_t asked = dnk_load_int(call->inputs[1], i);
        const size_t size = y->dims[y->rank - count + i];
        if (asked == 1 || asked == (int64_t)size) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the sizes %zu and %" PRId64 " do not broadcast", size, asked);
    }
    dnk_walk walk;
    DNK_TRY(dnk_walk_broadcast(&walk, y, call->inputs, 1, err));
    dnk_walk_copy(&walk, call->inputs[0]->data, y);
    return DNK_OK;
}

const dnk_op dnk_op_expand = {
    .name = "Expand", .min_inputs = 2, .max_inputs = 2, .infer = infer, .reference = reference};
