/* Chooses each matrix's format. */
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "ops/model.h"
#include "passes/passes.h"

/* Four bits hurt small models most, and they are fast enough with eight. */
#define SMALL_MODEL_PARAMETERS 500000000U

/* What a node's matrices are for. Where one has several uses, the last of these decides. */
typedef enum role {
    LAYER,
    TOKEN_TABLE,    /* The embedding and the head: each of their channels is a token. */
    POSITION_TABLE, /* Learned positions, or RoPE's angles. A token reads one row, so fewer bits would gain no speed. */
    ROLE_COUNT
} role;

dnk_node *dnk_graph_head(const dnk_graph *graph) {
    const dnk_value *logits = dnk_port_find(graph->outputs, graph->output_count, "logits");
    dnk_node *head = logits ? logits->producer : NULL;
    for (int steps = 0; steps < 2 && head && (head->op == &dnk_op_soft_cap || head->op == &dnk_op_scale); steps++) {
        head = head->inputs[0]->producer;
    }
    return head;
}

static role role_of(const dnk_graph *graph, const dnk_node *node) {
    if (node->op == &dnk_op_embedding) {
        const dnk_value *tokens = dnk_port_find(graph->inputs, graph->input_count, "tokens");
        return node->inputs[0] == tokens ? TOKEN_TABLE : POSITION_TABLE;
    }
    return dnk_graph_head(graph) == node ? TOKEN_TABLE : LAYER;
}

static uint64_t constant_count(const dnk_value *value) {
    uint64_t count = 1;
    for (size_t axis = 0; axis < value->type.rank; axis++) {
        count *= (uint64_t)dnk_dim_range(value->type.dims[axis]).high;
    }
    return count;
}

static uint64_t stored_bytes(const dnk_value *value) {
    const dnk_packing *packing = &value->packing;
    if (!value->matrix || !packing->format) return constant_count(value) * dnk_dtype_size(value->type.dtype);
    const dnk_panels panels =
        dnk_panels_measure(packing->format, packing->group, value->matrix->channels, value->matrix->depth);
    return (uint64_t)panels.count * panels.panel_bytes;
}

enum { MAX_NAMED_FORMATS = 16 };

typedef struct format_share {
    const dnk_format *format;
    uint64_t parameters;
} format_share;

static void add_share(format_share *shares, const dnk_format *format, uint64_t parameters, role use) {
    for (size_t i = 0; i < MAX_NAMED_FORMATS && format && use != POSITION_TABLE; i++) {
        if (shares[i].format && shares[i].format != format) continue;
        shares[i] = (format_share){format, shares[i].parameters + parameters};
        return;
    }
}

static int compare_shares(const void *left, const void *right) {
    const uint64_t a = ((const format_share *)left)->parameters;
    const uint64_t b = ((const format_share *)right)->parameters;
    return (a < b) - (a > b);
}

/* The layers' format names them all, unless there is one that only GGUF has. */
static void name_formats(format_share *shares, dnk_weights_summary *out) {
    bool mixed = false;
    for (size_t i = 0; i < MAX_NAMED_FORMATS && shares[i].format; i++) {
        const dnk_format *format = shares[i].format;
        mixed |= format->bits && !format->quantize && format->dtype == DNK_F16;
    }
    out->mixed = mixed;
    snprintf(out->name, sizeof out->name, "%s", mixed ? "" : out->format ? out->format->name : "f32");
    qsort(shares, MAX_NAMED_FORMATS, sizeof *shares, compare_shares);
    for (size_t i = 0; i < MAX_NAMED_FORMATS && shares[i].format && mixed; i++) {
        const size_t used = strlen(out->name);
        snprintf(out->name + used, sizeof out->name - used, "%s%s", i ? "+" : "", shares[i].format->name);
    }
}

dnk_status dnk_weights_summarize(const dnk_graph *graph, dnk_weights_summary *out, dnk_error *err) {
    *out = (dnk_weights_summary){0};
    bool *seen = calloc(graph->value_count + 1, sizeof *seen);
    if (!seen) return dnk_fail_memory(err);
    uint64_t largest = 0;
    format_share shares[MAX_NAMED_FORMATS] = {0};
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            const dnk_value *value = node->inputs[i];
            if (!value || (!value->matrix && !value->data) || seen[value->id]) continue;
            seen[value->id] = true;
            const uint64_t count = constant_count(value);
            out->bytes += stored_bytes(value);
            if (node->op != &dnk_op_rope_angles && node->op != &dnk_op_rope_by_length) out->parameters += count;
            if (!value->matrix) continue;
            const dnk_format *source = value->matrix->format;
            if (source && source->bits && !dnk_packing_keeps(&value->packing, value->matrix)) out->changed = source;
            const role use = role_of(graph, node);
            add_share(shares, value->packing.format, count, use);
            const uint64_t rank = use == LAYER ? 1 + count : use == TOKEN_TABLE;
            if (rank <= largest) continue;
            largest = rank;
            out->format = value->packing.format;
            out->group = value->packing.group;
        }
    }
    free(seen);
    if (graph->calibrated_group) {
        out->format = &dnk_format_q4;
        out->group = graph->calibrated_group;
    }
    name_formats(shares, out);
    return DNK_OK;
}

static dnk_packing packing_of(const dnk_format *format, size_t group) {
    return (dnk_packing){format, format->bits == 0 ? 0 : group ? group : format->default_group, NULL};
}

static void choose(dnk_value *value, role use, const dnk_format *format, size_t group) {
    dnk_packing chosen = packing_of(use == POSITION_TABLE ? &dnk_format_f32 : format, group);
    /* More bits do nothing for a table that has the wanted format already. */
    if (use == TOKEN_TABLE && format->bits == 4 && !dnk_packing_keeps(&chosen, value->matrix)) {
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

    for (role use = LAYER; use < ROLE_COUNT; use++) {
        for (const dnk_node *node = graph->first; node; node = node->next) {
            if (role_of(graph, node) != use) continue;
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
