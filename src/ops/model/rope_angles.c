#include <math.h>

#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_type *positions = &node->inputs[0]->type;
    size_t pairs = 0;
    if (positions->dtype != DNK_I32 || positions->rank != 1 || node->output_count != 2) {
        return dnk_fail(err, DNK_INVALID_MODEL, "it needs an I32 vector of positions, and two outputs");
    }
    DNK_TRY(dnk_expect_rows(graph, node->inputs[1], "the frequencies", &pairs, err));
    node->outputs[0]->type = (dnk_type){DNK_F32, 2, {positions->dims[0], node->inputs[1]->type.dims[0]}};
    node->outputs[1]->type = node->outputs[0]->type;
    return dnk_expect_vector(graph, node->inputs[1], "the frequencies", pairs, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_rope_angles_attrs *attrs = call->attrs;
    const int32_t *positions = call->inputs[0]->data;
    const float *frequencies = call->inputs[1]->data;
    for (size_t row = 0; row < call->inputs[0]->dims[0]; row++) {
        for (size_t pair = 0; pair < call->inputs[1]->dims[0]; pair++) {
            const double angle = (float)positions[row] * frequencies[pair];
            dnk_tensor_row(call->outputs[0], row)[pair] = (float)(cos(angle) * attrs->scale);
            dnk_tensor_row(call->outputs[1], row)[pair] = (float)(sin(angle) * attrs->scale);
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_rope_angles_attrs, scale, FLOAT), {0}};
static const dnk_rope_angles_attrs defaults = {.scale = 1};

const dnk_op dnk_op_rope_angles = {.name = "RopeAngles",
                                   .min_inputs = 2,
                                   .max_inputs = 2,
                                   .max_outputs = 2,
                                   .fields = fields,
                                   .attrs_size = sizeof defaults,
                                   .defaults = &defaults,
                                   .infer = infer,
                                   .reference = reference};
