/* Compiles stages ahead of time. NAME.onnx gets NAME.CHIP.onnx beside it, which points at a binary. */
#include <stdio.h>

#include "backend/static/chips.h"
#include "backend/static/engine.h"
#include "backend/static/static.h"

static dnk_status compile_stage(const dnk_engine *engine, dnk_pipeline *pipeline, dnk_stage *stage, const char *folder,
                                dnk_ort_setup setup, dnk_error *err) {
    const char *extension = strrchr(stage->file, '.');
    const size_t stem = extension ? (size_t)(extension - stage->file) : strlen(stage->file);
    dnk_path name;
    snprintf(name.text, sizeof name.text, "%.*s.%s.onnx", (int)stem, stage->file, dnk_chip_name_of(engine->soc).text);
    stage->compiled = dnk_arena_string(&pipeline->arena, dnk_str_of(name.text));
    if (!stage->compiled) return dnk_fail_memory(err);

    dnk_path source;
    dnk_path target;
    DNK_TRY(dnk_path_join(folder, stage->file, &source, err));
    DNK_TRY(dnk_path_join(folder, stage->compiled, &target, err));
    setup.options = stage->provider_options;
    setup.option_count = stage->provider_option_count;
    setup.save_as = target.text;
    dnk_ort_session *session = NULL;
    const dnk_status status = dnk_engine_load(engine, &(dnk_graph_file){.path = source.text}, setup, &session, err);
    dnk_ort_session_close(session);
    return status;
}

/* How many of the NPU's stages run before this one in its chain. Those of equal depth hold the same layers. */
static size_t depth_of(const dnk_pipeline *pipeline, const dnk_stage *stage) {
    size_t depth = 0;
    for (const dnk_stage *earlier = pipeline->stages; earlier < stage; earlier++) {
        const bool same_phase = stage->on_prompt ? earlier->on_prompt : earlier->on_token;
        depth += earlier->on_npu && earlier->context == stage->context && same_phase;
    }
    return depth;
}

static dnk_stage *next_at(const dnk_pipeline *pipeline, size_t depth, dnk_stage *from) {
    for (; from < pipeline->stages + pipeline->stage_count; from++) {
        if (from->on_npu && depth_of(pipeline, from) == depth) return from;
    }
    return NULL;
}

static dnk_status compile_stages(const dnk_engine *engine, dnk_pipeline *pipeline, const char *folder, dnk_error *err) {
    if (!engine->soc) return dnk_fail(err, DNK_INVALID_ARGUMENT, "give the soc number of the chip to compile for");
    pipeline->soc = engine->soc;
    for (size_t depth = 0; depth < pipeline->stage_count; depth++) {
        dnk_stage *stage = next_at(pipeline, depth, pipeline->stages);
        if (!stage) break;
        const bool shares = next_at(pipeline, depth, stage + 1) != NULL;
        if (shares) pipeline->shared_binary = true;
        while (stage) {
            dnk_stage *next = next_at(pipeline, depth, stage + 1);
            const dnk_ort_setup setup = {.on_npu = true, .shares = shares, .ends_sharing = shares && !next};
            DNK_TRY(compile_stage(engine, pipeline, stage, folder, setup, err));
            stage = next;
        }
    }
    return DNK_OK;
}

dnk_status dnk_static_compile(dnk_pipeline *pipeline, const char *folder, const dnk_program_options *options,
                              dnk_error *err) {
    dnk_engine engine;
    dnk_status status = dnk_engine_open(true, options, &engine, err);
    if (status == DNK_OK) status = compile_stages(&engine, pipeline, folder, err);
    dnk_engine_close(&engine);
    return status;
}

dnk_status dnk_static_find_sources(dnk_pipeline *pipeline, const char *folder, dnk_error *err) {
    char ending[32];
    const size_t length = (size_t)snprintf(ending, sizeof ending, ".%s.onnx", dnk_chip_name_of(pipeline->soc).text);
    size_t found = 0;
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        dnk_stage *stage = &pipeline->stages[i];
        const size_t size = strlen(stage->file);
        if (!stage->precompiled || size <= length || strcmp(stage->file + size - length, ending) != 0) continue;
        dnk_path name;
        dnk_path path;
        snprintf(name.text, sizeof name.text, "%.*s.onnx", (int)(size - length), stage->file);
        if (dnk_path_resolve_inside(folder, name.text, &path, NULL) != DNK_OK) continue;
        const char *source = dnk_arena_string(&pipeline->arena, dnk_str_of(name.text));
        if (!source) return dnk_fail_memory(err);
        stage->compiled = stage->file;
        stage->file = source;
        stage->precompiled = false;
        if (++found > 1) pipeline->shared_binary = true;
    }
    return DNK_OK;
}
