/* GLM-4 as transformers has it: Llama with gate and up in one tensor, and interleaved RoPE on half of each head. `glm4`
 * is the later line, with norms after attention and the MLP. */
#include "architectures/architecture.h"

static const dnk_transformer defaults = {
    .vocabulary = 151552,
    .hidden = 4096,
    .feed_forward = 13696,
    .layers = 40,
    .heads = 32,
    .kv_heads = 2,
    .head_size = 128,
    .context = 131072,
    .epsilon = 1.5625e-7F,
    .activation = DNK_SILU,
    .interleaved = true,
};

static void configure(dnk_config config, dnk_transformer *model) {
    model->names.gate_up = "mlp.gate_up_proj";
    model->qkv_bias = dnk_config_flag(config, "attention_bias", true);
    dnk_refuse_local_attention(config, model);
}

static void configure_4(dnk_config config, dnk_transformer *model) {
    model->post_norms = true;
    model->names.attention_post_norm = "post_self_attn_layernorm";
    model->names.mlp_post_norm = "post_mlp_layernorm";
    configure(config, model);
}

const dnk_architecture dnk_architecture_glm = {
    .model_type = "glm",
    .class_names = {"GlmForCausalLM"},
    .defaults = &defaults,
    .rope = {.fraction = 0.5},
    .configure = configure,
};

const dnk_architecture dnk_architecture_glm4 = {
    .model_type = "glm4",
    .class_names = {"Glm4ForCausalLM"},
    .defaults = &defaults,
    .rope = {.fraction = 0.5},
    .configure = configure_4,
};
