/* Model-level ops, which every back end runs with fast kernels. Activations are F32 and are seen as rows.
 * A question mark is on optional inputs. */
#ifndef DNK_OPS_MODEL_H
#define DNK_OPS_MODEL_H

#include "graph/op.h"

/* Embedding(ids I32 or I64 [...], matrix [count, width]) -> [..., width] */
extern const dnk_op dnk_op_embedding;

/* SelectRows(x [..., width], rows I32 [n]) -> [n, width] */
extern const dnk_op dnk_op_select_rows;

/* RMSNorm(x, gain [size]) = x / sqrt(mean(x^2) + epsilon) * gain, over each run of `size` elements of a row.
 * So a gain as long as one head normalises each head alone. */
typedef struct dnk_norm_attrs {
    float epsilon;
} dnk_norm_attrs;
extern const dnk_op dnk_op_rms_norm;

/* LayerNorm(x, gain [width], bias? [width]) = (x - mean(x)) / sqrt(variance(x) + epsilon) * gain + bias */
extern const dnk_op dnk_op_layer_norm;

/* Activation(x), element by element. */
typedef enum dnk_activation { DNK_SILU, DNK_GELU, DNK_GELU_TANH, DNK_ACTIVATION_COUNT } dnk_activation;
typedef struct dnk_activation_attrs {
    int64_t kind;
} dnk_activation_attrs;
extern const dnk_op dnk_op_activation;

/* Scale(x) = x * factor */
typedef struct dnk_scale_attrs {
    float factor;
} dnk_scale_attrs;
extern const dnk_op dnk_op_scale;

/* SoftCap(x) = cap * tanh(x / cap), element by element. */
typedef struct dnk_soft_cap_attrs {
    float cap;
} dnk_soft_cap_attrs;
extern const dnk_op dnk_op_soft_cap;

/* Residual(a, b) = a + b and Gate(a, b) = a * b, for operands of one type. */
extern const dnk_op dnk_op_residual, dnk_op_gate;

/* The three linear ops start alike: x [..., depth], a matrix [channels, depth] and, optionally, a gain [depth] with
 * which x first goes through RMSNorm. Builders emit plain Linear nodes, with or without a bias; fusion does the rest.
 *
 *     Linear      = x * weights + bias + residual
 *     GatedLinear = activation(x * weights + bias) * (x * up + up_bias)
 *     SplitLinear = (x * weights + bias, x * weights_2 + bias_2, x * weights_3 + bias_3); the third is optional */
enum { DNK_LINEAR_X, DNK_LINEAR_WEIGHTS, DNK_LINEAR_BIAS, DNK_LINEAR_GAIN, DNK_LINEAR_RESIDUAL };
enum { DNK_GATED_UP = 4, DNK_GATED_BIAS };
enum { DNK_SPLIT_WEIGHTS_2 = 4, DNK_SPLIT_BIAS_2, DNK_SPLIT_WEIGHTS_3, DNK_SPLIT_BIAS_3, DNK_LINEAR_MAX_INPUTS };
typedef struct dnk_linear_attrs {
    float epsilon;      /* Of the norm. */
    int64_t activation; /* GatedLinear's. */
} dnk_linear_attrs;
extern const dnk_op dnk_op_linear, dnk_op_gated_linear, dnk_op_split_linear;

/* The input that holds the weights of SplitLinear's result number `part`. Their bias is the next input. */
static inline size_t dnk_split_weights(size_t part) {
    return part == 0 ? DNK_LINEAR_WEIGHTS : DNK_SPLIT_WEIGHTS_2 + 2 * (part - 1);
}

/* RopeAngles(positions I32 [n], frequencies [pairs]) -> cos and sin of position * frequency, times `scale`, each
 * [n, pairs]. The product is rounded to F32 first, as in PyTorch. */
typedef struct dnk_rope_angles_attrs {
    float scale;
} dnk_rope_angles_attrs;
extern const dnk_op dnk_op_rope_angles;

/* Positions per radian of a pair, rounded as in PyTorch. */
float dnk_rope_period(float theta, size_t pair, size_t pairs);

/* RopeByLength(positions, frequencies [pairs], long_frequencies? [pairs]) is RopeAngles for a model whose frequencies
 * depend on the length of the text, which is the largest position plus 1. Up to `original`, it takes `frequencies` and
 * `scale`. Past that, it takes `long_scale` and either the long frequencies (LongRoPE) or those of the base
 * theta * (factor * length / original - factor + 1) ^ (pairs / (pairs - 1)) (dynamic NTK).
 * No back end compiles it, and no exporter sees it: dnk_pass_fix_rope turns it into RopeAngles. */
typedef struct dnk_rope_by_length_attrs {
    int64_t original;
    float scale;
    float long_scale;
    float theta;
    float factor;
} dnk_rope_by_length_attrs;
extern const dnk_op dnk_op_rope_by_length;

/* A pair's frequency in a text of `length` tokens. `long_frequencies` is NULL where that input is absent. */
float dnk_rope_frequency_at(const dnk_rope_by_length_attrs *attrs, const float *frequencies,
                            const float *long_frequencies, size_t pair, size_t pairs, size_t length);

/* PickByLength(rows, long_rows [n, width], positions I32 [n]) is the long rows if any position is `original` or more,
 * and otherwise the others. It is for LongRoPE that comes as tables, and dnk_pass_fix_rope resolves it too. */
typedef struct dnk_pick_by_length_attrs {
    int64_t original;
} dnk_pick_by_length_attrs;
extern const dnk_op dnk_op_pick_by_length;

/* RoPE(x [n, heads * head_size], cos, sin [n, pairs]) turns the first 2 * pairs elements of each head. Pair i is
 * elements (i, i + pairs) or, if interleaved, (2i, 2i + 1). */
typedef struct dnk_rope_attrs {
    int64_t head_size;
    int64_t interleaved;
} dnk_rope_attrs;
extern const dnk_op dnk_op_rope;

/* Attention(q [new, heads * head_size], k, v [new, slot heads * head_size], cos?, sin?) -> the type of q.
 * Writes k and v into the slot at the tokens' positions; then each token attends to its own sequence up to itself,
 * within the slot's window if it has one.
 * With cos and sin, which fusion adds, q and k first go through RoPE. */
enum { DNK_ATTENTION_Q, DNK_ATTENTION_K, DNK_ATTENTION_V, DNK_ATTENTION_COS, DNK_ATTENTION_SIN };
enum { DNK_MAX_HEAD_SIZE = 1024, DNK_MAX_HEADS = 1024 };
typedef struct dnk_attention_attrs {
    int64_t slot;
    float scale;
    float soft_cap;      /* Unless 0, the scaled scores go through SoftCap. */
    int64_t interleaved; /* RoPE's. */
} dnk_attention_attrs;
extern const dnk_op dnk_op_attention;

/* CacheAppend(rows [new, slot heads * head_size]) -> [1, slot heads, past + new, head_size]
 * Writes the rows into the slot as keys or as values, and returns all of those so far. It is for attention that stays
 * in primitives, and takes one sequence a step. */
typedef struct dnk_append_attrs {
    int64_t slot;
    int64_t values;
} dnk_append_attrs;
extern const dnk_op dnk_op_cache_append;

#endif
