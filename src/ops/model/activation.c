#include <inttypes.h>
#include <math.h>

#include "ops/model/formulas.h"
#include "ops/model/shapes.h"

dnk_status dnk_expect_activation(int64_t kind, dnk_error *err) {
    if (kind >= 0 && kind < DNK_ACTIVATION_COUNT) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "activation %" PRId64 " is unknown", kind);
}

double dnk_activate(dnk_activation kind, double x) {
    if (kind == DNK_SILU) return x / (1 + exp(-x));
    if (kind == DNK_GELU) return x / 2 * (1 + erf(x * M_SQRT1_2));
    return x / 2 * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_activation_attrs *attrs = node->attrs;
    DNK_TRY(dnk_infer_same_rows(graph, node, err));
    return dnk_expect_activation(attrs->kind, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_activation_attrs *attrs = call->attrs;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    const size_t count = dnk_tensor_count(call->inputs[0]);
    for (size_t i = 0; i < count; i++) y[i] = (float)dnk_activate((dnk_activation)attrs->kind, x[i]);
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_activation_attrs, kind, INT), {0}};

const dnk_op dnk_op_activation = {.name = "Activation",
                                  .min_inputs = 1,
                                  .max_inputs = 1,
                                  .row_inputs = 1U << 0,
                                  .fields = fields,
                                  .attrs_size = sizeof(dnk_activation_attrs),
                                  .infer = infer,
                                  .reference = reference};
