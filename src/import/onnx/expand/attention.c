/* ONNX's Attention, from opset 23 on. */
#include <math.h>

#include "import/onnx/expand/heads.h"

enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
enum { Y, PRESENT_KEY, PRESENT_VALUE, SCORES };

/* The values of qk_matmul_output_mode. */
enum { SCALED, CAPPED, MASKED, WEIGHTS, STAGE_COUNT };

static dnk_status begin(dnk_composite *node, dnk_attend *attend, dnk_error *err) {
    dnk_value *const *inputs = node->inputs;
    const size_t rank = inputs[Q]->type.rank;
    int64_t heads = dnk_attribute_int(node, "q_num_heads", 0);
    int64_t key_heads = dnk_attribute_int(node, "kv_num_heads", 0);
    DNK_TRY(dnk_operand_rank(node, Q, 3, 4, err));
    DNK_TRY(dnk_operand_rank(node, K, rank, rank, err));
    DNK_TRY(dnk_operand_rank(node, V, rank, rank, err));
    DNK_TRY(dnk_operand_rank(node, MASK, 1, 4, err));
    if (dnk_operand(node, PAST_KEY)) DNK_TRY(dnk_operand_refuse(node, LENGTHS, "nonpad_kv_seqlen beside a past", err));
    *attend = (dnk_attend){.queries = inputs[Q],
                           .keys = inputs[K],
                           .values = inputs[V],
                           .past_keys = dnk_operand(node, PAST_KEY),
                           .past_values = dnk_operand(node, PAST_VALUE)};
    if (rank == 3) {
        DNK_TRY(dnk_heads_attribute(node, "q_num_heads", &heads, err));
        DNK_TRY(dnk_heads_attribute(node, "kv_num_heads", &key_heads, err));
        attend->queries = dnk_heads_split(node, inputs[Q], heads);
        attend->keys = dnk_heads_split(node, inputs[K], key_heads);
        attend->values = dnk_heads_split(node, inputs[V], key_heads);
    }
    return dnk_attend_begin(node, attend, err);
}

/* The mask as a bias. Keys past its end are shut out, so its last axis does not broadcast. */
static dnk_value *given_bias(const dnk_composite *node, const dnk_attend *attend, const dnk_value *scores) {
    dnk_graph *graph = node->graph;
    dnk_value *mask = dnk_operand(node, MASK);
    if (!mask || !scores) return NULL;
    dnk_value *bias = mask->type.dtype == DNK_BOOL ? dnk_attend_bias(node, scores, mask, -INFINITY)
                                                   : dnk_emit_cast(node, mask, scores->type.dtype);
    dnk_type rest = mask->type;
    const dnk_dim **length = &rest.dims[rest.rank - 1];
    *length = dnk_dim_max(graph->dims, dnk_dim_sub(graph->dims, attend->total, *length), dnk_fixed(node, 0));
    if (dnk_dim_is(*length, 0)) return bias;
    dnk_value *shut = dnk_scalar(graph, scores->type.dtype, -INFINITY);
    return dnk_emit_concat(node, -1, bias, dnk_expand_to(graph, node->name, shut, rest.rank, rest.dims));
}

/* Which keys the causal rule, the window and the lengths allow; NULL for all. With lengths, the queries are each
 * sequence's last tokens. */
static dnk_value *allowed_keys(dnk_composite *node, const dnk_attend *attend) {
    const int64_t before = dnk_attribute_int(node, "left_window_size", -1);
    const int64_t right = dnk_attribute_int(node, "right_window_size", -1);
    const int64_t after = dnk_attribute_int(node, "is_causal", 0) ? 0 : right;
    dnk_value *positions = dnk_attend_query_positions(node, attend);
    if (!dnk_operand(node, LENGTHS)) return dnk_attend_band(node, attend, positions, before, after);

    dnk_value *lengths = dnk_attend_per_sequence(node, attend, node->inputs[LENGTHS]);
    dnk_value *first = DNK_EMIT(node, sub, lengths, dnk_dim_scalar(node->graph, attend->rows));
    dnk_value *band = dnk_attend_band(node, attend, DNK_EMIT(node, add, positions, first), before, after);
    return dnk_attend_both(node, band, DNK_EMIT(node, less, dnk_attend_key_positions(node, attend), lengths));
}

/* A query that may see no key gets weights of 0, where Softmax has given it NaN. The IsNaN changes no
 * result, but lets a pass that knows the weights to be finite drop the guard without reasoning about the mask. */
static dnk_value *clear_blind_rows(const dnk_composite *node, dnk_value *weights, dnk_value *bias) {
    if (!weights) return NULL;
    dnk_value *best = DNK_EMIT(node, reduce_max, bias, dnk_int_vector(node->graph, (int64_t[]){-1}, 1));
    dnk_value *shut = dnk_emit_with(node, &dnk_op_equal, best, -INFINITY);
    dnk_value *blind = dnk_attend_both(node, shut, DNK_EMIT(node, is_nan, weights));
    return DNK_EMIT(node, where, blind, dnk_scalar(node->graph, weights->type.dtype, 0), weights);
}

dnk_status dnk_expand_attention(dnk_composite *node, dnk_error *err) {
    const int64_t shown = dnk_attribute_int(node, "qk_matmul_output_mode", SCALED);
    const float scale = dnk_attribute_real(node, "scale", NAN);
    if (shown < 0 || shown >= STAGE_COUNT) {
        return dnk_fail(err, DNK_INVALID_MODEL, "qk_matmul_output_mode must be from 0 to 3");
    }
    if (scale <= 0) return dnk_fail(err, DNK_UNSUPPORTED, "a scale that is not positive is not supported");
    dnk_attend attend;
    DNK_TRY(begin(node, &attend, err));

    dnk_value *stages[STAGE_COUNT];
    stages[SCALED] = dnk_attend_scores(node, &attend, isnan(scale) ? 0 : scale);
    stages[CAPPED] = dnk_attend_softcap(node, stages[SCALED], dnk_attribute_real(node, "softcap", 0));
    dnk_value *given = given_bias(node, &attend, stages[CAPPED]);
    dnk_value *implied = dnk_attend_bias(node, stages[CAPPED], allowed_keys(node, &attend), -INFINITY);
    dnk_value *bias = given ? dnk_emit_plus(node, given, implied) : implied;
    stages[MASKED] = dnk_emit_plus(node, stages[CAPPED], bias);
    if (!stages[MASKED]) return dnk_graph_status(node->graph, err);

    const dnk_dtype dtype = stages[MASKED]->type.dtype;
    dnk_dtype precision = dtype;
    DNK_TRY(dnk_attribute_dtype(node, "softmax_precision", &precision, err));
    stages[WEIGHTS] =
        dnk_emit_cast(node, DNK_EMIT(node, softmax, dnk_emit_cast(node, stages[MASKED], precision)), dtype);
    /* Otherwise every query sees the first key. */
    if (given || dnk_operand(node, LENGTHS) || dnk_attribute_int(node, "left_window_size", -1) >= 0) {
        stages[WEIGHTS] = clear_blind_rows(node, stages[WEIGHTS], bias);
    }

    dnk_value *y = dnk_attend_mix(node, &attend, stages[WEIGHTS]);
    dnk_result_set(node, Y, node->inputs[Q]->type.rank == 3 ? dnk_heads_merge(node, y) : y);
    dnk_result_set(node, PRESENT_KEY, attend.keys);
    dnk_result_set(node, PRESENT_VALUE, attend.values);
    if (dnk_result_wanted(node, SCORES)) {
        node->outputs[SCORES] = dnk_emit_cast(node, stages[shown], attend.queries->type.dtype);
    }
    return DNK_OK;
}
