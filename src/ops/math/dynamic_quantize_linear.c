/* DynamicQuantizeLinear spreads the 256 codes over the range of x, widened to hold zero. The arithmetic is F32, as
 * ONNX defines it. */
#include <math.h>

#include "ops/math/operands.h"

enum { CODES, SCALE, ZERO_POINT, OUTPUT_COUNT };

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    if (node->output_count != OUTPUT_COUNT) return dnk_fail(err, DNK_INVALID_MODEL, "it must have three outputs");
    DNK_TRY(dnk_expect_dtype(node, 0, 1 << DNK_F32, err));
    node->outputs[SCALE]->type = (dnk_type){.dtype = DNK_F32};
    node->outputs[ZERO_POINT]->type = (dnk_type){.dtype = DNK_U8};
    return dnk_infer_broadcast(graph, node, DNK_U8, err);
}

/* NaN becomes 0. */
static uint8_t saturate(float code) {
    return (uint8_t)fminf(fmaxf(code, 0), UINT8_MAX);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const float *x = call->inputs[0]->data;
    const size_t count = dnk_tensor_count(call->inputs[0]);
    float low = 0;
    float high = 0;
    for (size_t i = 0; i < count; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    const float scale = low == high ? 1 : (high - low) / UINT8_MAX;
    const uint8_t zero = saturate(nearbyintf(-low / scale));
    uint8_t *codes = call->outputs[CODES]->data;
    for (size_t i = 0; i < count; i++) codes[i] = saturate(nearbyintf(x[i] / scale) + (float)zero);
    dnk_store_real(call->outputs[SCALE], 0, scale);
    dnk_store_int(call->outputs[ZERO_POINT], 0, zero);
    return DNK_OK;
}

const dnk_op dnk_op_dynamic_quantize_linear = {.name = "DynamicQuantizeLinear",
                                               .min_inputs = 1,
                                               .max_inputs = 1,
                                               .max_outputs = OUTPUT_COUNT,
                                               .infer = infer,
                                               .reference = reference};
