/* GPT-2: learned positions, LayerNorm and an ungated MLP, with matrices stored by columns. */
#include "architectures/architecture.h"

/* The published checkpoints have bare names. */
static const dnk_root roots[] = {{"transformer.", ""}, {"", ""}, {0}};

static const dnk_module_names names = {
    .roots = roots,
    .embedding = "wte",
    .positions = "wpe",
    .final_norm = "ln_f",
    .head = "lm_head",
    .layers = "h",
    .attention_norm = "ln_1",
    .qkv = "attn.c_attn",
    .output = "attn.c_proj",
    .mlp_norm = "ln_2",
    .up = "mlp.c_fc",
    .down = "mlp.c_proj",
    .transposed = true,
};

static const dnk_transformer defaults = {
    .vocabulary = 50257,
    .hidden = 768,
    .layers = 12,
    .heads = 12,
    .context = 1024,
    .epsilon = 1e-5F,
    .activation = DNK_GELU_TANH,
    .tied = true,
    .qkv_bias = true,
    .output_bias = true,
    .mlp_bias = true,
    .layer_norm = true,
    .ungated = true,
    .learned_positions = true,
};

static void configure(dnk_config config, dnk_transformer *model) {
    dnk_config_expect_flag(config, "add_cross_attention", false);
    if (!dnk_config_flag(config, "scale_attn_weights", true)) model->attention_scale = 1;
    model->scale_by_layer = dnk_config_flag(config, "scale_attn_by_inverse_layer_idx", false);
    dnk_refuse_local_attention(config, model);
}

const dnk_architecture dnk_architecture_gpt2 = {
    .model_type = "gpt2",
    .class_names = {"GPT2LMHeadModel"},
    .defaults = &defaults,
    .names = &names,
    .keys = {.hidden = "n_embd",
             .feed_forward = "n_inner",
             .layers = "n_layer",
             .heads = "n_head",
             .context = "n_positions",
             .epsilon = "layer_norm_epsilon",
             .activation = "activation_function"},
    .configure = configure,
};
