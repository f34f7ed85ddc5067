/* Phi-3, Phi-3.5-mini and Phi-4: Llama with fused tensors, LongRoPE and perhaps a window on every layer. */
#include "architectures/architecture.h"

static const dnk_transformer defaults = {
    .vocabulary = 32064,
    .hidden = 3072,
    .feed_forward = 8192,
    .layers = 32,
    .heads = 32,
    .context = 4096,
    .epsilon = 1e-5F,
    .activation = DNK_SILU,
};

static void configure(dnk_config config, dnk_transformer *model) {
    model->names.qkv = "self_attn.qkv_proj";
    model->names.gate_up = "mlp.gate_up_proj";
    model->window = dnk_read_window(config, 0);
    dnk_read_layer_types(config, model);
    /* Transformers' mask has the window on every layer, whatever layer_types says. */
    for (size_t i = 0; i < model->layers; i++) model->layer_traits[i].local = model->window > 0;
}

const dnk_architecture dnk_architecture_phi3 = {
    .model_type = "phi3",
    .class_names = {"Phi3ForCausalLM"},
    .defaults = &defaults,
    .rope = {.fraction = 1, .original = 4096, .only_longrope = true},
    .configure = configure,
};
