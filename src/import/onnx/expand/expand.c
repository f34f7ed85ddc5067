#include "base/size.h"
#include "import/onnx/expand/build.h"

#define MICROSOFT "com.microsoft"

static const dnk_expansion expansions[] = {
    {"", "Attention", 3, 7, dnk_expand_attention},
    {"", "BatchNormalization", 5, 5, dnk_expand_batch_norm},
    {"", "DequantizeLinear", 2, 3, dnk_expand_dequantize_linear},
    {"", "Gelu", 1, 1, dnk_expand_gelu},
    {"", "Gemm", 2, 3, dnk_expand_gemm},
    {"", "LayerNormalization", 2, 3, dnk_expand_layer_norm},
    {"", "Log", 1, 1, dnk_expand_log},
    {"", "LogSoftmax", 1, 1, dnk_expand_log_softmax},
    {"", "QuantizeLinear", 2, 3, dnk_expand_quantize_linear},
    {"", "RMSNormalization", 2, 2, dnk_expand_rms_norm},
    {"", "ReduceL1", 1, 2, dnk_expand_reduce_l1},
    {"", "ReduceL2", 1, 2, dnk_expand_reduce_l2},
    {"", "ReduceLogSum", 1, 2, dnk_expand_reduce_log_sum},
    {"", "ReduceSumSquare", 1, 2, dnk_expand_reduce_sum_square},
    {"", "RotaryEmbedding", 3, 4, dnk_expand_rotary},
    {"", "ScatterND", 3, 3, dnk_expand_scatter_nd},
    /* ONNX Runtime's own, though it is in the default domain. */
    {"", "SimplifiedLayerNormalization", 2, 2, dnk_expand_rms_norm},
    {MICROSOFT, "Attention", 2, 7, dnk_expand_projected_attention},
    {MICROSOFT, "BiasGelu", 2, 2, dnk_expand_bias_gelu},
    {MICROSOFT, "DequantizeLinear", 2, 3, dnk_expand_dequantize_linear},
    {MICROSOFT, "EmbedLayerNormalization", 1, 9, dnk_expand_embed_layer_norm},
    {MICROSOFT, "FastGelu", 1, 2, dnk_expand_fast_gelu},
    {MICROSOFT, "Gelu", 1, 1, dnk_expand_bias_gelu},
    {MICROSOFT, "GroupQueryAttention", 1, 17, dnk_expand_group_query_attention},
    {MICROSOFT, "MultiHeadAttention", 1, 10, dnk_expand_multi_head_attention},
    {MICROSOFT, "QuantizeLinear", 2, 3, dnk_expand_quantize_linear},
    {MICROSOFT, "QuickGelu", 1, 1, dnk_expand_quick_gelu},
    {MICROSOFT, "RotaryEmbedding", 4, 4, dnk_expand_microsoft_rotary},
    {MICROSOFT, "SkipLayerNormalization", 3, 5, dnk_expand_skip_layer_norm},
    {MICROSOFT, "SkipSimplifiedLayerNormalization", 3, 4, dnk_expand_skip_rms_norm},
};

const dnk_expansion *dnk_expansion_find(dnk_str domain, dnk_str op_type) {
    for (size_t i = 0; i < DNK_COUNT_OF(expansions); i++) {
        if (dnk_str_is(op_type, expansions[i].op_type) && dnk_str_is(domain, expansions[i].domain)) {
            return &expansions[i];
        }
    }
    return NULL;
}

static dnk_status run(const dnk_expansion *expansion, dnk_composite *node, dnk_error *err) {
    for (size_t i = 0; i < dnk_max(node->input_count, expansion->min_inputs); i++) {
        const bool given = dnk_operand(node, i) != NULL;
        if (!given && i < expansion->min_inputs) return dnk_fail(err, DNK_INVALID_MODEL, "input %zu is missing", i);
        if (given && i >= expansion->max_inputs) return dnk_fail(err, DNK_UNSUPPORTED, "input %zu is not supported", i);
    }
    DNK_TRY(expansion->expand(node, err));
    if (dnk_graph_status(node->graph, NULL) != DNK_OK) return DNK_OK;
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].read) continue;
        return dnk_fail(err, DNK_UNSUPPORTED, "the attribute '%.*s' is not supported, or is of the wrong type",
                        DNK_STR_ARG(node->attributes[i].name));
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->wanted[i] && !node->outputs[i]) {
            return dnk_fail(err, DNK_UNSUPPORTED, "output %zu is not supported", i);
        }
    }
    return DNK_OK;
}

void dnk_expand(const dnk_expansion *expansion, dnk_composite *node) {
    dnk_graph *graph = node->graph;
    if (dnk_graph_status(graph, NULL) != DNK_OK) return;
    dnk_error cause;
    const dnk_status status = run(expansion, node, &cause);
    if (graph->status != DNK_OK) {
        dnk_error_prefix(&graph->error, "expanding %s node '%.150s'", expansion->op_type, node->name);
    } else if (status != DNK_OK) {
        dnk_graph_fail(graph, status, "%s node '%.150s': %s", expansion->op_type, node->name, cause.message);
    }
}
