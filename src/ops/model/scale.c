#include "ops/model/shapes.h"

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_scale_attrs *attrs = call->attrs;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    const size_t count = dnk_tensor_count(call->inputs[0]);
    for (size_t i = 0; i < count; i++) y[i] = x[i] * attrs->factor;
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_scale_attrs, factor, FLOAT), {0}};
static const dnk_scale_attrs defaults = {.factor = 1};

const dnk_op dnk_op_scale = {.name = "Scale",
                             .min_inputs = 1,
                             .max_inputs = 1,
                             .row_inputs = 1U << 0,
                             .fields = fields,
                             .attrs_size = sizeof defaults,
                             .defaults = &defaults,
                             .infer = dnk_infer_same_rows,
                             .reference = reference};
