/* The fused graph, against the same one with a node for each norm, projection, activation, gate, residual and RoPE. */
#include <math.h>
#include <stdio.h>

#include "backend/opencl/routine.h"
#include "import/import.h"
#include "platform/clock.h"
#include "techniques.h"

static dnk_value *project(dnk_graph *graph, const dnk_node *node, dnk_value *x, size_t weights) {
    return DNK_APPLY(graph, &dnk_op_linear, node->name, NULL, x, dnk_input(node, weights),
                     dnk_input(node, weights + 1));
}

static void unfuse_linear(dnk_graph *graph, const dnk_node *node) {
    const dnk_linear_attrs *attrs = node->attrs;
    dnk_value *x = dnk_input(node, DNK_LINEAR_X);
    dnk_value *gain = dnk_input(node, DNK_LINEAR_GAIN);
    if (gain) x = DNK_APPLY(graph, &dnk_op_rms_norm, node->name, &(dnk_norm_attrs){attrs->epsilon}, x, gain);
    for (size_t part = 0; part < node->output_count; part++) {
        dnk_value *y = project(graph, node, x, dnk_split_weights(part));
        if (node->op == &dnk_op_gated_linear) {
            y = DNK_APPLY(graph, &dnk_op_activation, node->name, &(dnk_activation_attrs){attrs->activation}, y);
            dnk_value *up = project(graph, node, x, DNK_GATED_UP);
            y = DNK_APPLY(graph, &dnk_op_gate, node->name, NULL, y, up);
        } else if (node->op == &dnk_op_linear && dnk_input(node, DNK_LINEAR_RESIDUAL)) {
            y = DNK_APPLY(graph, &dnk_op_residual, node->name, NULL, y, dnk_input(node, DNK_LINEAR_RESIDUAL));
        }
        dnk_graph_replace(graph, node->outputs[part], y);
    }
}

static void unfuse_attention(dnk_graph *graph, const dnk_node *node) {
    const dnk_attention_attrs *attrs = node->attrs;
    const dnk_rope_attrs rope = {(int64_t)graph->slots[attrs->slot].head_size, attrs->interleaved};
    dnk_value *turned[2];
    for (size_t i = DNK_ATTENTION_Q; i <= DNK_ATTENTION_K; i++) {
        turned[i] = DNK_APPLY(graph, &dnk_op_rope, node->name, &rope, dnk_input(node, i),
                              dnk_input(node, DNK_ATTENTION_COS), dnk_input(node, DNK_ATTENTION_SIN));
    }
    dnk_graph_replace(
        graph, node->outputs[0],
        DNK_APPLY(graph, node->op, node->name, attrs, turned[0], turned[1], dnk_input(node, DNK_ATTENTION_V)));
}

static void unfuse(dnk_graph *graph) {
    for (dnk_node *node = graph->first; node; node = node->next) {
        graph->cursor = node;
        if (node->op->matrix_inputs && node->op != &dnk_op_embedding) unfuse_linear(graph, node);
        if (node->op == &dnk_op_attention && dnk_input(node, DNK_ATTENTION_COS)) unfuse_attention(graph, node);
    }
    dnk_graph_tidy(graph);
    CHECK(dnk_graph_status(graph, &bench_error));
}

void compare_fusion(const setup *given) {
    engine engines[2] = {engine_open(given, 0, NULL), engine_open(given, 0, unfuse)};
    double prefill[2][MOST_ROUNDS + 1];
    double decode[2][MOST_ROUNDS + 1];
    for (size_t round = 0; round <= given->rounds; round++) { /* Round 0 warms up. */
        for (size_t i = 0; i < 2; i++) {
            uint64_t start = dnk_clock_ns();
            engine_append(&engines[i], 0, 0, given->prompt);
            prefill[i][round] = 1e3 * (double)given->prompt / milliseconds_since(start);
            start = dnk_clock_ns();
            for (size_t step = 0; step < given->steps; step++) engine_append(&engines[i], 0, given->prompt + step, 1);
            decode[i][round] = 1e3 * (double)given->steps / milliseconds_since(start);
        }
    }
    float difference = 0;
    for (size_t i = 0; i < engines[0].program->vocabulary; i++) {
        difference = fmaxf(difference, fabsf(engines[0].logits[i] - engines[1].logits[i]));
    }
    printf("\n## Fusion, on %s\n\n| Graph | Nodes | Prefill, tokens/s | Decode, tokens/s |\n|---|---|---|---|\n",
           engines[0].program->device);
    for (size_t i = 0; i < 2; i++) {
        printf("| %s | %zu | %.1f | %.2f |\n", i ? "Unfused" : "Fused", engines[i].imported->graph->node_count,
               quantile(prefill[i] + 1, given->rounds, 0.5), quantile(decode[i] + 1, given->rounds, 0.5));
        engine_close(&engines[i]);
    }
    printf("\nThe last logits differ by at most %.2g.\n", difference);
}
