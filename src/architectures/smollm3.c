/* SmolLM3: Llama with no RoPE in some layers. */
#include "architectures/architecture.h"

static const dnk_transformer defaults = {
    .vocabulary = 128256,
    .hidden = 2048,
    .feed_forward = 11008,
    .layers = 36,
    .heads = 16,
    .kv_heads = 4,
    .context = 32768,
    .epsilon = 1e-6F,
    .activation = DNK_SILU,
    .tied = true,
};

/* Despite its name, no_rope_layers has a 1 for each layer that has RoPE. */
static void read_rope_layers(dnk_config config, dnk_transformer *model) {
    const json_t *list = dnk_config_get(config, "no_rope_layers", JSON_ARRAY);
    const size_t interval = list ? 1 : dnk_config_size(config, "no_rope_layer_interval", 4, 1, INT32_MAX);
    for (size_t i = 0; i < model->layers; i++) {
        const json_t *entry = json_array_get(list, i);
        if (list && !json_is_integer(entry)) {
            dnk_graph_fail(config.graph, DNK_INVALID_MODEL,
                           "no_rope_layers must list 0 or 1 for each of the %zu layers", model->layers);
        }
        model->layer_traits[i].no_rope = list ? json_integer_value(entry) == 0 : (i + 1) % interval == 0;
    }
}

static void configure(dnk_config config, dnk_transformer *model) {
    model->qkv_bias = model->output_bias = dnk_config_flag(config, "attention_bias", false);
    model->mlp_bias = dnk_config_flag(config, "mlp_bias", false);
    read_rope_layers(config, model);
    model->window = dnk_read_window(config, 0);
    const bool windowed = dnk_config_flag(config, "use_sliding_window", false) && model->window > 0;
    for (size_t i = 0; i < model->layers; i++) {
        model->layer_traits[i].local = windowed && model->layer_traits[i].no_rope;
    }
    dnk_read_layer_types(config, model);
}

const dnk_architecture dnk_architecture_smollm3 = {
    .model_type = "smollm3",
    .class_names = {"SmolLM3ForCausalLM"},
    .defaults = &defaults,
    .rope = {.theta = 2000000},
    .configure = configure,
};
