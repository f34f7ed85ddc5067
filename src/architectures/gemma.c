/* Gemma 1, 2 and 3. The second adds norms after attention and the MLP, local layers and soft caps. The third trades the
 * caps for norms on q and k, and gives the local layers a RoPE of their own. */
#include <math.h>

#include "architectures/architecture.h"

/* A text model's, and the two ways in which transformers has saved a multimodal one. */
static const dnk_root roots[] = {
    {"model.", ""}, {"language_model.model.", "language_model."}, {"model.language_model.", ""}, {0}};

static const dnk_transformer defaults_1 = {
    .vocabulary = 256000,
    .hidden = 3072,
    .feed_forward = 24576,
    .layers = 28,
    .heads = 16,
    .kv_heads = 16,
    .head_size = 256,
    .context = 8192,
    .epsilon = 1e-6F,
    .activation = DNK_GELU_TANH,
    .tied = true,
    .gains_less_one = true,
    .scaled_embedding = true,
};

static const dnk_transformer defaults_2 = {
    .vocabulary = 256000,
    .hidden = 2304,
    .feed_forward = 9216,
    .layers = 26,
    .heads = 8,
    .kv_heads = 4,
    .head_size = 256,
    .context = 8192,
    .epsilon = 1e-6F,
    .activation = DNK_GELU_TANH,
    .tied = true,
    .gains_less_one = true,
    .scaled_embedding = true,
    .post_norms = true,
};

static const dnk_transformer defaults_3 = {
    .vocabulary = 262208,
    .hidden = 2304,
    .feed_forward = 9216,
    .layers = 26,
    .heads = 8,
    .kv_heads = 4,
    .head_size = 256,
    .context = 131072,
    .epsilon = 1e-6F,
    .activation = DNK_GELU_TANH,
    .tied = true,
    .gains_less_one = true,
    .scaled_embedding = true,
    .post_norms = true,
    .qk_norm = true,
};

static void configure_1(dnk_config config, dnk_transformer *model) {
    /* The first releases say "gelu" in hidden_act, and mean the approximation. */
    if (model->activation == DNK_GELU && !dnk_config_has(config, "hidden_activation")) {
        model->activation = DNK_GELU_TANH;
    }
    model->qkv_bias = model->output_bias = dnk_config_flag(config, "attention_bias", false);
    dnk_refuse_local_attention(config, model);
}

/* null is no cap. */
static float read_cap(dnk_config config, const char *key, double fallback) {
    return json_is_null(json_object_get(config.json, key)) ? 0 : (float)dnk_config_number(config, key, fallback);
}

/* What the second and the third share. The last of every `period` layers is global. */
static void configure_later(dnk_config config, size_t period, dnk_transformer *model) {
    model->names.roots = roots;
    model->names.attention_post_norm = "post_attention_layernorm";
    model->names.mlp_norm = "pre_feedforward_layernorm";
    model->names.mlp_post_norm = "post_feedforward_layernorm";
    if (!dnk_config_has(config, "hidden_activation")) model->activation = DNK_GELU_TANH;
    model->qkv_bias = model->output_bias = dnk_config_flag(config, "attention_bias", false);
    model->attention_scale =
        (float)(1 / sqrt((double)dnk_config_size(config, "query_pre_attn_scalar", 256, 1, INT32_MAX)));
    model->window = dnk_read_window(config, 4096);
    for (size_t i = 0; i < model->layers; i++) model->layer_traits[i].local = (i + 1) % period != 0;
    dnk_read_layer_types(config, model);
}

static void configure_2(dnk_config config, dnk_transformer *model) {
    configure_later(config, 2, model);
    model->attention_cap = read_cap(config, "attn_logit_softcapping", 50);
    model->logit_cap = read_cap(config, "final_logit_softcapping", 30);
}

/* Transformers' classes take the caps that are refused here, but do not apply them. */
static void configure_3_text(dnk_config config, dnk_transformer *model) {
    configure_later(config, dnk_config_size(config, "sliding_window_pattern", 6, 1, INT32_MAX), model);
    dnk_config_refuse(config, "attn_logit_softcapping");
    model->logit_cap = read_cap(config, "final_logit_softcapping", 0);
}

static void configure_3(dnk_config config, dnk_transformer *model) {
    dnk_config_refuse(config, "final_logit_softcapping");
    configure_3_text(config, model);
}

const dnk_architecture dnk_architecture_gemma = {
    .model_type = "gemma",
    .class_names = {"GemmaForCausalLM"},
    .defaults = &defaults_1,
    .keys = {.activation = "hidden_activation"},
    .configure = configure_1,
};

const dnk_architecture dnk_architecture_gemma2 = {
    .model_type = "gemma2",
    .class_names = {"Gemma2ForCausalLM"},
    .defaults = &defaults_2,
    .keys = {.activation = "hidden_activation"},
    .configure = configure_2,
};

const dnk_architecture dnk_architecture_gemma3_text = {
    .model_type = "gemma3_text",
    .class_names = {"Gemma3ForCausalLM"},
    .defaults = &defaults_3,
    .keys = {.activation = "hidden_activation"},
    .rope = {.theta = 1000000, .local_theta = 10000},
    .configure = configure_3_text,
};

const dnk_architecture dnk_architecture_gemma3 = {
    .model_type = "gemma3",
    .class_names = {"Gemma3ForConditionalGeneration"},
    .defaults = &defaults_3,
    .section = "text_config",
    .keys = {.activation = "hidden_activation"},
    .rope = {.theta = 1000000, .local_theta = 10000},
    .configure = configure_3,
};
