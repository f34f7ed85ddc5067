#include "api/inspect_pipeline.h"

#include "api/model_static.h"
#include "api/tooling_memory.h"
#include "backend/static/chips.h"
#include "formats/json.h"

static const char *const flavours[] = {[DNK_FLAVOUR_NATIVE] = "native",
                                       [DNK_FLAVOUR_HOST_SLIDES] = "host slides",
                                       [DNK_FLAVOUR_GRAPH_WRITES] = "graph writes",
                                       [DNK_FLAVOUR_GRAPH_SLIDES] = "graph slides"};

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
    dnk_fit fit;
    dnk_dtype kv = DNK_F32;
    DNK_TRY(dnk_static_model_fit(pipeline, folder, settings, &fit, &kv, err));
    dnk_static_model_settle(pipeline, fit.needs.program.context);
    json_t *contexts = json_array();
    size_t context = 0; /* The largest that a sequence would reach. */
    for (size_t i = 0; i < pipeline->context_count; i++) {
        contexts = dnk_json_followed_by(contexts, json_integer((json_int_t)pipeline->contexts[i]));
        if (context < fit.needs.program.context) context = pipeline->contexts[i];
    }
    const dnk_chip_name chip = dnk_chip_name_of(pipeline->soc);
    json_t *facts =
        json_pack("{ss ss sI sI so sI ss ss ss ss? so}", "flavour", flavours[pipeline->flavour], "architecture",
                  pipeline->architecture, "layers", (json_int_t)pipeline->layer_count, "window",
                  (json_int_t)pipeline->window, "contexts", contexts, "context", (json_int_t)context, "weights",
                  pipeline->weights, "activations", pipeline->activations, "kv", dnk_kv_name(kv), "chip",
                  pipeline->soc ? chip.text : NULL, "stages", describe_stages(pipeline));
    json_t *added = json_pack("{so s[] s[]}", "pipeline", facts, "unraised", "blockers");
    return json_object_update_new(report, added) != 0 ? dnk_fail_memory(err) : dnk_memory_report(&fit, report, err);
}

dnk_status dnk_inspect_pipeline(const char *folder, const dnk_model_settings *settings, json_t *report,
                                dnk_error *err) {
    dnk_pipeline pipeline;
    dnk_status status = dnk_pipeline_open(folder, &pipeline, err);
    if (status == DNK_OK) status = describe(&pipeline, folder, settings, report, err);
    dnk_pipeline_close(&pipeline);
    return status;
}
