/* Adds context binaries to an export. The graphs that they are made from stay. */
#include "api/export.h"
#include "backend/static/chips.h"
#include "backend/static/static.h"
#include "formats/json.h"

static dnk_status compile(dnk_export_job *job, dnk_pipeline *pipeline, dnk_error *err) {
    dnk_program_options options;
    DNK_TRY(dnk_model_settings_program(job->packer.settings, SIZE_MAX, NULL, &options, err));
    options.cache_dir = NULL;
    DNK_TRY(dnk_static_compile(pipeline, job->folder, &options, err));
    json_t *files = json_array();
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        const char *name = pipeline->stages[i].compiled;
        if (name) files = dnk_json_followed_by(files, json_string(name));
    }
    json_t *compiled =
        json_pack("{sI ss sb so}", "soc", (json_int_t)pipeline->soc, "chip", dnk_chip_name_of(pipeline->soc).text,
                  "shared", pipeline->shared_binary, "graphs", files);
    return json_object_set_new(job->report, "compiled", compiled) != 0 ? dnk_fail_memory(err) : DNK_OK;
}

/* A genai_config.json repeats the tokenizer's end tokens, which its reader leaves out. */
static dnk_status save(dnk_pipeline *pipeline, const char *folder, dnk_error *err) {
    dnk_tokenizer *tokenizer = NULL;
    if (pipeline->flavour != DNK_FLAVOUR_NATIVE) {
        DNK_TRY(dnk_fail_only_for_memory(dnk_text_open_pipeline(folder, &tokenizer, NULL), err));
    }
    if (tokenizer) pipeline->end_tokens = dnk_text_end_ids(tokenizer, &pipeline->end_token_count);
    const dnk_status status = dnk_pipeline_save(pipeline, folder, err);
    dnk_tokenizer_close(tokenizer);
    return status;
}

dnk_status dnk_export_compile(dnk_export_job *job, dnk_error *err) {
    bool is_pipeline = false;
    DNK_TRY(dnk_pipeline_claims(job->folder, &is_pipeline, err));
    dnk_pipeline pipeline = {0};
    dnk_status status = DNK_OK;
    if (is_pipeline) {
        status = dnk_pipeline_open(job->folder, &pipeline, err);
        if (status == DNK_OK) status = compile(job, &pipeline, err);
        if (status == DNK_OK) status = save(&pipeline, job->folder, err);
    } else {
        dnk_stage only = {.file = "model.onnx", .on_prompt = true, .on_npu = true};
        pipeline = (dnk_pipeline){.stages = &only, .stage_count = 1};
        status = compile(job, &pipeline, err);
    }
    dnk_pipeline_close(&pipeline);
    return status;
}
