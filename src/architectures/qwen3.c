/* Qwen3, without experts: Llama with a norm on each head of q and k, and a head size of its own. */
#include "architectures/architecture.h"

static const dnk_transformer defaults = {
    .vocabulary = 151936,
    .hidden = 4096,
    .feed_forward = 22016,
    .layers = 32,
    .heads = 32,
    .kv_heads = 32,
    .head_size = 128,
    .context = 32768,
    .epsilon = 1e-6F,
    .activation = DNK_SILU,
    .qk_norm = true,
};

static void configure(dnk_config config, dnk_transformer *model) {
    model->qkv_bias = model->output_bias = dnk_config_flag(config, "attention_bias", false);
    dnk_qwen2_read_windows(config, model);
}

const dnk_architecture dnk_architecture_qwen3 = {
    .model_type = "qwen3",
    .class_names = {"Qwen3ForCausalLM"},
    .defaults = &defaults,
    .configure = configure,
};
