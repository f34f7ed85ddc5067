/* ChatGLM2, ChatGLM3 and the first GLM-4, under their authors' keys and tensor names. The arithmetic is that of `glm`.
 */
#include "architectures/architecture.h"

enum { THETA = 10000, GLM4_VOCABULARY = 151552 };

static const dnk_root roots[] = {{"transformer.", "transformer."}, {0}};

static const dnk_module_names names = {
    .roots = roots,
    .embedding = "embedding.word_embeddings",
    .final_norm = "encoder.final_layernorm",
    .head = "output_layer",
    .layers = "encoder.layers",
    .attention_norm = "input_layernorm",
    .qkv = "self_attention.query_key_value",
    .output = "self_attention.dense",
    .mlp_norm = "post_attention_layernorm",
    .gate_up = "mlp.dense_h_to_4h",
    .down = "mlp.dense_4h_to_h",
};

static const dnk_transformer defaults = {
    .vocabulary = 65024,
    .hidden = 4096,
    .feed_forward = 13696,
    .layers = 28,
    .heads = 32,
    .kv_heads = 1,
    .head_size = 128,
    .context = 2048,
    .epsilon = 1e-5F,
    .activation = DNK_SILU,
    .interleaved = true,
};

static void refuse_unsupported(dnk_config config) {
    if (dnk_config_has(config, "position_encoding_2d")) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED,
                       "the first ChatGLM (position_encoding_2d) is not supported; ChatGLM2 and its successors are");
    }
    if (!dnk_config_flag(config, "multi_query_attention", false)) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "ChatGLM without multi_query_attention is not supported");
    }
    if (dnk_config_size(config, "quantization_bit", 0, 0, INT32_MAX) > 0) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "quantization_bit is not supported; use the model's F16 weights");
    }
    dnk_config_expect_flag(config, "rmsnorm", true);
    dnk_config_expect_flag(config, "post_layer_norm", true);
    dnk_config_expect_flag(config, "original_rope", true);
    dnk_config_expect_flag(config, "add_bias_linear", false);
    dnk_config_expect_flag(config, "apply_residual_connection_post_layernorm", false);
    dnk_config_refuse(config, "pre_seq_len");
    dnk_config_refuse(config, "vision_config");
}

/* ChatGLM2 divides the positions by rope_ratio, and its successors multiply the base. Only a model's name says whose
 * code it comes with. Of the published models, ChatGLM2-6B-32K alone has a ratio of 16. */
static void apply_rope_ratio(dnk_config config, double ratio, dnk_transformer *model) {
    const char *name = dnk_config_text(config, "_name_or_path", "").data;
    const bool second = strcasestr(name, "chatglm2");
    const bool later = strcasestr(name, "chatglm3") || strcasestr(name, "glm-4") || strcasestr(name, "glm4") ||
                       model->vocabulary == GLM4_VOCABULARY;
    const bool divides = second == later ? ratio == 16 : second;
    dnk_rope_rebase(&model->rope, divides ? THETA : THETA * ratio, divides ? ratio : 1);
    if (second != later) return;
    dnk_error note;
    dnk_error_set(&note,
                  "rope_ratio is ambiguous, and is read as in %s; to settle it, set _name_or_path in config.json to "
                  "chatglm2 or chatglm3",
                  divides ? "ChatGLM2, where it divides the positions" : "ChatGLM3, where it multiplies the base");
    model->note = dnk_graph_name(config.graph, note.message);
}

static void read_rope_ratio(dnk_config config, dnk_transformer *model) {
    const double ratio = dnk_config_number(config, "rope_ratio", 1);
    if (ratio < 1 || ratio > INT32_MAX) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "rope_ratio is %g, but must be from 1 to 2^31", ratio);
    } else if (ratio > 1 && (dnk_config_has(config, "rope_scaling") || dnk_config_has(config, "rope_parameters"))) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED,
                       "rope_ratio with rope_scaling or rope_parameters is not supported");
    } else if (ratio > 1) {
        apply_rope_ratio(config, ratio, model);
    }
}

static void configure(dnk_config config, dnk_transformer *model) {
    refuse_unsupported(config);
    model->qkv_bias = dnk_config_flag(config, "add_qkv_bias", false);
    read_rope_ratio(config, model);
}

const dnk_architecture dnk_architecture_chatglm = {
    .model_type = "chatglm",
    .class_names = {"ChatGLMModel", "ChatGLMForConditionalGeneration"},
    .defaults = &defaults,
    .names = &names,
    .keys = {.vocabulary = "padded_vocab_size",
             .feed_forward = "ffn_hidden_size",
             .layers = "num_layers",
             .kv_heads = "multi_query_group_num",
             .head_size = "kv_channels",
             .context = "seq_length",
             .epsilon = "layernorm_epsilon"},
    .rope = {.theta = THETA, .fraction = 0.5},
    .configure = configure,
};
