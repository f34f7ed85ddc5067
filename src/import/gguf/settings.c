/* The keys and tensors that mean the same in every architecture. */
#include "base/size.h"
#include "graph/decoder.h"
#include "import/gguf/gguf.h"

static const dnk_module_names module_names = {
    .embedding = "token_embd",
    .positions = "position_embd",
    .final_norm = "output_norm",
    .head = "output",
    .layers = "blk",
    .attention_norm = "attn_norm",
    .query = "attn_q",
    .key = "attn_k",
    .value = "attn_v",
    .query_norm = "attn_q_norm",
    .key_norm = "attn_k_norm",
    .output = "attn_output",
    .attention_post_norm = "post_attention_norm",
    .mlp_norm = "ffn_norm",
    .gate = "ffn_gate",
    .up = "ffn_up",
    .down = "ffn_down",
    .mlp_post_norm = "post_ffw_norm",
};

/* Each changes the result, unless it is zero. */
static const char *const refused_keys[] = {"attention.scale",      "attention.max_alibi_bias",
                                           "attention.clamp_kqv",  "embedding_scale",
                                           "logit_scale",          "residual_scale",
                                           "nextn_predict_layers", "rope.dimension_sections",
                                           "rope.scaling.alpha",   "attention.shared_kv_layers"};

static void refuse_unsupported(dnk_config config) {
    for (size_t i = 0; i < DNK_COUNT_OF(refused_keys); i++) {
        const json_t *value = json_object_get(config.json, refused_keys[i]);
        if (!json_is_number(value) || json_number_value(value) != 0) dnk_config_refuse(config, refused_keys[i]);
    }
    dnk_config_expect_flag(config, "attention.causal", true);
}

static void require(dnk_config config, const char *key) {
    if (!dnk_config_has(config, key)) dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "%s is missing", key);
}

/* With a `fallback` of 0 the key is required. */
static size_t size_of(dnk_config config, const char *key, size_t fallback, size_t limit) {
    if (!fallback) require(config, key);
    if (json_is_array(json_object_get(config.json, key))) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "%s differs between layers, which is not supported", key);
    }
    return dnk_config_size(config, key, dnk_max(fallback, 1), 1, limit);
}

static void read_sizes(dnk_config config, dnk_transformer *model) {
    model->context = size_of(config, "context_length", 0, DNK_MAX_CONTEXT);
    model->hidden = size_of(config, "embedding_length", 0, DNK_MAX_HIDDEN);
    model->feed_forward = size_of(config, "feed_forward_length", 0, DNK_MAX_FEED_FORWARD);
    model->layers = size_of(config, "block_count", 0, DNK_MAX_LAYERS);
    model->heads = size_of(config, "attention.head_count", 0, DNK_MAX_HEADS);
    model->kv_heads = size_of(config, "attention.head_count_kv", model->heads, DNK_MAX_HEADS);
    model->head_size = size_of(config, "attention.key_length", model->hidden / model->heads, DNK_MAX_HEAD_SIZE);
    if (size_of(config, "attention.value_length", model->head_size, DNK_MAX_HEAD_SIZE) != model->head_size) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "attention.value_length differs from the keys' length");
    }
    if (model->heads % model->kv_heads != 0) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL,
                       "attention.head_count (%zu) is not a multiple of attention.head_count_kv (%zu)", model->heads,
                       model->kv_heads);
    }
    const char *epsilon = model->layer_norm ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
    require(config, epsilon);
    model->epsilon = (float)dnk_config_number(config, epsilon, 0);
}

static bool has(const dnk_checkpoint *checkpoint, const char *name) {
    return dnk_checkpoint_find(checkpoint, name) != NULL;
}

/* The first layer speaks for all. The builder names any tensor of the others that is missing or left over. */
static void read_modules(const dnk_checkpoint *checkpoint, dnk_graph *graph, dnk_transformer *model) {
    dnk_module_names *names = &model->names;
    *names = module_names;
    if (has(checkpoint, "blk.0.attn_qkv.weight")) names->qkv = "attn_qkv";
    const dnk_weight *up = dnk_checkpoint_find(checkpoint, "blk.0.ffn_up.weight");
    if (!model->ungated && up && up->tensor.dims[0] == 2 * model->feed_forward &&
        !has(checkpoint, "blk.0.ffn_gate.weight")) {
        names->gate_up = "ffn_up";
    }
    model->qkv_bias = has(checkpoint, names->qkv ? "blk.0.attn_qkv.bias" : "blk.0.attn_q.bias");
    model->output_bias = has(checkpoint, "blk.0.attn_output.bias");
    model->mlp_bias = has(checkpoint, "blk.0.ffn_up.bias");
    model->head_bias = has(checkpoint, "output.bias");
    model->tied = !has(checkpoint, "output.weight");

    const dnk_weight *embedding = dnk_checkpoint_find(checkpoint, "token_embd.weight");
    model->vocabulary = embedding ? embedding->tensor.dims[0] : 1;
    if (model->vocabulary > DNK_MAX_MATRIX_SIDE) {
        dnk_graph_fail(graph, DNK_LIMIT_EXCEEDED, "token_embd.weight has %zu rows, over the limit of %d",
                       model->vocabulary, DNK_MAX_MATRIX_SIDE);
    }
}

static void read_positions(dnk_config config, dnk_checkpoint *checkpoint, dnk_transformer *model) {
    if (model->learned_positions) return;
    dnk_gguf_rope(config, "rope.freq_base", 10000, true, model, &model->rope);
    if (dnk_graph_status(config.graph, NULL) != DNK_OK) return;
    dnk_gguf_rope_factors(config, checkpoint, model);
    model->context = model->rope.context;
    /* Converters write two different settings under this key. */
    if (dnk_config_number(config, "rope.scaling.yarn_attn_factor", 1) != 1) {
        model->note = "rope.scaling.yarn_attn_factor is ambiguous and, as in llama.cpp, has no effect";
    }
}

static void read_all(const dnk_gguf_family *family, dnk_config config, dnk_checkpoint *checkpoint,
                     dnk_transformer *model) {
    refuse_unsupported(config);
    read_sizes(config, model);
    if (dnk_graph_status(config.graph, NULL) != DNK_OK) return;
    model->layer_traits = dnk_graph_alloc(config.graph, model->layers, sizeof *model->layer_traits);
    read_modules(checkpoint, config.graph, model);
    read_positions(config, checkpoint, model);
    if (dnk_graph_status(config.graph, NULL) != DNK_OK) return;
    if (family->configure) family->configure(config, model);
    const double window = dnk_config_number(config, "attention.sliding_window", 0);
    if (window > 0 && window < (double)model->context && !model->window) {
        dnk_config_refuse(config, "attention.sliding_window");
    }
}

dnk_status dnk_gguf_configure(const dnk_gguf_family *family, const dnk_gguf *file, dnk_checkpoint *checkpoint,
                              dnk_graph *graph, dnk_transformer *out, dnk_error *err) {
    *out = family->traits;
    json_t *json = dnk_gguf_config(file, dnk_str_of(family->name));
    if (!json) return dnk_fail_memory(err);
    read_all(family, (dnk_config){json, graph}, checkpoint, out);
    json_decref(json);
    const dnk_status status = dnk_graph_status(graph, err);
    return dnk_annotate(err, status, "among the keys of %s", family->name);
}
