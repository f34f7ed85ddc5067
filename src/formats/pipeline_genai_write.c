/* Writes genai_config.json. GenAI refuses any key that it does not know, so nothing of ours goes in. Jansson's
 * packing takes over its arguments and passes a NULL on, so one check at the end covers the memory. */
#include "formats/onnx.h"
#include "formats/pipeline_genai.h"
#include "platform/file.h"

static json_t *pairs_of(json_t *object, const dnk_text_pair *pairs, size_t count) {
    for (size_t i = 0; i < count; i++) object = dnk_json_with(object, pairs[i].key, json_string(pairs[i].value));
    return object;
}

static json_t *names_of(const dnk_onnx_value *values, size_t count) {
    json_t *names = json_array();
    for (size_t i = 0; i < count; i++) names = dnk_json_followed_by(names, json_string(values[i].name));
    return names;
}

/* The decoder's options, which only the NPU's stages follow. So one call to GenAI moves those to a provider, or back.
 * A folder that is for no particular chip names none, and opens anywhere. It has the CPU compute quantized graphs as
 * they are written, as our back end does, and not on integer kernels that round otherwise. */
static json_t *session_of(const dnk_pipeline *pipeline) {
    const dnk_stage *stage = pipeline->stages;
    while (!stage->on_npu && stage + 1 < pipeline->stages + pipeline->stage_count) stage++;
    if (!pipeline->soc) return json_pack("{s:[], s:s}", "provider_options", "session.disable_quant_qdq", "1");
    json_t *options =
        json_pack("{s:s, s:o}", "backend_type", "htp", "soc_model", json_sprintf("%u", (unsigned)pipeline->soc));

    /* Not for the others: GenAI gives their past and present one buffer, which the NPU would read as it writes. */
    if (pipeline->flavour == DNK_FLAVOUR_HOST_SLIDES) {
        options = dnk_json_with(options, "enable_htp_shared_memory_allocator", json_string("1"));
    }
    options = pairs_of(options, stage->provider_options, stage->provider_option_count);
    return json_pack("{s:[{s:o}]}", "provider_options", "qnn", options);
}

static json_t *stage_of(const dnk_stage *stage, const char *file, const dnk_onnx_graph *graph) {
    json_t *object =
        json_pack("{s:s, s:o, s:o, s:b, s:b}", "filename", file, "inputs", names_of(graph->inputs, graph->input_count),
                  "outputs", names_of(graph->outputs, graph->output_count), "run_on_prompt", stage->on_prompt,
                  "run_on_token_gen", stage->on_token);
    if (!stage->on_npu) object = dnk_json_with(object, "session_options", json_pack("{s:[]}", "provider_options"));
    if (stage->is_head) object = dnk_json_with(object, "is_lm_head", json_true());
    if (!stage->forward_count) return object;
    return dnk_json_with(object, "output_names_forwarder",
                         pairs_of(json_object(), stage->forwards, stage->forward_count));
}

static dnk_status add_stage(const dnk_stage *stage, const char *folder, json_t **stages, dnk_error *err) {
    const char *file = stage->compiled ? stage->compiled : stage->file;
    dnk_path path;
    DNK_TRY(dnk_path_join(folder, file, &path, err));
    dnk_onnx_model model = {0};
    const dnk_status status = dnk_onnx_open(path.text, &model, err);
    if (status == DNK_OK) *stages = dnk_json_with(*stages, stage->name, stage_of(stage, file, &model.graph));
    dnk_onnx_close(&model);
    return status;
}

/* In a name of layer 0, the last 0 is the layer's number. */
static json_t *pattern_of(const char *name) {
    const char *number = strrchr(name, '0');
    return number ? json_sprintf("%.*s%%d%s", (int)(number - name), name, number + 1) : NULL;
}

static json_t *group_of(const dnk_pipeline *pipeline, const char *group) {
    json_t *names = json_object();
    for (size_t role = 0; role < DNK_ROLE_COUNT; role++) {
        const dnk_genai_name *key = &dnk_genai_roles[role];
        if (key->key && pipeline->roles[role].name && strcmp(key->group, group) == 0) {
            names = dnk_json_with(names, key->key, json_string(pipeline->roles[role].name));
        }
    }
    const dnk_pipeline_layer *first = &pipeline->layers[0];
    const char *caches[] = {first->keys_in.name, first->values_in.name, first->keys_out, first->values_out};
    for (size_t i = 0; i < DNK_GENAI_CACHE_NAMES; i++) {
        const dnk_genai_name *key = &dnk_genai_caches[i];
        if (strcmp(key->group, group) == 0) names = dnk_json_with(names, key->key, pattern_of(caches[i]));
    }
    return names;
}

static json_t *decoder_of(const dnk_pipeline *pipeline, json_t *stages) {
    json_t *window =
        json_pack("{s:I, s:i, s:s, s:b}", "window_size", (json_int_t)pipeline->window, "pad_value", pipeline->pad_byte,
                  "alignment", pipeline->flavour == DNK_FLAVOUR_GRAPH_WRITES ? "left" : "right",
                  "slide_key_value_cache", pipeline->flavour == DNK_FLAVOUR_HOST_SLIDES);
    return json_pack("{s:o, s:I, s:I, s:I, s:o, s:o, s:o, s:[o]}", "session_options", session_of(pipeline), "head_size",
                     (json_int_t)pipeline->layers[0].head_size, "num_key_value_heads",
                     (json_int_t)pipeline->layers[0].heads, "num_hidden_layers", (json_int_t)pipeline->layer_count,
                     "inputs", group_of(pipeline, "inputs"), "outputs", group_of(pipeline, "outputs"), "sliding_window",
                     window, "pipeline", stages);
}

static json_t *config_of(const dnk_pipeline *pipeline, json_t *stages) {
    const json_int_t context = (json_int_t)pipeline->contexts[0];
    json_t *model = json_pack("{s:s, s:I, s:I, s:i}", "type", "decoder-pipeline", "context_length", context,
                              "vocab_size", (json_int_t)pipeline->vocabulary, "pad_token_id", pipeline->pad_token);
    if (pipeline->end_token_count) {
        json_t *ends = json_array();
        for (size_t i = 0; i < pipeline->end_token_count; i++) {
            ends = dnk_json_followed_by(ends, json_integer(pipeline->end_tokens[i]));
        }
        model = dnk_json_with(model, "eos_token_id", ends);
    }
    return json_pack("{s:o, s:{s:I, s:b}}", "model", dnk_json_with(model, "decoder", decoder_of(pipeline, stages)),
                     "search", "max_length", context, "past_present_share_buffer", true);
}

dnk_status dnk_pipeline_genai_write(const dnk_pipeline *pipeline, const char *folder, dnk_error *err) {
    json_t *stages = json_object();
    dnk_status status = DNK_OK;
    for (size_t i = 0; i < pipeline->stage_count && status == DNK_OK; i++) {
        status = add_stage(&pipeline->stages[i], folder, &stages, err);
    }
    json_t *config = config_of(pipeline, stages);
    if (status == DNK_OK) status = dnk_json_save(folder, DNK_PIPELINE_GENAI_CONFIG, config, err);
    json_decref(config);
    return status == DNK_OK ? dnk_genai_write_origin(pipeline, folder, err) : status;
}
