/* What each GGUF architecture computes beyond what its keys say. The converter has done some of the work: Gemma's gains
 * hold their 1, GPT-2's matrices are transposed, and Llama's Q and K are reordered so that RoPE turns neighbours. */
#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "import/gguf/gguf.h"

#define WINDOW "attention.sliding_window"

/* Whether each layer has a trait, from a list of flags or from a period, whose last layer lacks it. */
static bool pattern_has(dnk_config config, const char *key, size_t period, size_t layers, size_t layer) {
    const json_t *list = json_object_get(config.json, key);
    if (!json_is_array(list)) {
        period = dnk_config_size(config, key, period, 0, DNK_MAX_LAYERS);
        return period == 0 || (layer + 1) % period != 0;
    }
    const json_t *flag = json_array_get(list, layer);
    if (json_array_size(list) != layers || !(json_is_boolean(flag) || json_is_integer(flag))) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "%s must list a flag for each of %zu layers", key, layers);
    }
    return json_is_true(flag) || json_integer_value(flag) != 0;
}

static void read_windows(dnk_config config, size_t window, size_t period, dnk_transformer *model) {
    model->window = dnk_config_size(config, WINDOW, window, 0, UINT32_MAX);
    if (model->window >= model->context) model->window = 0;
    for (size_t layer = 0; layer < model->layers; layer++) {
        model->layer_traits[layer].local = pattern_has(config, WINDOW "_pattern", period, model->layers, layer);
    }
}

static void configure_all_local(dnk_config config, dnk_transformer *model) {
    read_windows(config, 0, 0, model);
}

/* No key holds the query's scale. It is the usual one but in the 27B models, which only their depth tells apart. */
static void scale_queries(size_t largest_layers, dnk_transformer *model) {
    const size_t share = model->hidden / model->heads;
    if (model->layers == largest_layers && share) model->attention_scale = (float)(1 / sqrt((double)share));
}

static void configure_gemma2(dnk_config config, dnk_transformer *model) {
    read_windows(config, 4096, 2, model);
    scale_queries(46, model);
    model->attention_cap = (float)dnk_config_number(config, "attn_logit_softcapping", 50);
    model->logit_cap = (float)dnk_config_number(config, "final_logit_softcapping", 30);
    if (dnk_config_has(config, "rope.freq_base_swa")) {
        dnk_gguf_rope(config, "rope.freq_base_swa", 0, true, model, &model->local_rope);
    }
}

static void configure_gemma3(dnk_config config, dnk_transformer *model) {
    /* Ollama's own conversions keep it under another key, and leave out or misstate other settings. */
    if (!dnk_config_has(config, "rope.freq_base")) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "rope.freq_base is missing; get a file that llama.cpp converted");
    }
    read_windows(config, 0, 6, model);
    scale_queries(62, model);
    model->logit_cap = (float)dnk_config_number(config, "final_logit_softcapping", 0);
    if (dnk_config_number(config, WINDOW, 0) > 0) {
        dnk_gguf_rope(config, "rope.freq_base_swa", 10000, false, model, &model->local_rope);
    }
}

/* The first files of Qwen1.5 lack the key. Its sizes differ in their base, so there is no right default. */
static void configure_qwen(dnk_config config, dnk_transformer *model) {
    if (dnk_config_has(config, "rope.freq_base")) return;
    model->note = "rope.freq_base is missing, so it is 10,000, as in llama.cpp; Qwen's own is 1,000,000 or more, so "
                  "get a newer conversion of the model";
}

static void configure_smollm3(dnk_config config, dnk_transformer *model) {
    for (size_t layer = 0; layer < model->layers; layer++) {
        model->layer_traits[layer].no_rope = !pattern_has(config, "attention.rope_pattern", 4, model->layers, layer);
    }
}

static const dnk_gguf_family families[] = {
    {"llama", {"llama", .interleaved = true}, configure_all_local},
    {"qwen2", {"qwen2", .interleaved = false}, configure_qwen},
    {"qwen3", {"qwen3", .qk_norm = true}, configure_qwen},
    {"gemma", {"gemma", .activation = DNK_GELU_TANH, .scaled_embedding = true}, NULL},
    {"gemma2", {"gemma2", .activation = DNK_GELU_TANH, .scaled_embedding = true, .post_norms = true}, configure_gemma2},
    {"gemma3",
     {"gemma3_text", .activation = DNK_GELU_TANH, .scaled_embedding = true, .post_norms = true, .qk_norm = true},
     configure_gemma3},
    {"phi2", {"phi", .activation = DNK_GELU_TANH, .layer_norm = true, .parallel = true, .ungated = true}, NULL},
    {"phi3", {"phi3", .interleaved = false}, configure_all_local},
    {"chatglm", {"chatglm", .interleaved = true}, NULL},
    {"glm4", {"glm4", .interleaved = true, .post_norms = true}, NULL},
    {"smollm3", {"smollm3", .interleaved = true}, configure_smollm3},
    {"gpt2",
     {"gpt2", .activation = DNK_GELU_TANH, .layer_norm = true, .ungated = true, .learned_positions = true},
     NULL},
};

static dnk_status fail_unknown(dnk_str name, dnk_error *err) {
    char known[DNK_COUNT_OF(families) * 16] = "";
    for (size_t i = 0, used = 0; i < DNK_COUNT_OF(families); i++, used = strlen(known)) {
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", families[i].name);
    }
    return dnk_fail(err, DNK_UNSUPPORTED, "the architecture '%.*s' is not supported; these are: %s", DNK_STR_ARG(name),
                    known);
}

/* These have tensors that would be refused for a less helpful reason. */
static dnk_status refuse_other_contents(const dnk_gguf *file, const dnk_gguf_family *family, dnk_error *err) {
    char key[64];
    int64_t experts = 0;
    snprintf(key, sizeof key, "%s.expert_count", family->name);
    DNK_TRY(dnk_gguf_integer(file, key, &experts, err));
    if (experts != 0) return dnk_fail(err, DNK_UNSUPPORTED, "%s is set; mixtures of experts are not supported", key);
    if (dnk_gguf_find(file, "prism.hadamard.version")) {
        return dnk_fail(err, DNK_UNSUPPORTED, "weights under a Hadamard transform (prism.hadamard) are not supported");
    }
    return DNK_OK;
}

dnk_status dnk_gguf_family_find(const dnk_gguf *file, const dnk_gguf_family **out, dnk_error *err) {
    dnk_str type = dnk_str_of("model");
    dnk_str name = {0};
    DNK_TRY(dnk_gguf_string(file, "general.type", &type, err));
    DNK_TRY(dnk_gguf_string(file, "general.architecture", &name, err));
    if (!dnk_str_is(type, "model")) {
        return dnk_fail(err, DNK_UNSUPPORTED, "general.type is '%.*s', so this is not a language model",
                        DNK_STR_ARG(type));
    }
    if (!name.data) return dnk_fail(err, DNK_INVALID_MODEL, "general.architecture is missing");
    for (size_t i = 0; i < DNK_COUNT_OF(families); i++) {
        if (!dnk_str_is(name, families[i].name)) continue;
        *out = &families[i];
        return refuse_other_contents(file, *out, err);
    }
    return fail_unknown(name, err);
}
