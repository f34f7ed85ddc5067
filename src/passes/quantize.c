/* Chooses each matrix's format. */
#include <stdlib.h>

#include "base/size.h"
#include "ops/model.h"
#include "passes/passes.h"

/* Four bits hurt small models most, and they are fast enough with eight. */
#define SMALL_MODEL_PARAMETERS 500000000U

/* The embedding and the head: each of their channels is a token. */
static bool is_token_table(const dnk_graph *graph, const dnk_node *node) {
    const dnk_value *logits = dnk_port_find(graph->outputs, graph->output_count, "logits");
    return node->op == &dnk_op_embedding || (logits && logits->producer == node);
}

static uint64_t constant_count(const dnk_value *value) {
    uint64_t count = 1;
    for (size_t axis = 0; axis < value->type.rank; axis++)
        count *= (uint64_t)dnk_dim_range(value->type.dims[axis]).high;
    return count;
}

static uint64_t stored_bytes(const dnk_value *value) {
    const dnk_packing *packing = &value->packing;
    if (!value->matrix || !packing->format) return constant_count(value) * dnk_dtype_size(value->type.dtype);
    const dnk_panels panels =
        dnk_panels_measure(packing->format, packing->group, value->matrix->channels, value->matrix->depth);
    return (uint64_t)panels.count * panels.panel_bytes;
}

dnk_status dnk_weights_summarize(const dnk_graph *graph, dnk_weights_summary *out, dnk_error *err) {
    *out = (dnk_weights_summary){0};
    bool *seen = calloc(graph->value_count + 1, sizeof *seen);
    if (!seen) return dnk_fail_memory(err);
    uint64_t largest = 0;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            const dnk_value *value = node->inputs[i];
            if (!value || (!value->matrix && !value->data) || seen[value->id]) continue;
            seen[value->id] = true;
            const uint64_t count = constant_count(value);
            out->bytes += stored_bytes(value);
            if (node->op != &dnk_op_rope_angles) out->parameters += count;
            const uint64_t rank = is_token_table(graph, node) ? 1 : 1 + count;
            if (!value->matrix || rank <= largest) continue;
            largest = rank;
            out->format = value->packing.format;
            out->group = value->packing.group;
        }
    }
    free(seen);
    return DNK_OK;
}

static void choose(dnk_value *value, const dnk_format *format, size_t group) {
    value->packing.format = format;
    value->packing.group = format->bits == 0 ? 0 : group ? group : format->default_group;
}

dnk_status dnk_pass_quantize(dnk_graph *graph, const dnk_format *format, size_t group, dnk_error *err) {
    dnk_weights_summary summary;
    DNK_TRY(dnk_weights_summarize(graph, &summary, err));
    const bool keep = !format;
    if (keep) format = summary.parameters < SMALL_MODEL_PARAMETERS ? &dnk_format_q8 : &dnk_format_q4;

    /* Token tables come second, so that their choice holds for a matrix that has both uses. */
    for (int tables = 0; tables < 2; tables++) {
        for (const dnk_node *node = graph->first; node; node = node->next) {
            if (is_token_table(graph, node) != tables) continue;
            for (size_t i = 0; i < node->input_count; i++) {
                dnk_value *value = node->inputs[i];
                if (!value || !value->matrix || (keep && value->matrix->format)) continue;
                choose(value, tables && format->bits == 4 ? &dnk_format_q8 : format, group);
            }
        }
    }
    return dnk_graph_status(graph, err);
}
