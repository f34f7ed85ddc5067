/* The steps that the attention and rotary ops share. Tensors of heads are [batch, heads, tokens, head size], and
 * scores are [batch, heads, queries, keys]. As in build.h, any value may be NULL after a failure. */
#ifndef DNK_IMPORT_ONNX_EXPAND_HEADS_H
#define DNK_IMPORT_ONNX_EXPAND_HEADS_H

#include "import/onnx/expand/build.h"

enum { DNK_AXIS_BATCH, DNK_AXIS_HEADS, DNK_AXIS_TOKENS, DNK_AXIS_WIDTH };

/* A count of heads from an attribute, which must be there. */
dnk_status dnk_heads_attribute(dnk_composite *node, const char *name, int64_t *out, dnk_error *err);

/* From [batch, tokens, heads * head size], and back. */
dnk_value *dnk_heads_split(const dnk_composite *node, dnk_value *x, int64_t heads);
dnk_value *dnk_heads_merge(const dnk_composite *node, dnk_value *x);

/* Turns the first 2 * pairs elements of each head. `cosines` and `sines` are [batch?, tokens, pairs]. */
dnk_value *dnk_heads_rotate(const dnk_composite *node, dnk_value *x, dnk_value *cosines, dnk_value *sines,
                            bool interleaved);

/* One attention: the caller fills the first group, and dnk_attend_begin the second. */
typedef struct dnk_attend {
    dnk_value *queries;
    dnk_value *keys; /* The new ones; dnk_attend_begin puts the past before them. */
    dnk_value *values;
    dnk_value *past_keys; /* Both may be absent. */
    dnk_value *past_values;

    const dnk_dim *batch;
    const dnk_dim *rows; /* Queries. */
    const dnk_dim *past;
    const dnk_dim *total; /* Keys. */
    int64_t group;        /* Query heads for each key head. */
} dnk_attend;

/* Fails too if the graph has failed, so that on success none of the first three values is NULL. */
dnk_status dnk_attend_begin(const dnk_composite *node, dnk_attend *attend, dnk_error *err);

/* queries * transpose(keys) * scale, with 16-bit floats widened. A scale of 0 stands for 1 / sqrt(head size). */
dnk_value *dnk_attend_scores(const dnk_composite *node, const dnk_attend *attend, float scale);

/* cap * tanh(scores / cap), if the cap is positive. */
dnk_value *dnk_attend_softcap(const dnk_composite *node, dnk_value *scores, float cap);

/* I64 positions: of the keys, [keys], and of the queries, which follow the past, [queries, 1]. */
dnk_value *dnk_attend_key_positions(const dnk_composite *node, const dnk_attend *attend);
dnk_value *dnk_attend_query_positions(const dnk_composite *node, const dnk_attend *attend);

/* A number for each sequence of the batch, as I64 [batch, 1, 1, 1]. */
dnk_value *dnk_attend_per_sequence(const dnk_composite *node, const dnk_attend *attend, dnk_value *numbers);

/* BOOL: which keys lie at most `before` places before each query and `after` places after it. A negative number is no
 * limit, and with neither limit the result is NULL. */
dnk_value *dnk_attend_band(const dnk_composite *node, const dnk_attend *attend, dnk_value *query_positions,
                           int64_t before, int64_t after);

/* The And of two masks, either of which may be absent. */
dnk_value *dnk_attend_both(const dnk_composite *node, dnk_value *a, dnk_value *b);

/* What to add to `scores`: 0 where `allowed`, and elsewhere `penalty`. NULL if `allowed` is absent. */
dnk_value *dnk_attend_bias(const dnk_composite *node, const dnk_value *scores, dnk_value *allowed, double penalty);

/* weights * values, in the type of the queries. */
dnk_value *dnk_attend_mix(const dnk_composite *node, const dnk_attend *attend, dnk_value *weights);

#endif
