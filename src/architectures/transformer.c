#include "architectures/transformer.h"

#include <math.h>
#include <stdio.h>

#include "graph/decoder.h"

typedef struct builder {
    const dnk_transformer *model;
    const dnk_module_names *names;
    dnk_checkpoint *checkpoint;
    dnk_graph *graph;
    dnk_buffer *notes;
    char scope[64]; /* Starts each name: "model.layers.3." within a layer. */
    dnk_value *cos;
    dnk_value *sin;
} builder;

typedef struct full_name {
    char text[160];
} full_name;

static full_name name_of(const builder *b, const char *module, const char *suffix) {
    full_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", b->scope, module, suffix);
    return name;
}

static dnk_value *matrix(builder *b, const char *module, size_t channels, size_t depth) {
    return dnk_checkpoint_matrix(b->checkpoint, b->graph, name_of(b, module, ".weight").text, channels, depth);
}

static dnk_value *norm(builder *b, const char *module, dnk_value *x, size_t size) {
    dnk_value *gain = dnk_checkpoint_vector(b->checkpoint, b->graph, name_of(b, module, ".weight").text, size);
    const dnk_norm_attrs attrs = {.epsilon = b->model->epsilon};
    return DNK_APPLY(b->graph, &dnk_op_rms_norm, name_of(b, module, "").text, &attrs, x, gain);
}

static dnk_value *linear(builder *b, const char *module, dnk_value *x, size_t depth, size_t channels, bool biased) {
    dnk_value *weights = matrix(b, module, channels, depth);
    dnk_value *bias =
        biased ? dnk_checkpoint_vector(b->checkpoint, b->graph, name_of(b, module, ".bias").text, channels) : NULL;
    return DNK_APPLY(b->graph, &dnk_op_linear, name_of(b, module, "").text, NULL, x, weights, bias);
}

static dnk_value *rope(builder *b, const char *module, dnk_value *x) {
    const dnk_rope_attrs attrs = {.head_size = (int64_t)b->model->head_size};
    return DNK_APPLY(b->graph, &dnk_op_rope, name_of(b, module, ".rope").text, &attrs, x, b->cos, b->sin);
}

static dnk_value *attention(builder *b, dnk_value *x) {
    const dnk_transformer *model = b->model;
    const size_t q_width = model->heads * model->head_size;
    const size_t kv_width = model->kv_heads * model->head_size;
    dnk_value *q = linear(b, b->names->query, x, model->hidden, q_width, model->qkv_bias);
    dnk_value *k = linear(b, b->names->key, x, model->hidden, kv_width, model->qkv_bias);
    dnk_value *v = linear(b, b->names->value, x, model->hidden, kv_width, model->qkv_bias);
    if (model->qk_norm) {
        q = norm(b, b->names->query_norm, q, model->head_size);
        k = norm(b, b->names->key_norm, k, model->head_size);
    }
    q = rope(b, b->names->query, q);
    k = rope(b, b->names->key, k);
    const dnk_attention_attrs attrs = {
        .slot = (int64_t)dnk_graph_slot(b->graph, (dnk_slot){.heads = model->kv_heads, .head_size = model->head_size}),
        .scale = (float)(1 / sqrt((double)model->head_size))};
    dnk_value *mixed = DNK_APPLY(b->graph, &dnk_op_attention, name_of(b, "attention", "").text, &attrs, q, k, v);
    return linear(b, b->names->output, mixed, q_width, model->hidden, model->output_bias);
}

static dnk_value *mlp(builder *b, dnk_value *x) {
    const dnk_transformer *model = b->model;
    dnk_value *gate = linear(b, b->names->gate, x, model->hidden, model->feed_forward, model->mlp_bias);
    dnk_value *up = linear(b, b->names->up, x, model->hidden, model->feed_forward, model->mlp_bias);
    const dnk_activation_attrs attrs = {.kind = model->activation};
    gate = DNK_APPLY(b->graph, &dnk_op_activation, name_of(b, "activation", "").text, &attrs, gate);
    dnk_value *gated = DNK_APPLY(b->graph, &dnk_op_gate, name_of(b, "gate", "").text, NULL, gate, up);
    return linear(b, b->names->down, gated, model->feed_forward, model->hidden, model->mlp_bias);
}

static dnk_value *layer(builder *b, size_t index, dnk_value *x) {
    snprintf(b->scope, sizeof b->scope, "%s.%zu.", b->names->layers, index);
    dnk_value *attended = attention(b, norm(b, b->names->attention_norm, x, b->model->hidden));
    x = DNK_APPLY(b->graph, &dnk_op_residual, name_of(b, "attention_residual", "").text, NULL, x, attended);
    dnk_value *fed = mlp(b, norm(b, b->names->mlp_norm, x, b->model->hidden));
    x = DNK_APPLY(b->graph, &dnk_op_residual, name_of(b, "mlp_residual", "").text, NULL, x, fed);
    b->scope[0] = '\0';
    return x;
}

static void rope_angles(builder *b, dnk_value *positions) {
    const dnk_rope_table *table = &b->model->rope;
    float *values = dnk_graph_copy(b->graph, table->frequencies, table->pairs, sizeof *values);
    if (!values) return;
    const dnk_tensor frequencies = {.dtype = DNK_F32, .rank = 1, .dims = {table->pairs}, .data = values};
    dnk_value *inputs[] = {positions, dnk_graph_constant(b->graph, "rope.frequencies", &frequencies)};
    const dnk_rope_angles_attrs attrs = {.scale = table->scale};
    const dnk_node *angles = dnk_graph_node(b->graph, &dnk_op_rope_angles, "rope", inputs, 2, &attrs, 2);
    if (!angles) return;
    b->cos = angles->outputs[0];
    b->sin = angles->outputs[1];
}

/* The module whose matrix is both embedding and head, or NULL if they differ. As in transformers, a tied model may
 * store either or both, and two that differ are not tied. */
static const char *shared_module(builder *b) {
    if (!b->model->tied) return NULL;
    const dnk_weight *embedding = dnk_checkpoint_find(b->checkpoint, name_of(b, b->names->embedding, ".weight").text);
    dnk_weight *head = dnk_checkpoint_find(b->checkpoint, name_of(b, b->names->head, ".weight").text);
    if (!head) return b->names->embedding;
    if (!embedding) return b->names->head;
    head->used = true;
    if (dnk_weight_is_copy(embedding, head)) return b->names->embedding;
    dnk_buffer_printf(b->notes, "tie_word_embeddings is set, but %s differs from %s, so both are used\n", head->name,
                      embedding->name);
    return NULL;
}

static bool same_root(const char *name, const char *module) {
    const size_t length = strcspn(module, ".");
    return strncmp(name, module, length) == 0 && name[length] == '.';
}

/* A tensor left over inside the model means that the configuration is not this model's. One outside it, such as the
 * value head of a training run, does not affect the logits. */
static void check_leftovers(builder *b) {
    size_t outside = 0;
    for (const dnk_weight *weight = b->checkpoint->first; weight; weight = weight->next) {
        if (weight->used || strstr(weight->name, ".rotary_emb.")) continue; /* Old checkpoints store RoPE's tables. */
        if (same_root(weight->name, b->names->layers) || same_root(weight->name, b->names->head)) {
            dnk_graph_fail(b->graph, DNK_INVALID_MODEL,
                           "tensor '%.200s' has no place in the %zu-layer %s model that the configuration describes",
                           weight->name, b->model->layers, b->model->architecture);
            return;
        }
        outside++;
    }
    if (outside) {
        dnk_buffer_printf(b->notes, "tensors that lie outside the language model are left out: %zu\n", outside);
    }
}

dnk_status dnk_transformer_build(const dnk_transformer *model, dnk_checkpoint *checkpoint, dnk_graph *graph,
                                 dnk_buffer *notes, dnk_error *err) {
    const dnk_module_names *names = model->names;
    builder b = {.model = model, .names = names, .checkpoint = checkpoint, .graph = graph, .notes = notes};
    graph->architecture = model->architecture;
    graph->context_limit = model->rope.context;

    const dnk_decoder ports = dnk_decoder_begin(graph);
    const char *shared = shared_module(&b);
    dnk_value *table = matrix(&b, shared ? shared : names->embedding, model->vocabulary, model->hidden);
    dnk_value *x = DNK_APPLY(graph, &dnk_op_embedding, names->embedding, NULL, ports.tokens, table);
    rope_angles(&b, ports.positions);
    for (size_t index = 0; index < model->layers && x; index++) x = layer(&b, index, x);
    x = DNK_APPLY(graph, &dnk_op_select_rows, "wanted_rows", NULL, x, ports.rows);
    x = norm(&b, names->final_norm, x, model->hidden);
    dnk_value *head = shared ? table : matrix(&b, names->head, model->vocabulary, model->hidden);
    dnk_decoder_end(graph, DNK_APPLY(graph, &dnk_op_linear, names->head, NULL, x, head));
    check_leftovers(&b);
    return dnk_graph_status(graph, err);
}
