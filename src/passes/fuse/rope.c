/* Attention(RoPE(q), RoPE(k), v), with the same rotation for both  ->  Attention(q, k, v, cos, sin) */
#include "passes/fuse/rules.h"

static void apply(dnk_graph *graph, dnk_node *root) {
    const dnk_node *q = dnk_match(dnk_input(root, DNK_ATTENTION_Q), &dnk_op_rope);
    const dnk_node *k = dnk_match(dnk_input(root, DNK_ATTENTION_K), &dnk_op_rope);
    if (!q || !k || dnk_input(root, DNK_ATTENTION_COS)) return;
    if (dnk_input(q, 1) != dnk_input(k, 1) || dnk_input(q, 2) != dnk_input(k, 2)) return;

    dnk_attention_attrs attrs = *(const dnk_attention_attrs *)root->attrs;
    const int64_t head_size = (int64_t)graph->slots[attrs.slot].head_size;
    const dnk_rope_attrs *of_q = q->attrs;
    const dnk_rope_attrs *of_k = k->attrs;
    if (of_q->head_size != head_size || of_k->head_size != head_size || of_q->interleaved != of_k->interleaved) return;
    attrs.interleaved = of_q->interleaved;
    dnk_graph_replace(graph, root->outputs[0],
                      DNK_APPLY(graph, &dnk_op_attention, root->name, &attrs, dnk_input(q, 0), dnk_input(k, 0),
                                dnk_input(root, DNK_ATTENTION_V), dnk_input(q, 1), dnk_input(q, 2)));
}

const dnk_rule dnk_fuse_rope = {&dnk_op_attention, apply};
