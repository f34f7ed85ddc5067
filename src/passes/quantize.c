/* Chooses each matrix's format. */
#include "ops/model.h"
#include "passes/passes.h"

/* Four bits hurt small models most, and they are fast enough with eight. */
#define SMALL_MODEL_PARAMETERS 500000000U

dnk_node *dnk_graph_head(const dnk_graph *graph) {
    const dnk_value *logits = dnk_port_find(graph->outputs, graph->output_count, "logits");
    dnk_node *head = logits ? logits->producer : NULL;
    for (int steps = 0; steps < 2 && head && (head->op == &dnk_op_soft_cap || head->op == &dnk_op_scale); steps++) {
        head = head->inputs[0]->producer;
    }
    return head;
}

dnk_matrix_role dnk_matrix_role_of(const dnk_graph *graph, const dnk_node *node) {
    if (node->op == &dnk_op_embedding) {
        const dnk_value *tokens = dnk_port_find(graph->inputs, graph->input_count, "tokens");
        return node->inputs[0] == tokens ? DNK_TOKEN_TABLE : DNK_POSITION_TABLE;
    }
    return dnk_graph_head(graph) == node ? DNK_TOKEN_TABLE : DNK_LAYER_MATRIX;
}

static dnk_packing packing_of(const dnk_format *format, size_t group) {
    return (dnk_packing){format, format->bits == 0 ? 0 : group ? group : format->default_group, NULL};
}

static void choose(dnk_value *value, dnk_matrix_role use, const dnk_format *format, size_t group) {
    dnk_packing chosen = packing_of(use == DNK_POSITION_TABLE ? &dnk_format_f32 : format, group);
    /* More bits do nothing for a table that has the wanted format already. */
    if (use == DNK_TOKEN_TABLE && format->bits == 4 && !dnk_packing_keeps(&chosen, value->matrix)) {
        chosen = packing_of(&dnk_format_q8, group);
    }
    value->packing.format = chosen.format;
    value->packing.group = chosen.group;
}

dnk_status dnk_pass_quantize(dnk_graph *graph, const dnk_format *format, size_t group, dnk_error *err) {
    dnk_weights_summary summary;
    DNK_TRY(dnk_weights_summarize(graph, &summary, err));
    const bool keep = !format;
    if (!keep) graph->calibrated_group = 0;
    const bool arrived_quantized = keep && summary.format && summary.format->bits;
    if (keep) format = summary.parameters < SMALL_MODEL_PARAMETERS ? &dnk_format_q8 : &dnk_format_q4;

    for (dnk_matrix_role use = DNK_LAYER_MATRIX; use < DNK_MATRIX_ROLES; use++) {
        for (const dnk_node *node = graph->first; node; node = node->next) {
            if (dnk_matrix_role_of(graph, node) != use) continue;
            for (size_t i = 0; i < node->input_count; i++) {
                dnk_value *value = node->inputs[i];
                if (!value || !value->matrix || (keep && value->packing.format)) continue;
                /* A file of quantized layers left its embedding in floats for accuracy, which costs no speed. */
                const bool spared = arrived_quantized && node->op == &dnk_op_embedding && value->uses == 1;
                choose(value, use, spared ? &dnk_format_f16 : format, group);
            }
        }
    }
    return dnk_graph_status(graph, err);
}
