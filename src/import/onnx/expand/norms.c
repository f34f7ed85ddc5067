/* Layer and RMS normalisation, alone and after the sums that ONNX Runtime fuses with them. */
#include "import/onnx/expand/build.h"

#define ONNX_EPSILON 1e-5F
#define MICROSOFT_EPSILON 1e-12F

typedef struct norm {
    bool centred;
    size_t axis; /* The first of those that the statistics span. */
    float epsilon;
    dnk_dtype stash; /* The type of the statistics. */
    dnk_value *gain;
    dnk_value *bias; /* May be absent. */
} norm;

typedef struct normalised {
    dnk_value *y;
    dnk_value *mean; /* NULL unless the norm is centred. */
    dnk_value *deviation;
} normalised;

static dnk_value *mean_from(const dnk_composite *node, dnk_value *x, size_t first_axis) {
    return x ? DNK_EMIT(node, reduce_mean, x, dnk_emit_axes(node, first_axis, x->type.rank)) : NULL;
}

static normalised normalise(const dnk_composite *node, dnk_value *x, const norm *form) {
    normalised result = {0};
    x = dnk_emit_cast(node, x, form->stash);
    if (form->centred) {
        result.mean = mean_from(node, x, form->axis);
        x = DNK_EMIT(node, sub, x, result.mean);
    }
    dnk_value *variance = mean_from(node, DNK_EMIT(node, mul, x, x), form->axis);
    result.deviation = DNK_EMIT(node, sqrt, dnk_emit_with(node, &dnk_op_add, variance, form->epsilon));
    dnk_value *unit = dnk_emit_cast(node, DNK_EMIT(node, div, x, result.deviation), form->gain->type.dtype);
    result.y = dnk_emit_plus(node, DNK_EMIT(node, mul, unit, form->gain), form->bias);
    return result;
}

static void set_inverse_deviation(const dnk_composite *node, size_t output, const normalised *result) {
    if (dnk_result_wanted(node, output)) node->outputs[output] = DNK_EMIT(node, reciprocal, result->deviation);
}

dnk_value *dnk_emit_rms_norm(const dnk_composite *node, dnk_value *x, dnk_value *gain, float epsilon) {
    if (!x) return NULL;
    const norm form = {.axis = x->type.rank - 1, .epsilon = epsilon, .stash = DNK_F32, .gain = gain};
    return normalise(node, x, &form).y;
}

/* (x, gain, bias?) -> y, the mean if it is centred, and 1 / deviation */
static dnk_status expand_plain(dnk_composite *node, bool centred, dnk_error *err) {
    const size_t rank = node->inputs[0]->type.rank;
    norm form = {.centred = centred,
                 .epsilon = dnk_attribute_real(node, "epsilon", ONNX_EPSILON),
                 .stash = DNK_F32,
                 .gain = node->inputs[1],
                 .bias = dnk_operand(node, 2)};
    DNK_TRY(dnk_resolve_axis(dnk_attribute_int(node, "axis", -1), rank, &form.axis, err));
    DNK_TRY(dnk_attribute_dtype(node, "stash_type", &form.stash, err));
    DNK_TRY(dnk_operand_rank(node, 1, 0, rank, err));
    DNK_TRY(dnk_operand_rank(node, 2, 0, rank, err));
    const normalised result = normalise(node, node->inputs[0], &form);
    dnk_result_set(node, 0, result.y);
    dnk_result_set(node, 1, result.mean);
    set_inverse_deviation(node, centred ? 2 : 1, &result);
    return DNK_OK;
}

dnk_status dnk_expand_layer_norm(dnk_composite *node, dnk_error *err) {
    return expand_plain(node, true, err);
}

dnk_status dnk_expand_rms_norm(dnk_composite *node, dnk_error *err) {
    return expand_plain(node, false, err);
}

/* (x, skip, gain, the norm's bias? if it is centred, bias?) -> y, the mean, 1 / deviation, and x + bias + skip.
 * The bias is added first, as it belongs to the projection that made x. */
static dnk_status expand_skip(dnk_composite *node, bool centred, dnk_error *err) {
    const size_t rank = node->inputs[0]->type.rank;
    DNK_TRY(dnk_operand_rank(node, 0, 2, 3, err));
    DNK_TRY(dnk_operand_rank(node, 1, 2, rank, err));
    for (size_t vector = 2; vector < node->input_count; vector++) DNK_TRY(dnk_operand_rank(node, vector, 1, 1, err));
    const norm form = {.centred = centred,
                       .axis = rank - 1,
                       .epsilon = dnk_attribute_real(node, "epsilon", MICROSOFT_EPSILON),
                       .stash = DNK_F32,
                       .gain = node->inputs[2],
                       .bias = centred ? dnk_operand(node, 3) : NULL};
    dnk_value *biased = dnk_emit_plus(node, node->inputs[0], dnk_operand(node, centred ? 4 : 3));
    dnk_value *sum = DNK_EMIT(node, add, biased, node->inputs[1]);
    const normalised result = normalise(node, sum, &form);
    dnk_result_set(node, 0, result.y);
    dnk_result_set(node, 1, result.mean);
    set_inverse_deviation(node, 2, &result);
    dnk_result_set(node, 3, sum);
    return DNK_OK;
}

dnk_status dnk_expand_skip_layer_norm(dnk_composite *node, dnk_error *err) {
    return expand_skip(node, true, err);
}

dnk_status dnk_expand_skip_rms_norm(dnk_composite *node, dnk_error *err) {
    return expand_skip(node, false, err);
}

enum { IDS, SEGMENT_IDS, WORDS, PLACES, SEGMENTS, GAIN, BIAS, MASK, POSITION_IDS };

/* I32 [batch]: the ones in each row of the mask, or zeros if there is no mask. */
static dnk_value *mask_lengths(const dnk_composite *node) {
    dnk_graph *graph = node->graph;
    dnk_value *mask = dnk_operand(node, MASK);
    if (!mask) return dnk_expand_to(graph, node->name, dnk_scalar(graph, DNK_I32, 0), 1, node->inputs[IDS]->type.dims);
    const dnk_reduce_attrs attrs = {.keepdims = 0};
    dnk_value *ones = dnk_emit_cast(node, dnk_emit_with(node, &dnk_op_equal, mask, 1), DNK_I32);
    return DNK_FOLD(graph, &dnk_op_reduce_sum, node->name, &attrs, ones, dnk_int_vector(graph, (int64_t[]){1}, 1));
}

/* The norm of the sum of word, position and segment embeddings -> y, the mask's lengths, and the sum */
dnk_status dnk_expand_embed_layer_norm(dnk_composite *node, dnk_error *err) {
    static const size_t ranks[] = {2, 2, 2, 2, 2, 1, 1, 2, 2};
    for (size_t i = IDS; i <= POSITION_IDS; i++) DNK_TRY(dnk_operand_rank(node, i, ranks[i], ranks[i], err));
    if (!dnk_operand(node, WORDS) || !dnk_operand(node, PLACES) || !dnk_operand(node, GAIN) ||
        !dnk_operand(node, SEGMENT_IDS) != !dnk_operand(node, SEGMENTS)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "an embedding table, its ids or gamma is missing");
    }
    dnk_attribute_int(node, "mask_index_type", 0); /* Only a hint for shape inference. */
    dnk_value *const *inputs = node->inputs;
    dnk_value *positions = dnk_operand(node, POSITION_IDS);
    if (!positions) positions = dnk_emit_range(node, dnk_fixed(node, 0), inputs[IDS]->type.dims[1]);

    dnk_value *sum = DNK_EMIT(node, gather, inputs[WORDS], inputs[IDS]);
    sum = dnk_emit_plus(node, sum, DNK_EMIT(node, gather, inputs[PLACES], positions));
    if (inputs[SEGMENTS]) sum = dnk_emit_plus(node, sum, DNK_EMIT(node, gather, inputs[SEGMENTS], inputs[SEGMENT_IDS]));
    const norm form = {.centred = true,
                       .axis = 2,
                       .epsilon = dnk_attribute_real(node, "epsilon", MICROSOFT_EPSILON),
                       .stash = DNK_F32,
                       .gain = inputs[GAIN],
                       .bias = dnk_operand(node, BIAS)};
    dnk_result_set(node, 0, normalise(node, sum, &form).y);
    if (dnk_result_wanted(node, 1)) node->outputs[1] = mask_lengths(node);
    dnk_result_set(node, 2, sum);
    return DNK_OK;
}
