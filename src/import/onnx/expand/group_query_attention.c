/* ONNX Runtime's GroupQueryAttention. There, the input seqlens_k says where each sequence's new tokens go in a buffer
 * that may be longer than they need. Here the present is the past and then the new tokens, so a run is refused unless
 * the two agree: every sequence fills the past and the new tokens, or else there is no past, and short sequences
 * end in padding. Where the lengths are known at load, no check is left in the graph. */
#include <math.h>

#include "base/size.h"
#include "graph/decoder.h"
#include "import/onnx/expand/heads.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COS,
    SIN,
    POSITION_IDS,
    BIAS,
    HEAD_SINK,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_GAIN,
    KEY_GAIN,
    QUERY_LENGTHS
};

static dnk_status check_options(dnk_composite *node, dnk_error *err) {
    if (!dnk_operand(node, LAST_POSITIONS) || !dnk_operand(node, TOTAL_LENGTH)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "seqlens_k or total_sequence_length is missing");
    }
    if (!node->inputs[KEY] != !node->inputs[VALUE] || !dnk_operand(node, QUERY_GAIN) != !dnk_operand(node, KEY_GAIN)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "key and value must come together, and so must the two norm weights");
    }
    if (!dnk_str_is(dnk_attribute_text(node, "k_quant_type", "NONE"), "NONE") ||
        !dnk_str_is(dnk_attribute_text(node, "v_quant_type", "NONE"), "NONE")) {
        return dnk_fail(err, DNK_UNSUPPORTED, "a quantized cache (k_quant_type, v_quant_type) is not supported");
    }
    static const size_t ranks[][2] = {{QUERY, 3}, {KEY, 3},          {VALUE, 3}, {PAST_KEY, 4},   {COS, 2},
                                      {SIN, 2},   {POSITION_IDS, 2}, {BIAS, 4},  {QUERY_GAIN, 1}, {KEY_GAIN, 1}};
    for (size_t i = 0; i < DNK_COUNT_OF(ranks); i++) {
        DNK_TRY(dnk_operand_rank(node, ranks[i][0], ranks[i][1], ranks[i][1], err));
    }
    DNK_TRY(dnk_operand_refuse(node, KEY_SCALE, "k_scale", err));
    DNK_TRY(dnk_operand_refuse(node, VALUE_SCALE, "v_scale", err));
    DNK_TRY(dnk_operand_refuse(node, QUERY_LENGTHS, "query_seqlens", err));
    DNK_TRY(dnk_attribute_fixed(node, "kv_cache_bit_width", 0, err));
    DNK_TRY(dnk_attribute_fixed(node, "causal", 1, err));
    return dnk_attribute_fixed(node, "qk_output", 0, err);
}

/* A windowed cache changes which rows the caller's buffers hold, and not what is attended to. A decoder's cache is
 * ours to lay out, so it may go on as if the past were whole. */
static dnk_status check_windowed_cache(dnk_composite *node, int64_t window, const dnk_dim *past, dnk_error *err) {
    if (dnk_attribute_int(node, "sliding_window_cache", 0) == 0) return DNK_OK;
    const dnk_dim *total = dnk_dim_add(node->graph->dims, past, node->inputs[QUERY]->type.dims[1]);
    if (window > 0 && !dnk_operand(node, BIAS) && dnk_decoder_is_total(node->graph, total)) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED,
                    "sliding_window_cache is supported only in a language model, with a local_window_size and no "
                    "attention_bias; GenAI's builder leaves it out with windowed_kv_cache=false");
}

static dnk_value *equals(const dnk_composite *node, dnk_value *numbers, const dnk_dim *size) {
    return DNK_EMIT(node, equal, dnk_emit_cast(node, numbers, DNK_I64), dnk_dim_scalar(node->graph, size));
}

/* Passes x on in the runs whose lengths the expansion can honour. */
static dnk_value *check_lengths(const dnk_composite *node, dnk_value *x, const dnk_dim *past) {
    dnk_graph *graph = node->graph;
    const dnk_dim *rows = node->inputs[QUERY]->type.dims[1];
    const dnk_dim *total = dnk_dim_add(graph->dims, past, rows);
    x = dnk_emit_require(node, x, equals(node, node->inputs[TOTAL_LENGTH], total),
                         "total_sequence_length is not the past plus the new tokens; GroupQueryAttention with a past "
                         "buffer that is longer than its contents is not supported");
    if (node->inputs[KEY]) {
        x = dnk_emit_require(node, x, equals(node, dnk_dim_scalar(graph, node->inputs[KEY]->type.dims[1]), rows),
                             "GroupQueryAttention with more or fewer new keys than queries is not supported");
    }
    dnk_value *last = dnk_emit_cast(node, node->inputs[LAST_POSITIONS], DNK_I64);
    dnk_value *full = equals(node, last, dnk_dim_sub(graph->dims, total, dnk_fixed(node, 1)));
    dnk_value *within = DNK_EMIT(node, less, last, dnk_dim_scalar(graph, rows));
    within = dnk_attend_both(node, within, dnk_emit_with(node, &dnk_op_greater_or_equal, last, 0));
    dnk_value *padded = dnk_attend_both(node, within, equals(node, dnk_int_scalar(graph, 0), past));
    return dnk_emit_require(node, x, DNK_FOLD(graph, &dnk_op_or, node->name, NULL, full, padded),
                            "seqlens_k is not the past plus the new tokens, less 1; GroupQueryAttention with a past "
                            "and sequences of unequal length is not supported");
}

/* Without a key and a value, the query holds all three, one after another. */
static dnk_status split(dnk_composite *node, dnk_attend *attend, dnk_error *err) {
    dnk_dims *dims = node->graph->dims;
    int64_t heads[3];
    DNK_TRY(dnk_heads_attribute(node, "num_heads", &heads[QUERY], err));
    DNK_TRY(dnk_heads_attribute(node, "kv_num_heads", &heads[KEY], err));
    heads[VALUE] = heads[KEY];
    const bool packed = !node->inputs[KEY];
    const dnk_dim *width = node->inputs[QUERY]->type.dims[2];
    const dnk_dim *head_size = dnk_dim_div(dims, width, dnk_fixed(node, heads[QUERY] + 2 * heads[KEY]));
    const dnk_dim *start = dnk_fixed(node, 0);
    dnk_value **parts[] = {&attend->queries, &attend->keys, &attend->values};
    for (size_t i = QUERY; i <= VALUE; i++) {
        const dnk_dim *size = dnk_dim_mul(dims, head_size, dnk_fixed(node, heads[i]));
        dnk_value *flat = packed ? dnk_emit_part(node, node->inputs[QUERY], 2, start, size) : node->inputs[i];
        *parts[i] = dnk_heads_split(node, flat, heads[i]);
        start = dnk_dim_add(dims, start, size);
    }
    return packed ? dnk_unify_dims(node->graph, width, start, "widths of the packed query and of its heads", NULL, err)
                  : DNK_OK;
}

static void normalise(dnk_composite *node, dnk_attend *attend) {
    const float shared = dnk_attribute_real(node, "qk_norm_epsilon", 1e-6F);
    const float query_epsilon = dnk_attribute_real(node, "q_norm_epsilon", shared);
    const float key_epsilon = dnk_attribute_real(node, "k_norm_epsilon", shared);
    if (!dnk_operand(node, QUERY_GAIN)) return;
    attend->queries = dnk_emit_rms_norm(node, attend->queries, node->inputs[QUERY_GAIN], query_epsilon);
    attend->keys = dnk_emit_rms_norm(node, attend->keys, node->inputs[KEY_GAIN], key_epsilon);
}

/* With no past, ONNX Runtime reads only the first of position_ids, and counts on from it. */
static dnk_value *rotary_positions(const dnk_composite *node, const dnk_dim *past) {
    dnk_value *counted = dnk_emit_range(node, past, node->inputs[QUERY]->type.dims[1]);
    dnk_value *given = dnk_operand(node, POSITION_IDS);
    if (!given) return counted;
    dnk_value *first = given;
    for (int64_t axis = 0; axis < 2; axis++) {
        first = dnk_emit_part(node, first, axis, dnk_fixed(node, 0), dnk_fixed(node, 1));
    }
    dnk_value *from_first = DNK_EMIT(node, add, counted, first);
    return DNK_EMIT(node, where, equals(node, dnk_int_scalar(node->graph, 0), past), from_first, given);
}

static dnk_status rotate(dnk_composite *node, dnk_attend *attend, const dnk_dim *past, dnk_error *err) {
    const bool interleaved = dnk_attribute_int(node, "rotary_interleaved", 0) == 1;
    if (dnk_attribute_int(node, "do_rotary", 0) != 1) return DNK_OK;
    if (!dnk_operand(node, COS) || !dnk_operand(node, SIN)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "do_rotary needs cos_cache and sin_cache");
    }
    dnk_value *positions = rotary_positions(node, past);
    dnk_value *cosines = DNK_EMIT(node, gather, node->inputs[COS], positions);
    dnk_value *sines = DNK_EMIT(node, gather, node->inputs[SIN], positions);
    attend->queries = dnk_heads_rotate(node, attend->queries, cosines, sines, interleaved);
    attend->keys = dnk_heads_rotate(node, attend->keys, cosines, sines, interleaved);
    return DNK_OK;
}

/* A sink is one more score in each row, whose weight goes to no value. smooth_softmax is a sink of 0. */
static dnk_value *weigh(dnk_composite *node, const dnk_attend *attend, dnk_value *scores) {
    const bool smooth = dnk_attribute_int(node, "smooth_softmax", 0) == 1;
    dnk_value *sinks = dnk_operand(node, HEAD_SINK);
    if (!scores || (!smooth && !sinks)) return DNK_EMIT(node, softmax, scores);
    const dnk_dim *one = dnk_fixed(node, 1);
    const dnk_dim *column[] = {attend->batch, scores->type.dims[DNK_AXIS_HEADS], attend->rows, one};
    sinks = sinks ? DNK_EMIT_RESHAPE(node, dnk_emit_widen(node, sinks), column[1], one, one)
                  : dnk_scalar(node->graph, scores->type.dtype, 0);
    dnk_value *extended = dnk_emit_concat(node, -1, scores, dnk_expand_to(node->graph, node->name, sinks, 4, column));
    return dnk_emit_part(node, DNK_EMIT(node, softmax, extended), -1, dnk_fixed(node, 0), attend->total);
}

dnk_status dnk_expand_group_query_attention(dnk_composite *node, dnk_error *err) {
    const int64_t window = dnk_attribute_int(node, "local_window_size", -1); /* Counts the query's own token. */
    if (window == 0) return dnk_fail(err, DNK_UNSUPPORTED, "local_window_size = 0 is not supported");
    DNK_TRY(check_options(node, err));
    dnk_attend attend = {.past_keys = node->inputs[PAST_KEY], .past_values = node->inputs[PAST_VALUE]};
    const dnk_dim *past = attend.past_keys ? attend.past_keys->type.dims[DNK_AXIS_TOKENS] : dnk_fixed(node, 0);
    DNK_TRY(check_windowed_cache(node, window, past, err));
    DNK_TRY(split(node, &attend, err));
    attend.keys = check_lengths(node, attend.keys, past);
    attend.values = check_lengths(node, attend.values, past);
    normalise(node, &attend);
    DNK_TRY(rotate(node, &attend, past, err));
    DNK_TRY(dnk_attend_begin(node, &attend, err));

    dnk_value *scores = dnk_attend_scores(node, &attend, dnk_attribute_real(node, "scale", 0));
    scores = dnk_attend_softcap(node, scores, dnk_attribute_real(node, "softcap", 0));
    scores = dnk_emit_plus(node, scores, dnk_emit_widen(node, dnk_operand(node, BIAS)));
    dnk_value *allowed =
        dnk_attend_band(node, &attend, dnk_attend_query_positions(node, &attend), window < 0 ? -1 : window - 1, 0);
    scores = dnk_emit_plus(node, scores, dnk_attend_bias(node, scores, allowed, -INFINITY));
    dnk_result_set(node, 0, dnk_heads_merge(node, dnk_attend_mix(node, &attend, weigh(node, &attend, scores))));
    dnk_result_set(node, 1, attend.keys);
    dnk_result_set(node, 2, attend.values);
    return DNK_OK;
}
