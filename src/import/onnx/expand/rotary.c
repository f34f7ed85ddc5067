/* RotaryEmbedding, of ONNX and of ONNX Runtime. Either takes heads, or [batch, tokens, heads * head size]. */
#include "graph/print.h"
#include "import/onnx/expand/heads.h"

/* Gives a table the axis of the heads, and one for the two elements of a pair if they are neighbours. */
static dnk_value *align_table(const dnk_composite *node, dnk_value *table, bool interleaved) {
    const dnk_type *type = &table->type;
    const dnk_dim *one = dnk_fixed(node, 1);
    const dnk_dim *dims[] = {type->rank == 3 ? type->dims[0] : one, one, type->dims[type->rank - 2],
                             type->dims[type->rank - 1], one};
    return dnk_reshape_to(node->graph, table, interleaved ? 5 : 4, dims);
}

/* (a, b) -> (a cos - b sin, b cos + a sin), where a and b are the halves of the last axis, each `half` long. */
static dnk_value *turn(const dnk_composite *node, dnk_value *x, const dnk_dim *half, dnk_value *cosines,
                       dnk_value *sines) {
    dnk_value *a = dnk_emit_part(node, x, -1, dnk_fixed(node, 0), half);
    dnk_value *b = dnk_emit_part(node, x, -1, half, half);
    dnk_value *a_cos = DNK_EMIT(node, mul, a, cosines);
    dnk_value *first = DNK_EMIT(node, sub, a_cos, DNK_EMIT(node, mul, b, sines));
    dnk_value *b_cos = DNK_EMIT(node, mul, b, cosines);
    return dnk_emit_concat(node, -1, first, DNK_EMIT(node, add, b_cos, DNK_EMIT(node, mul, a, sines)));
}

dnk_value *dnk_heads_rotate(const dnk_composite *node, dnk_value *x, dnk_value *cosines, dnk_value *sines,
                            bool interleaved) {
    if (!x || !cosines || !sines) return NULL;
    dnk_graph *graph = node->graph;
    const dnk_dim *const *dims = x->type.dims;
    const dnk_dim *pairs = cosines->type.dims[cosines->type.rank - 1];
    const dnk_dim *width = dnk_dim_add(graph->dims, pairs, pairs);
    if (!dnk_type_equal(&cosines->type, &sines->type) || !dnk_dim_at_most(graph->dims, width, dims[DNK_AXIS_WIDTH])) {
        dnk_graph_fail(graph, DNK_INVALID_MODEL, "node '%.150s': cos %s and sin %s do not suit the heads %s",
                       node->name, dnk_type_show(graph, &cosines->type).text, dnk_type_show(graph, &sines->type).text,
                       dnk_type_show(graph, &x->type).text);
        return NULL;
    }
    cosines = align_table(node, cosines, interleaved);
    sines = align_table(node, sines, interleaved);
    dnk_value *turned = NULL;
    if (interleaved) {
        dnk_value *front = dnk_emit_part(node, x, -1, dnk_fixed(node, 0), width);
        dnk_value *paired = DNK_EMIT_RESHAPE(node, front, dims[0], dims[1], dims[2], pairs, dnk_fixed(node, 2));
        turned = DNK_EMIT_RESHAPE(node, turn(node, paired, dnk_fixed(node, 1), cosines, sines), dims[0], dims[1],
                                  dims[2], width);
    } else {
        turned = turn(node, x, pairs, cosines, sines);
    }
    if (width == dims[DNK_AXIS_WIDTH]) return turned;
    return dnk_emit_concat(node, -1, turned, dnk_slice(graph, node->name, x, -1, width, dims[DNK_AXIS_WIDTH]));
}

/* `heads` matters only if x has three axes. Without positions, the tables have a row for each token already. */
static dnk_status rotate(dnk_composite *node, int64_t heads, dnk_value *cosines, dnk_value *sines, dnk_value *positions,
                         dnk_error *err) {
    dnk_graph *graph = node->graph;
    const bool flat = node->inputs[0]->type.rank == 3;
    const int64_t turned = dnk_attribute_int(node, "rotary_embedding_dim", 0);
    dnk_value *x = flat ? dnk_heads_split(node, node->inputs[0], heads) : node->inputs[0];
    DNK_TRY(dnk_graph_status(graph, err));
    const dnk_dim *pairs = cosines->type.dims[cosines->type.rank - 1];
    const dnk_dim *width = turned ? dnk_fixed(node, turned) : x->type.dims[DNK_AXIS_WIDTH];
    if (width != dnk_dim_add(graph->dims, pairs, pairs)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "cos is %s, but %s elements of each head are to be turned",
                        dnk_type_show(graph, &cosines->type).text, dnk_dim_show(graph->dims, width).text);
    }
    if (positions) {
        cosines = DNK_EMIT(node, gather, cosines, positions);
        sines = DNK_EMIT(node, gather, sines, positions);
    }
    dnk_value *y = dnk_heads_rotate(node, x, cosines, sines, dnk_attribute_int(node, "interleaved", 0) != 0);
    dnk_result_set(node, 0, flat ? dnk_heads_merge(node, y) : y);
    return DNK_OK;
}

/* (x, cos, sin, position_ids?) */
dnk_status dnk_expand_rotary(dnk_composite *node, dnk_error *err) {
    dnk_value *positions = dnk_operand(node, 3);
    const size_t table_rank = positions ? 2 : 3;
    int64_t heads = dnk_attribute_int(node, "num_heads", 0);
    DNK_TRY(dnk_operand_rank(node, 0, 3, 4, err));
    DNK_TRY(dnk_operand_rank(node, 1, table_rank, table_rank, err));
    DNK_TRY(dnk_operand_rank(node, 2, table_rank, table_rank, err));
    DNK_TRY(dnk_operand_rank(node, 3, 2, 2, err));
    if (node->inputs[0]->type.rank == 3) DNK_TRY(dnk_heads_attribute(node, "num_heads", &heads, err));
    return rotate(node, heads, node->inputs[1], node->inputs[2], positions, err);
}

/* Without num_heads, a head is as long as the tables make it. */
static dnk_status count_heads(dnk_composite *node, int64_t *out, dnk_error *err) {
    dnk_dims *dims = node->graph->dims;
    if (dnk_attribute_int(node, "num_heads", 0) != 0) return dnk_heads_attribute(node, "num_heads", out, err);
    if (node->inputs[0]->type.rank == 4) return DNK_OK;
    const dnk_dim *pairs = node->inputs[2]->type.dims[1];
    const dnk_dim *heads = dnk_dim_div(dims, node->inputs[0]->type.dims[2], dnk_dim_add(dims, pairs, pairs));
    if (dnk_attribute_int(node, "rotary_embedding_dim", 0) == 0 && dnk_dim_is_constant(heads, out) && *out > 0) {
        return DNK_OK;
    }
    return dnk_fail(err, DNK_INVALID_MODEL, "num_heads is missing, and does not follow from the tables");
}

/* (x, position_ids, cos, sin). A single position, not in a matrix, is that of the first token. */
dnk_status dnk_expand_microsoft_rotary(dnk_composite *node, dnk_error *err) {
    const dnk_type *x = &node->inputs[0]->type;
    dnk_value *positions = node->inputs[1];
    int64_t heads = 0;
    DNK_TRY(dnk_operand_rank(node, 0, 3, 4, err));
    DNK_TRY(dnk_operand_rank(node, 1, 0, 2, err));
    DNK_TRY(dnk_operand_rank(node, 2, 2, 2, err));
    DNK_TRY(dnk_operand_rank(node, 3, 2, 2, err));
    DNK_TRY(dnk_attribute_fixed(node, "is_packed_batching", 0, err));
    if (dnk_attribute_real(node, "scale", 1) != 1) {
        return dnk_fail(err, DNK_UNSUPPORTED, "a scale other than 1 is not supported");
    }
    DNK_TRY(count_heads(node, &heads, err));
    if (positions->type.rank < 2) {
        dnk_value *first = DNK_EMIT_RESHAPE(node, positions, dnk_fixed(node, 1));
        positions = DNK_EMIT(node, add, dnk_emit_range(node, dnk_fixed(node, 0), x->dims[x->rank - 2]), first);
    }
    return rotate(node, heads, node->inputs[2], node->inputs[3], positions, err);
}
