/* Which file of each stage runs, and on which provider. Whatever is not what was asked for gets a note. */
#include "backend/static/chips.h"
#include "backend/static/program.h"

static bool can_use_binaries(const dnk_static_program *program, dnk_buffer *notes) {
    const dnk_pipeline *pipeline = program->pipeline;
    const dnk_engine *engine = &program->engine;
    bool any = false;
    for (size_t i = 0; i < pipeline->stage_count; i++) any = any || pipeline->stages[i].compiled;
    if (!engine->on_npu || !any) return false;
    const dnk_chip_name theirs = dnk_chip_name_of(pipeline->soc);
    if (engine->soc && engine->soc != pipeline->soc) {
        dnk_buffer_printf(notes, "the folder's binaries are for %s, so the source graphs are compiled for %s\n",
                          theirs.text, dnk_chip_name_of(engine->soc).text);
        return false;
    }
    if (engine->info.simulated && pipeline->shared_binary) {
        dnk_buffer_printf(notes, "the simulator cannot load binaries that share their weights, so it runs the source "
                                 "graphs\n");
        return false;
    }
    return true;
}

/* A stage that has no source. */
static dnk_status check_compiled(const dnk_static_program *program, const dnk_static_stage *stage, dnk_error *err) {
    const dnk_engine *engine = &program->engine;
    if (!engine->on_npu) {
        return dnk_fail(err, DNK_UNSUPPORTED, "%s is compiled for Qualcomm's NPU, so only device 'npu' can run it",
                        stage->file.path);
    }
    const uint32_t theirs = program->pipeline->soc;
    if (!theirs || !engine->soc || theirs == engine->soc) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "%s is compiled for %s, not for %s", stage->file.path,
                    dnk_chip_name_of(theirs).text, dnk_chip_name_of(engine->soc).text);
}

static dnk_status read_stage(dnk_static_program *program, const char *folder, size_t index, bool use_binaries,
                             dnk_error *err) {
    const dnk_stage *given = &program->pipeline->stages[index];
    dnk_static_stage *stage = &program->stages[index];
    const bool binary = use_binaries && given->compiled;
    dnk_path path;
    DNK_TRY(dnk_path_resolve_inside(folder, binary ? given->compiled : given->file, &path, err));
    DNK_TRY(dnk_graph_file_read(path.text, &program->arena, &stage->file, err));
    stage->setup = (dnk_ort_setup){.on_npu = program->engine.on_npu && (given->on_npu || stage->file.compiled),
                                   .with_cpu = given->cpu_nodes > 0,
                                   .options = given->provider_options,
                                   .option_count = given->provider_option_count,
                                   .shares = stage->file.compiled && program->pipeline->shared_binary};
    return stage->file.compiled && !binary ? check_compiled(program, stage, err) : DNK_OK;
}

static dnk_status note_cpu_stages(const dnk_static_program *program, dnk_buffer *notes, dnk_error *err) {
    const dnk_pipeline *pipeline = program->pipeline;
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        const dnk_stage *stage = &pipeline->stages[i];
        if (stage->cpu_nodes == 0) continue;
        dnk_buffer_printf(notes, "stage '%.40s' was compiled with %zu of its nodes left to the CPU\n", stage->name,
                          stage->cpu_nodes);
    }
    size_t listed = 0;
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        if (program->stages[i].setup.on_npu) continue;
        dnk_buffer_printf(notes, "%s%.40s",
                          listed++ ? ", " : "the pipeline keeps these stages on the CPU: ", pipeline->stages[i].name);
    }
    if (listed) dnk_buffer_printf(notes, "\n");
    if (listed < pipeline->stage_count) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "no stage of this pipeline is meant for the NPU");
}

dnk_status dnk_static_stages_read(dnk_static_program *program, const char *folder, dnk_buffer *notes, dnk_error *err) {
    const dnk_pipeline *pipeline = program->pipeline;
    program->stages = dnk_arena_alloc(&program->arena, pipeline->stage_count, sizeof *program->stages);
    if (!program->stages) return dnk_fail_memory(err);
    dnk_path fixed; /* The files are loaded later, perhaps from another working folder. */
    DNK_TRY(dnk_path_absolute(folder, &fixed, err));
    const bool use_binaries = can_use_binaries(program, notes);
    bool any_compiled = false;
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        DNK_TRY(read_stage(program, fixed.text, i, use_binaries, err));
        if (program->stages[i].file.compiled) any_compiled = true;
    }
    if (any_compiled && !pipeline->soc) {
        dnk_buffer_printf(notes, "the pipeline does not say which chip its binaries are for\n");
    } else if (any_compiled && !program->engine.soc) {
        dnk_buffer_printf(notes, "the folder's binaries are for %s; give this chip's soc number to have that checked\n",
                          dnk_chip_name_of(pipeline->soc).text);
    }
    return program->engine.on_npu ? note_cpu_stages(program, notes, err) : DNK_OK;
}
