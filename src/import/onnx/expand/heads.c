#include "import/onnx/expand/heads.h"

#include <inttypes.h>
#include <math.h>

#include "graph/print.h"

enum { MAX_HEADS = 1 << 16 };

static const int64_t swap_heads_and_tokens[] = {0, 2, 1, 3};

dnk_status dnk_heads_attribute(dnk_composite *node, const char *name, int64_t *out, dnk_error *err) {
    *out = dnk_attribute_int(node, name, 0);
    if (*out >= 1 && *out <= MAX_HEADS) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "%s is %" PRId64 ", but must be from 1 to %d", name, *out, MAX_HEADS);
}

dnk_value *dnk_heads_split(const dnk_composite *node, dnk_value *x, int64_t heads) {
    if (!x) return NULL;
    const dnk_dim *const *dims = x->type.dims;
    const dnk_dim *count = dnk_fixed(node, heads);
    dnk_value *split =
        DNK_EMIT_RESHAPE(node, x, dims[0], dims[1], count, dnk_dim_div(node->graph->dims, dims[2], count));
    return dnk_transpose(node->graph, node->name, split, swap_heads_and_tokens);
}

dnk_value *dnk_heads_merge(const dnk_composite *node, dnk_value *x) {
    if (!x) return NULL;
    const dnk_dim *const *dims = x->type.dims;
    dnk_value *by_token = dnk_transpose(node->graph, node->name, x, swap_heads_and_tokens);
    return DNK_EMIT_RESHAPE(node, by_token, dims[DNK_AXIS_BATCH], dims[DNK_AXIS_TOKENS],
                            dnk_dim_mul(node->graph->dims, dims[DNK_AXIS_HEADS], dims[DNK_AXIS_WIDTH]));
}

static dnk_status find_group(const dnk_composite *node, dnk_attend *attend, dnk_error *err) {
    const dnk_type *queries = &attend->queries->type;
    const dnk_type *keys = &attend->keys->type;
    const dnk_type *values = &attend->values->type;
    int64_t heads = 0;
    int64_t key_heads = 0;
    if (!dnk_dim_is_constant(queries->dims[DNK_AXIS_HEADS], &heads) ||
        !dnk_dim_is_constant(keys->dims[DNK_AXIS_HEADS], &key_heads) ||
        !dnk_dim_is_constant(queries->dims[DNK_AXIS_WIDTH], NULL)) {
        return dnk_fail(err, DNK_UNSUPPORTED,
                        "the count and size of the heads must be fixed, but the queries are %s and the keys %s",
                        dnk_type_show(node->graph, queries).text, dnk_type_show(node->graph, keys).text);
    }
    if (key_heads < 1 || heads % key_heads != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%" PRId64 " query heads cannot share %" PRId64 " key heads", heads,
                        key_heads);
    }
    attend->group = heads / key_heads;
    return dnk_unify_dims(node->graph, keys->dims[DNK_AXIS_HEADS], values->dims[DNK_AXIS_HEADS],
                          "counts of key and value heads", NULL, err);
}

dnk_status dnk_attend_begin(const dnk_composite *node, dnk_attend *attend, dnk_error *err) {
    if (!attend->past_keys != !attend->past_values) {
        return dnk_fail(err, DNK_INVALID_MODEL, "past keys and past values must come together");
    }
    if (attend->past_keys) {
        attend->keys = dnk_emit_concat(node, DNK_AXIS_TOKENS, attend->past_keys, attend->keys);
        attend->values = dnk_emit_concat(node, DNK_AXIS_TOKENS, attend->past_values, attend->values);
    }
    DNK_TRY(dnk_graph_status(node->graph, err));
    attend->batch = attend->queries->type.dims[DNK_AXIS_BATCH];
    attend->rows = attend->queries->type.dims[DNK_AXIS_TOKENS];
    attend->past = attend->past_keys ? attend->past_keys->type.dims[DNK_AXIS_TOKENS] : dnk_fixed(node, 0);
    attend->total = attend->keys->type.dims[DNK_AXIS_TOKENS];
    return find_group(node, attend, err);
}

/* Repeats each head of keys or values for its group of query heads. */
static dnk_value *repeat_heads(const dnk_composite *node, dnk_value *x, int64_t group) {
    if (!x || group == 1) return x;
    const dnk_dim *const *dims = x->type.dims;
    const dnk_dim *grouped[] = {dims[0], dims[1], dnk_fixed(node, group), dims[2], dims[3]};
    dnk_value *single = DNK_EMIT_RESHAPE(node, x, dims[0], dims[1], dnk_fixed(node, 1), dims[2], dims[3]);
    dnk_value *repeated = dnk_expand_to(node->graph, node->name, single, 5, grouped);
    return DNK_EMIT_RESHAPE(node, repeated, dims[0], dnk_dim_mul(node->graph->dims, dims[1], grouped[2]), dims[2],
                            dims[3]);
}

dnk_value *dnk_attend_scores(const dnk_composite *node, const dnk_attend *attend, float scale) {
    int64_t head_size = 1;
    dnk_dim_is_constant(attend->queries->type.dims[DNK_AXIS_WIDTH], &head_size);
    dnk_value *keys = repeat_heads(node, dnk_emit_widen(node, attend->keys), attend->group);
    dnk_value *columns = dnk_transpose(node->graph, node->name, keys, (int64_t[]){0, 1, 3, 2});
    dnk_value *products = DNK_EMIT(node, mat_mul, dnk_emit_widen(node, attend->queries), columns);
    return dnk_emit_scale(node, products, scale != 0 ? scale : 1 / sqrt((double)head_size));
}

dnk_value *dnk_attend_softcap(const dnk_composite *node, dnk_value *scores, float cap) {
    return cap > 0 ? dnk_emit_scale(node, DNK_EMIT(node, tanh, dnk_emit_with(node, &dnk_op_div, scores, cap)), cap)
                   : scores;
}

dnk_value *dnk_attend_key_positions(const dnk_composite *node, const dnk_attend *attend) {
    return dnk_emit_range(node, dnk_fixed(node, 0), attend->total);
}

dnk_value *dnk_attend_query_positions(const dnk_composite *node, const dnk_attend *attend) {
    return DNK_EMIT_RESHAPE(node, dnk_emit_range(node, attend->past, attend->rows), attend->rows, dnk_fixed(node, 1));
}

dnk_value *dnk_attend_per_sequence(const dnk_composite *node, const dnk_attend *attend, dnk_value *numbers) {
    const dnk_dim *one = dnk_fixed(node, 1);
    return DNK_EMIT_RESHAPE(node, dnk_emit_cast(node, numbers, DNK_I64), attend->batch, one, one, one);
}

dnk_value *dnk_attend_both(const dnk_composite *node, dnk_value *a, dnk_value *b) {
    if (!a || !b) return a ? a : b;
    return DNK_FOLD(node->graph, &dnk_op_and, node->name, NULL, a, b);
}

/* Moves positions by a distance that is cut to what no sequence reaches, so that the sum cannot overflow. */
static dnk_value *shift(const dnk_composite *node, const dnk_op *op, dnk_value *positions, int64_t distance) {
    return distance == 0 ? positions : dnk_emit_with(node, op, positions, fmin((double)distance, 0x1p48));
}

dnk_value *dnk_attend_band(const dnk_composite *node, const dnk_attend *attend, dnk_value *query_positions,
                           int64_t before, int64_t after) {
    dnk_value *keys = dnk_attend_key_positions(node, attend);
    dnk_value *upper =
        after < 0 ? NULL : DNK_EMIT(node, less_or_equal, keys, shift(node, &dnk_op_add, query_positions, after));
    dnk_value *lower =
        before < 0 ? NULL : DNK_EMIT(node, greater_or_equal, keys, shift(node, &dnk_op_sub, query_positions, before));
    return dnk_attend_both(node, upper, lower);
}

dnk_value *dnk_attend_bias(const dnk_composite *node, const dnk_value *scores, dnk_value *allowed, double penalty) {
    if (!scores || !allowed) return NULL;
    dnk_value *zero = dnk_scalar(node->graph, scores->type.dtype, 0);
    return DNK_EMIT(node, where, allowed, zero, dnk_scalar(node->graph, scores->type.dtype, penalty));
}

dnk_value *dnk_attend_mix(const dnk_composite *node, const dnk_attend *attend, dnk_value *weights) {
    dnk_value *values = repeat_heads(node, dnk_emit_widen(node, attend->values), attend->group);
    return dnk_emit_cast(node, DNK_EMIT(node, mat_mul, weights, values), attend->queries->type.dtype);
}
