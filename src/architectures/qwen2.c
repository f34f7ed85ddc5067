/* Qwen2 and Qwen2.5: Llama with biases on q, k and v. */
#include "architectures/architecture.h"

static const dnk_transformer defaults = {
    .names = &dnk_llama_names,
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

void dnk_qwen2_check_window(dnk_config config, dnk_transformer *model) {
    const size_t fallback = json_object_get(config.json, "sliding_window") ? 0 : 4096; /* null is no window. */
    const bool active = dnk_config_flag(config, "use_sliding_window", false);
    const size_t window = active ? dnk_config_size(config, "sliding_window", fallback, 0, INT32_MAX) : 0;
    dnk_refuse_local_attention(config, model, window, dnk_config_size(config, "max_window_layers", 28, 0, INT32_MAX));
}

const dnk_architecture dnk_architecture_qwen2 = {"qwen2", "Qwen2ForCausalLM", &defaults, dnk_qwen2_check_window};
