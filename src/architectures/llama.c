/* Llama 1 to 3, and the many models that share its class, such as SmolLM2 and TinyLlama. */
#include "architectures/architecture.h"

static const dnk_root roots[] = {{"model.", ""}, {0}};

const dnk_module_names dnk_llama_names = {
    .roots = roots,
    .embedding = "embed_tokens",
    .final_norm = "norm",
    .head = "lm_head",
    .layers = "layers",
    .attention_norm = "input_layernorm",
    .query = "self_attn.q_proj",
    .key = "self_attn.k_proj",
    .value = "self_attn.v_proj",
    .query_norm = "self_attn.q_norm",
    .key_norm = "self_attn.k_norm",
    .output = "self_attn.o_proj",
    .mlp_norm = "post_attention_layernorm",
    .gate = "mlp.gate_proj",
    .up = "mlp.up_proj",
    .down = "mlp.down_proj",
};

static const dnk_transformer defaults = {
    .vocabulary = 32000,
    .hidden = 4096,
    .feed_forward = 11008,
    .layers = 32,
    .heads = 32,
    .context = 2048,
    .epsilon = 1e-6F,
    .activation = DNK_SILU,
};

static void configure(dnk_config config, dnk_transformer *model) {
    model->qkv_bias = model->output_bias = dnk_config_flag(config, "attention_bias", false);
    model->mlp_bias = dnk_config_flag(config, "mlp_bias", false);
    dnk_refuse_local_attention(config, model);
}

const dnk_architecture dnk_architecture_llama = {
    .model_type = "llama",
    .class_names = {"LlamaForCausalLM"},
    .defaults = &defaults,
    .configure = configure,
};
