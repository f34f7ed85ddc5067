#include "architectures/transformer.h"

#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "graph/decoder.h"

typedef struct builder {
    const dnk_transformer *model;
    const dnk_module_names *names;
    dnk_checkpoint *checkpoint;
    dnk_graph *graph;
    dnk_buffer *notes;
    dnk_root root;
    char scope[80]; /* Starts each name: "model.layers.3." within a layer. */
    const dnk_node *angles;
    const dnk_node *local_angles;
} builder;

typedef struct full_name {
    char text[192];
} full_name;

/* ---- Modules ---- */

static void enter(builder *b, const char *scope) {
    snprintf(b->scope, sizeof b->scope, "%s", scope);
}

static full_name join(const char *scope, const char *module, const char *suffix) {
    full_name name;
    snprintf(name.text, sizeof name.text, "%.120s%.50s%.20s", scope, module, suffix);
    return name;
}

static full_name name_of(const builder *b, const char *module, const char *suffix) {
    return join(b->scope, module, suffix);
}

static dnk_value *table(builder *b, const char *name, size_t rows) {
    dnk_matrix matrix;
    if (!dnk_checkpoint_matrix(b->checkpoint, b->graph, name, rows, b->model->hidden, false, &matrix)) return NULL;
    return dnk_graph_matrix(b->graph, name, &matrix);
}

static dnk_value *constant(builder *b, const char *name, const float *values, size_t size) {
    const dnk_tensor vector = {.dtype = DNK_F32, .rank = 1, .dims = {size}, .data = (void *)values};
    return values ? dnk_graph_constant(b->graph, name, &vector) : NULL;
}

static dnk_value *bias_of(builder *b, const char *module, size_t size) {
    const full_name name = name_of(b, module, ".bias");
    return constant(b, name.text, dnk_checkpoint_vector(b->checkpoint, b->graph, name.text, size), size);
}

static dnk_value *norm(builder *b, const char *module, dnk_value *x, size_t size) {
    const full_name name = name_of(b, module, ".weight");
    float *values = dnk_checkpoint_vector(b->checkpoint, b->graph, name.text, size);
    for (size_t i = 0; values && b->model->gains_less_one && i < size; i++) values[i] += 1;
    dnk_value *gain = constant(b, name.text, values, size);
    const dnk_norm_attrs attrs = {.epsilon = b->model->epsilon};
    if (!b->model->layer_norm) {
        return DNK_APPLY(b->graph, &dnk_op_rms_norm, name_of(b, module, "").text, &attrs, x, gain);
    }
    dnk_value *bias = bias_of(b, module, size);
    return DNK_APPLY(b->graph, &dnk_op_layer_norm, name_of(b, module, "").text, &attrs, x, gain, bias);
}

/* A run of a module's channels. */
typedef struct part {
    const char *name; /* Follows the module's. */
    size_t channels;
    dnk_value *result;
} part;

/* A Linear node for each part of a module. */
static void project(builder *b, const char *module, dnk_value *x, size_t depth, bool biased, part *parts,
                    size_t count) {
    size_t channels = 0;
    for (size_t i = 0; i < count; i++) channels += parts[i].channels;
    dnk_matrix whole;
    if (!dnk_checkpoint_matrix(b->checkpoint, b->graph, name_of(b, module, ".weight").text, channels, depth,
                               b->names->transposed, &whole)) {
        return;
    }
    const float *biases =
        biased ? dnk_checkpoint_vector(b->checkpoint, b->graph, name_of(b, module, ".bias").text, channels) : NULL;
    for (size_t i = 0, first = 0; i < count; first += parts[i++].channels) {
        const full_name name = name_of(b, module, parts[i].name);
        const dnk_matrix matrix = count > 1 ? dnk_matrix_narrow(&whole, first, parts[i].channels) : whole;
        dnk_value *weights = dnk_graph_matrix(b->graph, join(name.text, ".weight", "").text, &matrix);
        dnk_value *bias =
            constant(b, join(name.text, ".bias", "").text, biases ? biases + first : NULL, matrix.channels);
        parts[i].result = DNK_APPLY(b->graph, &dnk_op_linear, name.text, NULL, x, weights, bias);
    }
}

static dnk_value *linear(builder *b, const char *module, dnk_value *x, size_t depth, size_t channels, bool biased) {
    part whole = {"", channels, NULL};
    project(b, module, x, depth, biased, &whole, 1);
    return whole.result;
}

/* Parts that read the hidden state: from the `fused` module if there is one, or else from a module each. */
static void fan_out(builder *b, const char *fused, const char *const *modules, dnk_value *x, bool biased, part *parts,
                    size_t count) {
    if (fused) project(b, fused, x, b->model->hidden, biased, parts, count);
    for (size_t i = 0; i < count && !fused; i++) {
        parts[i].result = linear(b, modules[i], x, b->model->hidden, parts[i].channels, biased);
    }
}

/* ---- Layers ---- */

static const dnk_node *rope_angles(builder *b, const char *name, const dnk_rope_table *rope, dnk_value *positions) {
    dnk_value *inputs[] = {positions, constant(b, join(name, ".frequencies", "").text, rope->frequencies, rope->pairs),
                           constant(b, join(name, ".long_frequencies", "").text, rope->long_frequencies, rope->pairs)};
    if (!rope->original) {
        return dnk_graph_node(b->graph, &dnk_op_rope_angles, name, inputs, 2, &(dnk_rope_angles_attrs){rope->scale}, 2);
    }
    const dnk_rope_by_length_attrs attrs = {.original = (int64_t)rope->original,
                                            .scale = rope->scale,
                                            .long_scale = rope->scale,
                                            .theta = rope->theta,
                                            .factor = rope->dynamic_factor};
    return dnk_graph_node(b->graph, &dnk_op_rope_by_length, name, inputs, 3, &attrs, 2);
}

static dnk_value *rope(builder *b, const char *name, dnk_value *x, dnk_layer_traits traits) {
    const dnk_node *angles = traits.local && b->local_angles ? b->local_angles : b->angles;
    if (!angles || traits.no_rope) return x;
    const dnk_rope_attrs attrs = {.head_size = (int64_t)b->model->head_size, .interleaved = b->model->interleaved};
    return DNK_APPLY(b->graph, &dnk_op_rope, name_of(b, name, ".rope").text, &attrs, x, angles->outputs[0],
                     angles->outputs[1]);
}

static dnk_attention_attrs attention_attrs(builder *b, size_t index) {
    const dnk_transformer *model = b->model;
    const bool windowed = model->layer_traits[index].local && model->window < model->context;
    const dnk_slot slot = {model->kv_heads, model->head_size, windowed ? model->window : 0};
    const double scale = model->attention_scale > 0 ? model->attention_scale : 1 / sqrt((double)model->head_size);
    return (dnk_attention_attrs){.slot = (int64_t)dnk_graph_slot(b->graph, slot),
                                 .scale = (float)(model->scale_by_layer ? scale / (double)(index + 1) : scale),
                                 .soft_cap = model->attention_cap};
}

static dnk_value *attention(builder *b, size_t index, dnk_value *x) {
    const dnk_transformer *model = b->model;
    const dnk_module_names *names = b->names;
    const size_t q_width = model->heads * model->head_size;
    const size_t kv_width = model->kv_heads * model->head_size;
    part parts[] = {{".query", q_width, NULL}, {".key", kv_width, NULL}, {".value", kv_width, NULL}};
    fan_out(b, names->qkv, (const char *[]){names->query, names->key, names->value}, x, model->qkv_bias, parts, 3);
    dnk_value *q = parts[0].result;
    dnk_value *k = parts[1].result;
    if (model->qk_norm) {
        q = norm(b, names->query_norm, q, model->head_size);
        k = norm(b, names->key_norm, k, model->head_size);
    }
    q = rope(b, "query", q, model->layer_traits[index]);
    k = rope(b, "key", k, model->layer_traits[index]);
    const dnk_attention_attrs attrs = attention_attrs(b, index);
    x = DNK_APPLY(b->graph, &dnk_op_attention, name_of(b, "attention", "").text, &attrs, q, k, parts[2].result);
    x = linear(b, names->output, x, q_width, model->hidden, model->output_bias);
    return model->post_norms ? norm(b, names->attention_post_norm, x, model->hidden) : x;
}

static dnk_value *activation(builder *b, dnk_value *x) {
    const dnk_activation_attrs attrs = {.kind = b->model->activation};
    return DNK_APPLY(b->graph, &dnk_op_activation, name_of(b, "activation", "").text, &attrs, x);
}

static dnk_value *mlp(builder *b, dnk_value *x) {
    const dnk_transformer *model = b->model;
    const dnk_module_names *names = b->names;
    if (model->ungated) {
        x = activation(b, linear(b, names->up, x, model->hidden, model->feed_forward, model->mlp_bias));
    } else {
        part parts[] = {{".gate", model->feed_forward, NULL}, {".up", model->feed_forward, NULL}};
        fan_out(b, names->gate_up, (const char *[]){names->gate, names->up}, x, model->mlp_bias, parts, 2);
        dnk_value *gate = activation(b, parts[0].result);
        x = DNK_APPLY(b->graph, &dnk_op_gate, name_of(b, "gate", "").text, NULL, gate, parts[1].result);
    }
    x = linear(b, names->down, x, model->feed_forward, model->hidden, model->mlp_bias);
    return model->post_norms ? norm(b, names->mlp_post_norm, x, model->hidden) : x;
}

static dnk_value *layer(builder *b, size_t index, dnk_value *x) {
    snprintf(b->scope, sizeof b->scope, "%s%s.%zu.", b->root.body, b->names->layers, index);
    dnk_value *normed = norm(b, b->names->attention_norm, x, b->model->hidden);
    dnk_value *attended = attention(b, index, normed);
    x = DNK_APPLY(b->graph, &dnk_op_residual, name_of(b, "attention_residual", "").text, NULL, x, attended);
    dnk_value *fed = mlp(b, b->model->parallel ? normed : norm(b, b->names->mlp_norm, x, b->model->hidden));
    x = DNK_APPLY(b->graph, &dnk_op_residual, name_of(b, "mlp_residual", "").text, NULL, x, fed);
    enter(b, b->root.body);
    return x;
}

/* ---- The two ends ---- */

static dnk_value *embed(builder *b, const dnk_decoder *ports, dnk_value *tokens) {
    const dnk_transformer *model = b->model;
    const dnk_module_names *names = b->names;
    dnk_value *x =
        DNK_APPLY(b->graph, &dnk_op_embedding, name_of(b, names->embedding, "").text, NULL, ports->tokens, tokens);
    if (model->scaled_embedding) {
        const dnk_scale_attrs attrs = {.factor = (float)sqrt((double)model->hidden)};
        x = DNK_APPLY(b->graph, &dnk_op_scale, name_of(b, names->embedding, ".scale").text, &attrs, x);
    }
    if (!model->learned_positions) {
        b->angles = rope_angles(b, "rope", &model->rope, ports->positions);
        if (model->local_rope.pairs) {
            b->local_angles = rope_angles(b, "local_rope", &model->local_rope, ports->positions);
        }
        return x;
    }
    dnk_value *rows = table(b, name_of(b, names->positions, ".weight").text, model->context);
    rows = DNK_APPLY(b->graph, &dnk_op_embedding, name_of(b, names->positions, "").text, NULL, ports->positions, rows);
    return DNK_APPLY(b->graph, &dnk_op_residual, name_of(b, names->positions, ".residual").text, NULL, x, rows);
}

static dnk_value *logits(builder *b, dnk_value *x, dnk_value *head) {
    const dnk_transformer *model = b->model;
    x = norm(b, b->names->final_norm, x, model->hidden);
    enter(b, b->root.head);
    dnk_value *bias = model->head_bias ? bias_of(b, b->names->head, model->vocabulary) : NULL;
    x = DNK_APPLY(b->graph, &dnk_op_linear, name_of(b, b->names->head, "").text, NULL, x, head, bias);
    if (model->logit_cap <= 0) return x;
    const dnk_soft_cap_attrs attrs = {.cap = model->logit_cap};
    return DNK_APPLY(b->graph, &dnk_op_soft_cap, name_of(b, b->names->head, ".cap").text, &attrs, x);
}

/* ---- The checkpoint as a whole ---- */

/* The first under which the final norm lies. Without any, errors name the first's tensors. */
static dnk_root find_root(const dnk_module_names *names, const dnk_checkpoint *checkpoint) {
    if (!names->roots) return (dnk_root){"", ""};
    for (const dnk_root *root = names->roots; root->body; root++) {
        if (dnk_checkpoint_find(checkpoint, join(root->body, names->final_norm, ".weight").text)) return *root;
    }
    return names->roots[0];
}

/* The tensor that is both embedding and head, or NULL if they differ. As in transformers, a tied model may store either
 * or both, and two that differ are not tied. */
static const char *shared_tensor(builder *b, const char *embedding_name, const char *head_name) {
    if (!b->model->tied) return NULL;
    const dnk_weight *embedding = dnk_checkpoint_find(b->checkpoint, embedding_name);
    dnk_weight *head = dnk_checkpoint_find(b->checkpoint, head_name);
    if (!head) return embedding_name;
    if (!embedding) return head_name;
    head->used = true;
    if (dnk_weight_is_copy(b->checkpoint, embedding, head)) return embedding_name;
    dnk_buffer_printf(b->notes, "tie_word_embeddings is set, but %s differs from %s, so both are used\n", head_name,
                      embedding_name);
    return NULL;
}

/* Old checkpoints store RoPE's tables and the causal mask. */
static bool is_buffer(const char *name) {
    static const char *const marks[] = {".rotary_emb.", ".rotary_pos_emb.", ".attn.bias", ".attn.masked_bias"};
    for (size_t i = 0; i < DNK_COUNT_OF(marks); i++) {
        if (strstr(name, marks[i])) return true;
    }
    return false;
}

static bool is_inside(const builder *b, const char *name) {
    const full_name body = b->root.body[0] ? join(b->root.body, "", "") : join("", b->names->layers, ".");
    const full_name head = join(b->root.head, b->names->head, ".");
    return strncmp(name, body.text, strlen(body.text)) == 0 || strncmp(name, head.text, strlen(head.text)) == 0;
}

/* A tensor left over inside the model means that the configuration is not this model's. One outside it, such as the
 * value head of a training run or a vision tower, does not affect the logits. */
static void check_leftovers(builder *b) {
    size_t outside = 0;
    for (const dnk_weight *weight = b->checkpoint->first; weight; weight = weight->next) {
        if (weight->used || is_buffer(weight->name)) continue;
        if (is_inside(b, weight->name)) {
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
    const dnk_module_names *names = &model->names;
    builder b = {.model = model, .names = names, .checkpoint = checkpoint, .graph = graph, .notes = notes};
    b.root = find_root(names, checkpoint);
    enter(&b, b.root.body);
    graph->architecture = model->architecture;
    graph->context_limit = model->context;
    if (model->note) dnk_buffer_printf(notes, "%s\n", model->note);

    const full_name embedding = join(b.root.body, names->embedding, ".weight");
    const full_name head = join(b.root.head, names->head, ".weight");
    const char *shared = shared_tensor(&b, embedding.text, head.text);
    const dnk_decoder ports = dnk_decoder_begin(graph);
    dnk_value *tokens = table(&b, shared ? shared : embedding.text, model->vocabulary);
    dnk_value *x = embed(&b, &ports, tokens);
    for (size_t index = 0; index < model->layers && x; index++) x = layer(&b, index, x);
    x = DNK_APPLY(graph, &dnk_op_select_rows, "wanted_rows", NULL, x, ports.rows);
    dnk_decoder_end(graph, logits(&b, x, shared ? tokens : table(&b, head.text, model->vocabulary)));
    check_leftovers(&b);
    return dnk_graph_status(graph, err);
}
