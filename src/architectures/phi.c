/* Phi-1.5 and Phi-2: attention and an ungated MLP side by side after one LayerNorm, with biases everywhere. */
#include "architectures/architecture.h"

static const dnk_transformer defaults = {
    .vocabulary = 51200,
    .hidden = 2048,
    .feed_forward = 8192,
    .layers = 24,
    .heads = 32,
    .context = 2048,
    .epsilon = 1e-5F,
    .activation = DNK_GELU_TANH,
    .qkv_bias = true,
    .output_bias = true,
    .mlp_bias = true,
    .head_bias = true,
    .layer_norm = true,
    .parallel = true,
    .ungated = true,
};

static void configure(dnk_config config, dnk_transformer *model) {
    model->names.final_norm = "final_layernorm";
    model->names.output = "self_attn.dense";
    model->names.up = "mlp.fc1";
    model->names.down = "mlp.fc2";
    dnk_config_expect_flag(config, "qk_layernorm", false);
    dnk_refuse_local_attention(config, model);
}

const dnk_architecture dnk_architecture_phi = {
    .model_type = "phi",
    .class_names = {"PhiForCausalLM"},
    .defaults = &defaults,
    .keys = {.epsilon = "layer_norm_eps"},
    .rope = {.fraction = 0.5},
    .configure = configure,
};
