/* Mistral: Llama with a window on every layer, or on those that layer_types names. */
#include "architectures/architecture.h"

static const dnk_transformer defaults = {
    .vocabulary = 32000,
    .hidden = 4096,
    .feed_forward = 14336,
    .layers = 32,
    .heads = 32,
    .kv_heads = 8,
    .context = 131072,
    .epsilon = 1e-6F,
    .activation = DNK_SILU,
};

static void configure(dnk_config config, dnk_transformer *model) {
    model->window = dnk_read_window(config, 4096);
    for (size_t i = 0; i < model->layers; i++) model->layer_traits[i].local = model->window > 0;
    dnk_read_layer_types(config, model);
}

const dnk_architecture dnk_architecture_mistral = {
    .model_type = "mistral",
    .class_names = {"MistralForCausalLM"},
    .defaults = &defaults,
    .configure = configure,
};
