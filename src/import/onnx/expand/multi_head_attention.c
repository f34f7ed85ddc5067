/* ONNX Runtime's MultiHeadAttention, and its Attention, which also holds the projection before it. */
#include <math.h>

#include "import/onnx/expand/heads.h"

/* BOOL, to broadcast over the scores. The mask is each sequence's length, or else is positive for the keys that count,
 * [batch, keys] or [batch, queries, keys]. */
static dnk_value *unpadded_keys(const dnk_composite *node, const dnk_attend *attend, dnk_value *mask) {
    if (!mask) return NULL;
    if (mask->type.rank == 1) {
        dnk_value *lengths = dnk_attend_per_sequence(node, attend, mask);
        return DNK_EMIT(node, less, dnk_attend_key_positions(node, attend), lengths);
    }
    const dnk_dim *one = dnk_fixed(node, 1);
    dnk_value *shaped =
        DNK_EMIT_RESHAPE(node, mask, attend->batch, one, mask->type.rank == 3 ? attend->rows : one, attend->total);
    return dnk_emit_with(node, &dnk_op_greater, shaped, 0);
}

/* Sets the first output. `mask` and `bias` may be absent. */
static dnk_status attend_to(dnk_composite *node, dnk_attend *attend, dnk_value *mask, dnk_value *bias, dnk_error *err) {
    dnk_graph *graph = node->graph;
    const float penalty = dnk_attribute_real(node, "mask_filter_value", -10000);
    DNK_TRY(dnk_attend_begin(node, attend, err));
    dnk_value *scores = dnk_attend_scores(node, attend, dnk_attribute_real(node, "scale", 0));
    scores = dnk_emit_plus(node, scores, dnk_emit_widen(node, bias));
    scores = dnk_emit_plus(node, scores, dnk_attend_bias(node, scores, unpadded_keys(node, attend, mask), penalty));
    if (dnk_attribute_int(node, "unidirectional", 0) == 1) {
        dnk_value *end = dnk_dim_scalar(graph, dnk_dim_add(graph->dims, attend->past, attend->rows));
        dnk_value *aligned = DNK_EMIT(node, equal, end, dnk_dim_scalar(graph, attend->total));
        scores = dnk_emit_require(node, scores, aligned,
                                  "unidirectional attention with more or fewer new keys than queries is not supported");
        dnk_value *earlier = dnk_attend_band(node, attend, dnk_attend_query_positions(node, attend), -1, 0);
        scores = dnk_emit_plus(node, scores, dnk_attend_bias(node, scores, earlier, -INFINITY));
    }
    dnk_result_set(node, 0, dnk_heads_merge(node, dnk_attend_mix(node, attend, DNK_EMIT(node, softmax, scores))));
    return DNK_OK;
}

dnk_status dnk_expand_multi_head_attention(dnk_composite *node, dnk_error *err) {
    enum { QUERY, KEY, VALUE, BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
    if (!dnk_operand(node, KEY) || !dnk_operand(node, VALUE)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "packed keys and values are not supported");
    }
    const size_t key_rank = node->inputs[KEY]->type.rank;
    int64_t heads = 0;
    DNK_TRY(dnk_heads_attribute(node, "num_heads", &heads, err));
    DNK_TRY(dnk_operand_rank(node, QUERY, 3, 3, err));
    DNK_TRY(dnk_operand_rank(node, KEY, 3, 4, err));
    DNK_TRY(dnk_operand_rank(node, VALUE, key_rank, key_rank, err));
    DNK_TRY(dnk_operand_rank(node, BIAS, 1, 1, err));
    DNK_TRY(dnk_operand_rank(node, MASK, 1, 3, err));
    DNK_TRY(dnk_operand_rank(node, SCORE_BIAS, 4, 4, err));
    DNK_TRY(dnk_operand_refuse(node, PAST_LENGTH, "past_sequence_length", err));
    DNK_TRY(dnk_operand_refuse(node, INDIRECTION, "cache_indirection", err));

    /* Keys and values that come as heads have had their bias. */
    dnk_value *parts[] = {node->inputs[QUERY], node->inputs[KEY], node->inputs[VALUE]};
    const dnk_dim *start = dnk_fixed(node, 0);
    for (size_t i = QUERY; i <= VALUE && parts[i]->type.rank == 3; i++) {
        const dnk_dim *width = parts[i]->type.dims[2];
        dnk_value *bias = dnk_operand(node, BIAS) ? dnk_emit_part(node, node->inputs[BIAS], 0, start, width) : NULL;
        parts[i] = dnk_heads_split(node, dnk_emit_plus(node, parts[i], bias), heads);
        start = dnk_dim_add(node->graph->dims, start, width);
    }
    dnk_attend attend = {.queries = parts[QUERY],
                         .keys = parts[KEY],
                         .values = parts[VALUE],
                         .past_keys = dnk_operand(node, PAST_KEY),
                         .past_values = dnk_operand(node, PAST_VALUE)};
    DNK_TRY(attend_to(node, &attend, dnk_operand(node, MASK), dnk_operand(node, SCORE_BIAS), err));
    dnk_result_set(node, 1, attend.keys);
    dnk_result_set(node, 2, attend.values);
    return DNK_OK;
}

/* The past and the present stack keys and values along a first axis of 2. */
static dnk_value *unstack(const dnk_composite *node, dnk_value *past, int64_t index) {
    if (!past) return NULL;
    dnk_value *half = dnk_emit_part(node, past, 0, dnk_fixed(node, index), dnk_fixed(node, 1));
    return dnk_reshape_to(node->graph, half, 4, past->type.dims + 1);
}

static dnk_value *stack(const dnk_composite *node, const dnk_attend *attend) {
    dnk_value *axes = dnk_int_vector(node->graph, (int64_t[]){0}, 1);
    dnk_value *keys = dnk_unsqueeze(node->graph, node->name, attend->keys, axes);
    return dnk_emit_concat(node, 0, keys, dnk_unsqueeze(node->graph, node->name, attend->values, axes));
}

/* Splits [batch, tokens, queries + keys + values] into the three sets of heads. */
static dnk_status split_projection(dnk_composite *node, dnk_value *projected, dnk_attend *attend, dnk_error *err) {
    dnk_dims *dims = node->graph->dims;
    const dnk_ints sizes = dnk_attribute_ints(node, "qkv_hidden_sizes");
    int64_t heads = 0;
    DNK_TRY(dnk_heads_attribute(node, "num_heads", &heads, err));
    if (sizes.count != 0 && sizes.count != 3) {
        return dnk_fail(err, DNK_INVALID_MODEL, "qkv_hidden_sizes must hold three sizes");
    }
    const dnk_dim *width = node->inputs[1]->type.dims[1];
    const dnk_dim *start = dnk_fixed(node, 0);
    dnk_value **parts[] = {&attend->queries, &attend->keys, &attend->values};
    for (size_t i = 0; i < 3; i++) {
        const dnk_dim *size =
            sizes.count ? dnk_fixed(node, sizes.items[i]) : dnk_dim_div(dims, width, dnk_fixed(node, 3));
        *parts[i] = dnk_heads_split(node, dnk_emit_part(node, projected, 2, start, size), heads);
        start = dnk_dim_add(dims, start, size);
    }
    return dnk_unify_dims(node->graph, width, start, "widths of the weights and of their three parts", NULL, err);
}

dnk_status dnk_expand_projected_attention(dnk_composite *node, dnk_error *err) {
    enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };
    DNK_TRY(dnk_operand_rank(node, X, 3, 3, err));
    DNK_TRY(dnk_operand_rank(node, WEIGHTS, 2, 2, err));
    DNK_TRY(dnk_operand_rank(node, BIAS, 1, 1, err));
    DNK_TRY(dnk_operand_rank(node, MASK, 1, 3, err));
    DNK_TRY(dnk_operand_rank(node, PAST, 5, 5, err));
    DNK_TRY(dnk_operand_rank(node, SCORE_BIAS, 4, 4, err));
    DNK_TRY(dnk_operand_refuse(node, PAST_LENGTH, "past_sequence_length", err));
    DNK_TRY(dnk_attribute_fixed(node, "past_present_share_buffer", 0, err));
    DNK_TRY(dnk_attribute_fixed(node, "do_rotary", 0, err));

    dnk_value *product = DNK_EMIT(node, mat_mul, node->inputs[X], node->inputs[WEIGHTS]);
    dnk_attend attend = {0};
    DNK_TRY(split_projection(node, dnk_emit_plus(node, product, dnk_operand(node, BIAS)), &attend, err));
    attend.past_keys = unstack(node, dnk_operand(node, PAST), 0);
    attend.past_values = unstack(node, dnk_operand(node, PAST), 1);
    DNK_TRY(attend_to(node, &attend, dnk_operand(node, MASK), dnk_operand(node, SCORE_BIAS), err));
    if (dnk_result_wanted(node, 1)) node->outputs[1] = stack(node, &attend);
    return DNK_OK;
}
