#include <math.h>

#include "base/size.h"
#include "graph/decoder.h"
#include "ops/model/shapes.h"

float dnk_rope_period(float theta, size_t pair, size_t pairs) {
    return (float)pow((double)theta, (double)((float)pair / (float)pairs));
}

float dnk_rope_frequency_at(const dnk_rope_by_length_attrs *attrs, const float *frequencies,
                            const float *long_frequencies, size_t pair, size_t pairs, size_t length) {
    if (length <= (size_t)attrs->original) return frequencies[pair];
    if (long_frequencies) return long_frequencies[pair];
    if (pair == 0) return 1;
    const float stretch = attrs->factor * (float)length / (float)attrs->original - (attrs->factor - 1);
    const float theta = attrs->theta * (float)pow((double)stretch, (double)pairs / (double)(pairs - 1));
    return 1 / dnk_rope_period(theta, pair, pairs);
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_rope_by_length_attrs *attrs = node->attrs;
    const dnk_value *long_frequencies = dnk_input(node, 2);
    if (attrs->original < 1 || attrs->original > DNK_MAX_CONTEXT) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the original length must be from 1 to %d", DNK_MAX_CONTEXT);
    }
    if (!long_frequencies && !(attrs->theta > 1 && attrs->factor >= 1)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "dynamic RoPE needs a theta above 1 and a factor of at least 1");
    }
    if (!node->inputs[1]->data || (long_frequencies && !long_frequencies->data)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the frequencies must be constants");
    }
    DNK_TRY(dnk_op_rope_angles.infer(graph, node, err));
    size_t pairs = 0;
    DNK_TRY(dnk_expect_rows(graph, node->inputs[1], "the frequencies", &pairs, err));
    if (pairs > DNK_MAX_HEAD_SIZE / 2) return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu pairs fit no head", pairs);
    return dnk_expect_vector(graph, long_frequencies, "the long frequencies", pairs, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_rope_by_length_attrs *attrs = call->attrs;
    const int32_t *positions = call->inputs[0]->data;
    size_t length = 0;
    for (size_t row = 0; row < call->inputs[0]->dims[0]; row++) length = dnk_max(length, (size_t)positions[row] + 1);

    const dnk_tensor *far = dnk_call_input(call, 2);
    float values[DNK_MAX_HEAD_SIZE / 2];
    dnk_tensor chosen = *call->inputs[1];
    for (size_t pair = 0; pair < chosen.dims[0]; pair++) {
        values[pair] = dnk_rope_frequency_at(attrs, chosen.data, far ? far->data : NULL, pair, chosen.dims[0], length);
    }
    chosen.data = values;
    dnk_call fixed = *call;
    fixed.attrs = &(dnk_rope_angles_attrs){length > (size_t)attrs->original ? attrs->long_scale : attrs->scale};
    fixed.inputs = (const dnk_tensor *[]){call->inputs[0], &chosen};
    fixed.input_count = 2;
    return dnk_op_rope_angles.reference(&fixed, err);
}

static const dnk_field fields[] = {
    DNK_FIELD(dnk_rope_by_length_attrs, original, INT),     DNK_FIELD(dnk_rope_by_length_attrs, scale, FLOAT),
    DNK_FIELD(dnk_rope_by_length_attrs, long_scale, FLOAT), DNK_FIELD(dnk_rope_by_length_attrs, theta, FLOAT),
    DNK_FIELD(dnk_rope_by_length_attrs, factor, FLOAT),     {0}};
static const dnk_rope_by_length_attrs defaults = {.scale = 1, .long_scale = 1};

const dnk_op dnk_op_rope_by_length = {.name = "RopeByLength",
                                      .min_inputs = 2,
                                      .max_inputs = 3,
                                      .max_outputs = 2,
                                      .fields = fields,
                                      .attrs_size = sizeof defaults,
                                      .defaults = &defaults,
                                      .infer = infer,
                                      .reference = reference};
