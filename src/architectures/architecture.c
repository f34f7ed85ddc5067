#include "architectures/architecture.h"

#include <strings.h>

#include "base/size.h"
#include "graph/decoder.h"

static const dnk_architecture *const architectures[] = {
    &dnk_architecture_llama,
    &dnk_architecture_qwen2,
    &dnk_architecture_qwen3,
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
        dnk_buffer_printf(&known, "%s%s", i ? ", " : "", architectures[i]->class_name);
    }
    const bool both = model_type.size && class_name.size;
    dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "the architecture %.*s%s%.*s%s is not supported; these are: %s",
                   DNK_STR_ARG(class_name), both ? " (" : "", DNK_STR_ARG(model_type), both ? ")" : "",
                   dnk_buffer_str(&known).data);
    dnk_buffer_free(&known);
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
            (class_name.size == 0 || strcasecmp(class_name.data, architectures[i]->class_name) == 0)) {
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
    if (json_object_size(dnk_config_section(config, "per_layer_config").json) > 0) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "per_layer_config is not supported");
    }
}

static void read_activation(dnk_config config, dnk_transformer *model) {
    if (!dnk_config_has(config, "hidden_act")) return;
    const dnk_str name = dnk_config_text(config, "hidden_act", "");
    for (size_t i = 0; i < DNK_COUNT_OF(activations); i++) {
        if (!dnk_str_is(name, activations[i].name)) continue;
        model->activation = activations[i].kind;
        return;
    }
    dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "hidden_act '%.*s' is not supported; SiLU and GELU are",
                   DNK_STR_ARG(name));
}

static void read_heads(dnk_config config, dnk_transformer *model) {
    model->heads = dnk_config_size(config, "num_attention_heads", model->heads, 1, DNK_MAX_HEADS);
    /* An explicit null means one for each head, even where an absent key does not. */
    if (!model->kv_heads || json_object_get(config.json, "num_key_value_heads")) model->kv_heads = model->heads;
    model->kv_heads = dnk_config_size(config, "num_key_value_heads", model->kv_heads, 1, DNK_MAX_HEADS);
    if (model->heads % model->kv_heads != 0) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL,
                       "num_attention_heads (%zu) is not a multiple of num_key_value_heads (%zu)", model->heads,
                       model->kv_heads);
    }
    if (!model->head_size) model->head_size = model->hidden / model->heads;
    model->head_size = dnk_config_size(config, "head_dim", model->head_size, 2, DNK_MAX_HEAD_SIZE);
    if (model->head_size % 2 != 0) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "head_dim is %zu, but RoPE needs an even number",
                       model->head_size);
    }
}

void dnk_refuse_local_attention(dnk_config config, const dnk_transformer *model, size_t window, size_t first_layer) {
    const json_t *types = dnk_config_get(config, "layer_types", JSON_ARRAY);
    if (types && json_array_size(types) != model->layers) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "layer_types lists %zu layers, but num_hidden_layers is %zu",
                       json_array_size(types), model->layers);
    }
    for (size_t layer = 0; layer < model->layers; layer++) {
        const dnk_str type = types
                                 ? dnk_config_string_of(json_array_get(types, layer))
                                 : dnk_str_of(window && layer >= first_layer ? "sliding_attention" : "full_attention");
        if (dnk_str_is(type, "full_attention")) continue;
        if (!window || !dnk_str_is(type, "sliding_attention")) {
            dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "layer_types has '%.*s', which is not supported",
                           DNK_STR_ARG(type));
        } else if (window < model->rope.context) {
            dnk_graph_fail(config.graph, DNK_UNSUPPORTED,
                           "layer %zu has a sliding_window of %zu tokens, and local attention is not supported", layer,
                           window);
        }
    }
}

dnk_status dnk_architecture_configure(dnk_config config, dnk_transformer *out, dnk_error *err) {
    *out = (dnk_transformer){0};
    const dnk_architecture *architecture = find_architecture(config);
    if (!architecture) return dnk_graph_status(config.graph, err);
    *out = *architecture->defaults;
    out->architecture = architecture->model_type;
    refuse_unsupported(config);

    out->vocabulary = dnk_config_size(config, "vocab_size", out->vocabulary, 1, DNK_MAX_MATRIX_SIDE);
    out->hidden = dnk_config_size(config, "hidden_size", out->hidden, 1, DNK_MAX_HIDDEN);
    out->feed_forward = dnk_config_size(config, "intermediate_size", out->feed_forward, 1, DNK_MAX_FEED_FORWARD);
    out->layers = dnk_config_size(config, "num_hidden_layers", out->layers, 1, DNK_MAX_LAYERS);
    out->context = dnk_config_size(config, "max_position_embeddings", out->context, 1, DNK_MAX_CONTEXT);
    out->epsilon = (float)dnk_config_number(config, "rms_norm_eps", out->epsilon);
    out->tied = dnk_config_flag(config, "tie_word_embeddings", out->tied);
    read_activation(config, out);
    read_heads(config, out);
    DNK_TRY(dnk_graph_status(config.graph, err));

    dnk_rope_configure(config, out->head_size, out->context, &out->rope);
    architecture->configure(config, out);
    return dnk_graph_status(config.graph, err);
}
