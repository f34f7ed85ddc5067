#include "backend/opencl/probe.h"

#include <math.h>

#include "base/map.h"
#include "base/size.h"
#include "graph/decoder.h"
#include "ops/model.h"

enum { TOKENS = 37, MOST_CHANNELS = 4 * DNK_PANEL + 3, MOST_KV_HEADS = 2 };
enum { MOST_WINDOW = 29 }; /* The self-check's steps then wrap its ring, and one position too many shows. */

typedef struct probe {
    dnk_graph *graph;
    dnk_decoder ports;
    dnk_random random;
    const dnk_node *node; /* The model's. */
    size_t channels;      /* Of each matrix. */
    dnk_slot slot;
} probe;

void dnk_cl_probe_fill(dnk_random *random, size_t rows, size_t width, float *out) {
    for (size_t i = 0; i < rows * width; i++) {
        const float code = (float)(dnk_random_next(random) % 255) - 127;
        out[i] = (i % width % DNK_MIN_GROUP == 0 ? copysignf(127, code) : code) / 128;
    }
}

static size_t width_of(const dnk_value *value) {
    return (size_t)dnk_dim_range(value->type.dims[value->type.rank - 1]).high;
}

static dnk_slot slot_of(const dnk_graph *model, const dnk_node *node) {
    if (node->op != &dnk_op_attention) return (dnk_slot){0};
    return model->slots[((const dnk_attention_attrs *)node->attrs)->slot];
}

static dnk_value *seeded_rows(probe *p, size_t width) {
    float *table = dnk_graph_alloc(p->graph, TOKENS * width, sizeof *table);
    if (!table) return NULL;
    dnk_cl_probe_fill(&p->random, TOKENS, width, table);
    const dnk_matrix matrix = {.layout = &dnk_layout_rows,
                               .channels = TOKENS,
                               .depth = width,
                               .data = {(const uint8_t *)table, TOKENS * width * sizeof *table},
                               .dtype = DNK_F32};
    return DNK_APPLY(p->graph, &dnk_op_embedding, "", NULL, p->ports.tokens, dnk_graph_matrix(p->graph, "", &matrix));
}

/* A linear op's gain varies only in sign, which keeps the rows exact in int8. */
static dnk_value *seeded_vector(probe *p, size_t size, bool signs) {
    float *values = dnk_graph_alloc(p->graph, size, sizeof *values);
    if (!values) return NULL;
    dnk_cl_probe_fill(&p->random, 1, size, values);
    for (size_t i = 0; signs && i < size; i++) values[i] = copysignf(1, values[i]);
    return dnk_graph_constant(p->graph, "", &(dnk_tensor){DNK_F32, 1, {size}, .data = values});
}

static size_t channels_of(const dnk_node *node) {
    size_t channels = MOST_CHANNELS;
    for (size_t i = 0; i < node->input_count; i++) {
        const dnk_value *input = node->inputs[i];
        if (input && input->matrix) channels = dnk_min(channels, input->matrix->channels);
    }
    return channels;
}

static dnk_matrix first_channels(const dnk_matrix *matrix, size_t channels) {
    dnk_matrix part = *matrix;
    if (matrix->layout == &dnk_layout_panels) {
        const dnk_panels panels = dnk_panels_measure(matrix->format, matrix->group, channels, matrix->depth);
        part.channels = channels;
        part.data.size = panels.count * panels.panel_bytes;
    } else if (matrix->layout->narrow) {
        part = dnk_matrix_narrow(matrix, 0, channels);
    }
    return part;
}

static dnk_value *stand_in(probe *p, size_t index, size_t model_heads) {
    const dnk_op *op = p->node->op;
    const dnk_value *original = dnk_input(p->node, index);
    if (!original) return NULL;
    if (original->matrix) {
        const dnk_matrix part = first_channels(original->matrix, p->channels);
        return dnk_graph_matrix(p->graph, "", &part);
    }
    if (original->type.dtype != DNK_F32) return op == &dnk_op_embedding ? p->ports.tokens : p->ports.positions;

    size_t width = width_of(original);
    const bool is_gain = op->matrix_inputs && index == DNK_LINEAR_GAIN;
    if (op->matrix_inputs && index != DNK_LINEAR_X && !is_gain) width = p->channels;
    if (model_heads && index <= DNK_ATTENTION_V) width = width / model_heads * p->slot.heads;
    return original->type.rank == 1 ? seeded_vector(p, width, is_gain) : seeded_rows(p, width);
}

dnk_status dnk_cl_probe_create(const dnk_graph *model, const dnk_node *node, dnk_graph **out, size_t *out_tokens,
                               dnk_error *err) {
    DNK_TRY(dnk_graph_create(out, err));
    const dnk_slot slot = slot_of(model, node);
    probe p = {*out,
               dnk_decoder_begin(*out),
               {1},
               node,
               channels_of(node),
               {dnk_min(slot.heads, MOST_KV_HEADS), slot.head_size, dnk_min(slot.window, MOST_WINDOW)}};
    *out_tokens = node->op == &dnk_op_embedding ? dnk_min(TOKENS, p.channels) : TOKENS;

    dnk_value **inputs = dnk_graph_alloc(p.graph, node->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < node->input_count; i++) inputs[i] = stand_in(&p, i, slot.heads);
    /* A model's caps are too wide to change the probe's values. */
    const dnk_soft_cap_attrs tight = {.cap = 0.5F};
    const void *attrs = node->op == &dnk_op_soft_cap ? &tight : node->attrs;
    dnk_attention_attrs attention;
    if (slot.heads) {
        /* This scale spreads the scores enough that a wrong one shows. */
        attention = *(const dnk_attention_attrs *)attrs;
        attention.slot = (int64_t)dnk_graph_slot(p.graph, p.slot);
        attention.scale = 4 / sqrtf((float)slot.head_size);
        if (attention.soft_cap > 0) attention.soft_cap = 3;
        attrs = &attention;
    }
    const dnk_node *copy =
        dnk_graph_node(p.graph, node->op, node->name, inputs, node->input_count, attrs, node->output_count);
    DNK_TRY(dnk_graph_status(p.graph, err));

    dnk_value *sum = copy->outputs[0];
    for (size_t i = 1; i < copy->output_count; i++) {
        sum = DNK_APPLY(p.graph, &dnk_op_residual, "", NULL, sum, copy->outputs[i]);
    }
    dnk_decoder_end(p.graph, DNK_APPLY(p.graph, &dnk_op_select_rows, "", NULL, sum, p.ports.rows));
    return dnk_graph_status(p.graph, err);
}

static uint64_t hash_input(const dnk_value *input, uint64_t seed) {
    const dnk_matrix *matrix = input ? input->matrix : NULL;
    const uint64_t facts[] = {input ? 1 + input->type.dtype : 0,
                              input && input->type.dtype == DNK_F32 ? width_of(input) : 0,
                              matrix ? 1 + (matrix->layout == &dnk_layout_panels) : 0, matrix ? matrix->group : 0,
                              matrix ? matrix->channels : 0};
    const char *format = matrix && matrix->format ? matrix->format->name : "";
    return dnk_hash(facts, sizeof facts, dnk_hash(format, strlen(format), seed));
}

uint64_t dnk_cl_probe_kind(const dnk_graph *model, const dnk_node *node) {
    const dnk_slot slot = slot_of(model, node);
    const bool capped = slot.heads && ((const dnk_attention_attrs *)node->attrs)->soft_cap > 0;
    const uint64_t sizes[] = {node->output_count, slot.head_size, slot.window != 0, capped};
    uint64_t kind = dnk_hash(sizes, sizeof sizes, dnk_hash(node->op->name, strlen(node->op->name), 0));
    for (size_t i = 0; i < node->input_count; i++) kind = hash_input(node->inputs[i], kind);
    /* Whole numbers among the attributes choose paths in a kernel; real ones, but for the cap, are only operands. */
    for (const dnk_field *field = node->op->fields; field && field->name; field++) {
        if (field->kind != DNK_FIELD_INT || strcmp(field->name, "slot") == 0) continue;
        kind = dnk_hash((const char *)node->attrs + field->offset, sizeof(int64_t), kind);
    }
    return kind;
}

uint64_t dnk_cl_probe_weights(const dnk_node *node) {
    uint64_t hash = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] || !node->inputs[i]->matrix) continue;
        const dnk_matrix part = first_channels(node->inputs[i]->matrix, channels_of(node));
        hash = dnk_hash(part.data.data, part.data.size, hash);
        if (part.scales.size) hash = dnk_hash(part.scales.data, part.scales.size, hash);
    }
    return hash;
}
