#include "ops/math/operands.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_cast_attrs *attrs = node->attrs;
    if (attrs->to < 0 || attrs->to >= DNK_DTYPE_COUNT) return dnk_fail(err, DNK_INVALID_MODEL, "'to' is not a type");
    return dnk_infer_broadcast(graph, node, (dnk_dtype)attrs->to, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_tensor *x = call->inputs[0];
    const dnk_tensor *y = call->outputs[0];
    const size_t count = dnk_tensor_count(x);
    if (count == 0) return DNK_OK;
    if (dnk_dtype_is_float(x->dtype) && y->dtype == DNK_F32) {
        dnk_floats_load(x->dtype, x->data, 0, count, y->data);
    } else if (dnk_dtype_is_float(x->dtype) || (x->dtype == DNK_U64 && dnk_dtype_is_float(y->dtype))) {
        for (size_t i = 0; i < count; i++) dnk_store_real(y, i, dnk_load_real(x, i));
    } else {
        for (size_t i = 0; i < count; i++) dnk_store_int(y, i, dnk_load_int(x, i));
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_cast_attrs, to, INT), {0}};

const dnk_op dnk_op_cast = {.name = "Cast",
                            .min_inputs = 1,
                            .max_inputs = 1,
                            .fields = fields,
                            .attrs_size = sizeof(dnk_cast_attrs),
                            .infer = infer,
                            .reference = reference};
