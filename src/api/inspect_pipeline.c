#include "api/inspect_pipeline.h"

#include "api/model_static.h"
#include "backend/static/chips.h"
#include "backend/static/static.h"
#include "formats/json.h"

static const char *const flavours[] = {[DNK_FLAVOUR_NATIVE] = "native",
                                       [DNK_FLAVOUR_HOST_SLIDES] = "host slides",
                                       [DNK_FLAVOUR_GRAPH_WRITES] = "graph writes",
                                       [DNK_FLAVOUR_GRAPH_SLIDES] = "graph slides"};

static dnk_status find_kv(dnk_pipeline *pipeline, const char *folder, dnk_dtype *out, dnk_error *err) {
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        dnk_path path;
        dnk_graph_file file;
        DNK_TRY(dnk_path_resolve_inside(folder, pipeline->stages[i].file, &path, err));
        DNK_TRY(dnk_graph_file_read(path.text, &pipeline->arena, &file, err));
        for (size_t j = 0; j < file.input_count; j++) {
            *out = file.inputs[j].form.dtype;
            if (strcmp(file.inputs[j].name, pipeline->layers->keys_in.name) == 0) return DNK_OK;
        }
    }
    return dnk_fail(err, DNK_INVALID_MODEL, "%s: no stage takes the cache", folder);
}

static json_t *describe_stages(const dnk_pipeline *pipeline) {
    json_t *list = json_array();
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        const dnk_stage *stage = &pipeline->stages[i];
        json_t *entry = json_pack("{ss ss sI sb sb sb sb}", "name", stage->name, "file", stage->file, "context",
                                  (json_int_t)stage->context, "prompt", stage->on_prompt, "token", stage->on_token,
                                  "npu", stage->on_npu, "compiled", stage->compiled || stage->precompiled);
        list = dnk_json_followed_by(list, entry);
    }
    return list;
}

static dnk_status describe(dnk_pipeline *pipeline, const char *folder, const dnk_model_settings *settings,
                           json_t *report, dnk_error *err) {
    dnk_program_options options;
    DNK_TRY(dnk_static_model_settle(pipeline, settings, &options, err));
    dnk_dtype kv = DNK_F32;
    DNK_TRY(find_kv(pipeline, folder, &kv, err));
    json_t *contexts = json_array();
    size_t context = 0; /* The largest that a sequence would reach. */
    for (size_t i = 0; i < pipeline->context_count; i++) {
        contexts = dnk_json_followed_by(contexts, json_integer((json_int_t)pipeline->contexts[i]));
        if (context < options.context) context = pipeline->contexts[i];
    }
    uint64_t cache = 0;
    for (size_t i = 0; i < pipeline->layer_count; i++) {
        const uint64_t rows = dnk_static_cache_length(pipeline, i, context);
        cache += 2 * rows * pipeline->layers[i].heads * pipeline->layers[i].head_size * dnk_dtype_size(kv);
    }
    const dnk_chip_name chip = dnk_chip_name_of(pipeline->soc);
    json_t *facts =
        json_pack("{ss ss sI sI so sI ss ss ss ss? so}", "flavour", flavours[pipeline->flavour], "architecture",
                  pipeline->architecture, "layers", (json_int_t)pipeline->layer_count, "window",
                  (json_int_t)pipeline->window, "contexts", contexts, "context", (json_int_t)context, "weights",
                  pipeline->weights, "activations", pipeline->activations, "kv", dnk_kv_name(kv), "chip",
                  pipeline->soc ? chip.text : NULL, "stages", describe_stages(pipeline));
    json_t *added =
        json_pack("{so sI sI sn sn s[] s[]}", "pipeline", facts, "weight_bytes", (json_int_t)pipeline->weight_bytes,
                  "cache_bytes", (json_int_t)cache, "activation_bytes", "memory_bytes", "unraised", "blockers");
    return json_object_update_new(report, added) != 0 ? dnk_fail_memory(err) : DNK_OK;
}

dnk_status dnk_inspect_pipeline(const char *folder, const dnk_model_settings *settings, json_t *report,
                                dnk_error *err) {
    dnk_pipeline pipeline;
    dnk_status status = dnk_pipeline_open(folder, &pipeline, err);
    if (status == DNK_OK) status = describe(&pipeline, folder, settings, report, err);
    dnk_pipeline_close(&pipeline);
    return status;
}
