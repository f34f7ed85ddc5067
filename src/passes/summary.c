/* Counts a graph's weights, and names their formats. */
#include <stdio.h>
#include <stdlib.h>

#include "ops/model.h"
#include "passes/passes.h"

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

static void add_share(format_share *shares, const dnk_format *format, uint64_t parameters, dnk_matrix_role use) {
    for (size_t i = 0; i < MAX_NAMED_FORMATS && format && use != DNK_POSITION_TABLE; i++) {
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
            const dnk_matrix_role use = dnk_matrix_role_of(graph, node);
            add_share(shares, value->packing.format, count, use);
            const uint64_t rank = use == DNK_LAYER_MATRIX ? 1 + count : use == DNK_TOKEN_TABLE;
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
