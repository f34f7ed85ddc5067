/* Qwen1.5, Qwen2 and Qwen2.5: Llama with biases on q, k and v. */
#include "architectures/architecture.h"

static const dnk_transformer defaults = {
    .vocabulary = 151936,
    .hidden = 4096,
    .feed_forward = 22016,
    .layers = 32,
    .heads = 32,
    .kv_heads = 32,
    .context = 32768,
    .epsilon = 1e-6F,
    .activation = DNK_SILU,
    .qkv_bias = true,
};

void dnk_qwen2_read_windows(dnk_config config, dnk_transformer *model) {
    model->window = dnk_config_flag(config, "use_sliding_window", false) ? dnk_read_window(config, 4096) : 0;
    const size_t first = dnk_config_size(config, "max_window_layers", 28, 0, INT32_MAX);
    for (size_t i = first; i < model->layers; i++) model->layer_traits[i].local = model->window > 0;
    dnk_read_layer_types(config, model);
}

const dnk_architecture dnk_architecture_qwen2 = {
    .model_type = "qwen2",
    .class_names = {"Qwen2ForCausalLM"},
    .defaults = &defaults,
    .configure = dnk_qwen2_read_windows,
};
