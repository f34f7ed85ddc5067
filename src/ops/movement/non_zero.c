#include "ops/movement/indexing.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_dim_list found = ((const dnk_non_zero_attrs *)node->attrs)->found;
    const dnk_type *x = &node->inputs[0]->type;
    if (found.count != 1 || !dnk_dim_is_symbol(found.items[0], NULL)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "'found' must be one symbol");
    }
    /* The minimum changes no value. It lets the memory plan bound the result by whatever bounds the input. */
    const dnk_dim *count = dnk_dim_min(graph->dims, found.items[0], dnk_type_count(graph->dims, x));
    node->outputs[0]->type = (dnk_type){DNK_I64, 2, {dnk_dim_constant(graph->dims, (int64_t)x->rank), count}};
    return DNK_OK;
}

static size_t measure(const dnk_call *call) {
    const size_t count = dnk_tensor_count(call->inputs[0]);
    size_t found = 0;
    for (size_t i = 0; i < count; i++) found += dnk_load_real(call->inputs[0], i) != 0;
    return found;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *y = call->outputs[0];
    const size_t count = dnk_tensor_count(x);
    size_t found = 0;
    for (size_t i = 0; i < count && found < y->dims[1]; i++) {
        if (dnk_load_real(x, i) == 0) continue;
        size_t rest = i;
        for (size_t axis = x->rank; axis-- > 0; rest /= x->dims[axis]) {
            dnk_store_int(y, axis * y->dims[1] + found, (int64_t)(rest % x->dims[axis]));
        }
        found++;
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_non_zero_attrs, found, DIMS), {0}};

const dnk_op dnk_op_non_zero = {.name = "NonZero",
                                .min_inputs = 1,
                                .max_inputs = 1,
                                .fields = fields,
                                .attrs_size = sizeof(dnk_non_zero_attrs),
                                .infer = infer,
                                .reference = reference,
                                .measure = measure};
