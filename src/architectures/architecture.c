#include "architectures/architecture.h"

#include <strings.h>

#include "base/size.h"
#include "graph/decoder.h"

static const dnk_architecture *const architectures[] = {
    &dnk_architecture_chatglm,     &dnk_architecture_gemma,   &dnk_architecture_gemma2,  &dnk_architecture_gemma3,
    &dnk_architecture_gemma3_text, &dnk_architecture_glm,     &dnk_architecture_glm4,    &dnk_architecture_gpt2,
    &dnk_architecture_llama,       &dnk_architecture_mistral, &dnk_architecture_phi,     &dnk_architecture_phi3,
    &dnk_architecture_qwen2,       &dnk_architecture_qwen3,   &dnk_architecture_smollm3,
};

static const struct {
    const char *name;
    dnk_activation kind;
} activations[] = {
    {"silu", DNK_SILU},          {"swish", DNK_SILU},          {"gelu", DNK_GELU},
    {"gelu_new", DNK_GELU_TANH}, {"gelu_fast", DNK_GELU_TANH}, {"gelu_pytorch_tanh", DNK_GELU_TANH},
};

static void fail_unknown(dnk_config config, dnk_str model_type, dnk_str class_name) {
    dnk_buffer known = {0};
    for (size_t i = 0; i < DNK_COUNT_OF(architectures); i++) {
        dnk_buffer_printf(&known, "%s%s", i ? ", " : "", architectures[i]->class_names[0]);
    }
    const bool both = model_type.size && class_name.size;
    dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "the architecture %.*s%s%.*s%s is not supported; these are: %s",
                   DNK_STR_ARG(class_name), both ? " (" : "", DNK_STR_ARG(model_type), both ? ")" : "",
                   dnk_buffer_str(&known).data);
    dnk_buffer_free(&known);
}

static bool has_class(const dnk_architecture *architecture, const char *name) {
    const char *const *names = architecture->class_names;
    return strcasecmp(name, names[0]) == 0 || (names[1] && strcasecmp(name, names[1]) == 0);
}

/* The class matters too: a classifier or a reward model has its family's model_type. */
static const dnk_architecture *find_architecture(dnk_config config) {
    const dnk_str model_type = dnk_config_text(config, "model_type", "");
    const json_t *classes = dnk_config_get(config, "architectures", JSON_ARRAY);
    const dnk_str class_name = dnk_config_string_of(json_array_get(classes, 0));
    if (model_type.size == 0 && class_name.size == 0) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "there is no model_type, so the architecture is unknown");
        return NULL;
    }
    for (size_t i = 0; i < DNK_COUNT_OF(architectures); i++) {
        if ((model_type.size == 0 || dnk_str_is(model_type, architectures[i]->model_type)) &&
            (class_name.size == 0 || has_class(architectures[i], class_name.data))) {
            return architectures[i];
        }
    }
    fail_unknown(config, model_type, class_name);
    return NULL;
}

static void refuse_unsupported(dnk_config config) {
    const dnk_config quantization = dnk_config_section(config, "quantization_config");
    if (json_object_size(quantization.json) > 0) {
        const dnk_str method = dnk_config_text(quantization, "quant_method", "an unnamed method");
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED,
                       "quantization_config (%.*s) is not supported; use the model's F32, F16 or BF16 weights",
                       DNK_STR_ARG(method));
    }
    if (!dnk_config_flag(config, "is_causal", true)) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "is_causal is false; only causal attention is supported");
    }
    dnk_config_expect_flag(config, "use_bidirectional_attention", false);
    if (json_object_size(dnk_config_section(config, "per_layer_config").json) > 0) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "per_layer_config is not supported");
    }
}

static const char *key_of(dnk_config config, const char *own, const char *usual) {
    return own && dnk_config_has(config, own) ? own : usual;
}

static void read_activation(dnk_config config, const char *key, dnk_transformer *model) {
    if (!dnk_config_has(config, key)) return;
    const dnk_str name = dnk_config_text(config, key, "");
    for (size_t i = 0; i < DNK_COUNT_OF(activations); i++) {
        if (!dnk_str_is(name, activations[i].name)) continue;
        model->activation = activations[i].kind;
        return;
    }
    dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "%s '%.*s' is not supported; SiLU and GELU are", key,
                   DNK_STR_ARG(name));
}

static void read_heads(dnk_config config, const dnk_config_keys *keys, dnk_transformer *model) {
    const char *heads = key_of(config, keys->heads, "num_attention_heads");
    const char *kv_heads = key_of(config, keys->kv_heads, "num_key_value_heads");
    const char *head_size = key_of(config, keys->head_size, "head_dim");
    model->heads = dnk_config_size(config, heads, model->heads, 1, DNK_MAX_HEADS);
    /* An explicit null means one for each head, even where an absent key does not. */
    if (!model->kv_heads || json_object_get(config.json, kv_heads)) model->kv_heads = model->heads;
    model->kv_heads = dnk_config_size(config, kv_heads, model->kv_heads, 1, DNK_MAX_HEADS);
    if (model->heads % model->kv_heads != 0) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "%s (%zu) is not a multiple of %s (%zu)", heads, model->heads,
                       kv_heads, model->kv_heads);
    }
    if (!model->head_size) model->head_size = model->hidden / model->heads;
    model->head_size = dnk_config_size(config, head_size, model->head_size, 2, DNK_MAX_HEAD_SIZE);
    if (model->head_size % 2 != 0 && !model->learned_positions) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "%s is %zu, but RoPE needs an even number", head_size,
                       model->head_size);
    }
}

static void read_size(dnk_config config, const char *own, const char *usual, size_t limit, size_t *size) {
    *size = dnk_config_size(config, key_of(config, own, usual), *size, 1, limit);
}

static void read_shared(dnk_config config, const dnk_config_keys *keys, dnk_transformer *model) {
    read_size(config, keys->vocabulary, "vocab_size", DNK_MAX_MATRIX_SIDE, &model->vocabulary);
    read_size(config, keys->hidden, "hidden_size", DNK_MAX_HIDDEN, &model->hidden);
    if (!model->feed_forward) model->feed_forward = 4 * model->hidden;
    read_size(config, keys->feed_forward, "intermediate_size", DNK_MAX_FEED_FORWARD, &model->feed_forward);
    read_size(config, keys->layers, "num_hidden_layers", DNK_MAX_LAYERS, &model->layers);
    read_size(config, keys->context, "max_position_embeddings", DNK_MAX_CONTEXT, &model->context);
    model->epsilon = (float)dnk_config_number(config, key_of(config, keys->epsilon, "rms_norm_eps"), model->epsilon);
    read_activation(config, key_of(config, keys->activation, "hidden_act"), model);
    read_heads(config, keys, model);
    model->layer_traits = dnk_graph_alloc(config.graph, model->layers, sizeof *model->layer_traits);
}

static void read_rope(dnk_config config, const dnk_rope_defaults *defaults, dnk_transformer *model) {
    dnk_rope_configure(config, defaults, false, model->head_size, model->context, &model->rope);
    if (defaults->local_theta > 0) {
        dnk_rope_configure(config, defaults, true, model->head_size, model->context, &model->local_rope);
    }
    model->context = model->rope.context;
}

dnk_status dnk_architecture_configure(dnk_config config, dnk_transformer *out, dnk_error *err) {
    *out = (dnk_transformer){0};
    const dnk_architecture *architecture = find_architecture(config);
    if (!architecture) return dnk_graph_status(config.graph, err);
    *out = *architecture->defaults;
    out->architecture = architecture->model_type;
    out->names = architecture->names ? *architecture->names : dnk_llama_names;
    out->tied = dnk_config_flag(config, "tie_word_embeddings", out->tied);
    refuse_unsupported(config);
    if (architecture->section) {
        config = dnk_config_section(config, architecture->section);
        refuse_unsupported(config);
    }
    read_shared(config, &architecture->keys, out);
    DNK_TRY(dnk_graph_status(config.graph, err));
    if (!out->learned_positions) read_rope(config, &architecture->rope, out);
    DNK_TRY(dnk_graph_status(config.graph, err));
    architecture->configure(config, out);
    return dnk_graph_status(config.graph, err);
}
