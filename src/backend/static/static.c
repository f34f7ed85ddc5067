#include "backend/static/static.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/footprint.h"
#include "backend/static/program.h"

static void describe(dnk_device_info *info) {
    dnk_engine engine;
    dnk_error cause;
    info->available = dnk_engine_open(true, &(dnk_program_options){0}, &engine, &cause) == DNK_OK;
    if (info->available) {
        snprintf(info->description, sizeof info->description, "%s (QNN in ONNX Runtime %s)",
                 engine.device + strlen("npu: "), engine.info.version);
    } else {
        snprintf(info->description, sizeof info->description, "%.255s", cause.message);
    }
    dnk_engine_close(&engine);
}

static dnk_status try_engine(bool on_npu, dnk_error *err) {
    dnk_engine engine;
    const dnk_status status = dnk_engine_open(on_npu, &(dnk_program_options){0}, &engine, err);
    dnk_engine_close(&engine);
    return status;
}

dnk_status dnk_static_find_runtime(dnk_error *err) {
    return try_engine(false, err);
}

dnk_status dnk_static_find_npu(dnk_error *err) {
    DNK_TRY(dnk_ort_find_npu(err));
    return try_engine(true, err);
}

static void destroy(dnk_program *base) {
    dnk_static_program *program = (dnk_static_program *)base;
    if (!program) return;
    for (size_t i = 0; i < program->pipeline->context_count; i++) {
        for (size_t phase = 0; phase < DNK_PHASES; phase++) dnk_chain_release(&program->rungs[i].chains[phase]);
    }
    for (size_t i = 0; program->stages && i < program->pipeline->stage_count; i++) {
        dnk_ort_session_close(program->stages[i].session);
    }
    dnk_engine_close(&program->engine);
    dnk_arena_free(&program->arena);
    free(program);
}

static dnk_status plan_chains(dnk_static_program *program, dnk_error *err) {
    const dnk_pipeline *pipeline = program->pipeline;
    program->cache_types = dnk_arena_alloc(&program->arena, pipeline->layer_count, DNK_SIDES * sizeof(dnk_dtype));
    if (!program->cache_types) return dnk_fail_memory(err);
    for (size_t i = 0; i < pipeline->layer_count * DNK_SIDES; i++) program->cache_types[i] = DNK_DTYPE_COUNT;
    for (size_t i = 0; i < pipeline->context_count; i++) {
        dnk_rung *rung = &program->rungs[i];
        atomic_init(&rung->residents, 0);
        for (dnk_phase phase = 0; phase < DNK_PHASES; phase++) {
            DNK_TRY(dnk_chain_plan(program, pipeline->contexts[i], phase, &rung->chains[phase], err));
        }
    }
    return DNK_OK;
}

static dnk_status describe_layers(dnk_static_program *program, dnk_error *err) {
    const dnk_pipeline *pipeline = program->pipeline;
    dnk_layer *layers = dnk_arena_alloc(&program->arena, pipeline->layer_count, sizeof *layers);
    if (!layers) return dnk_fail_memory(err);
    const size_t context = pipeline->contexts[pipeline->context_count - 1];
    for (size_t i = 0; i < pipeline->layer_count; i++) {
        const dnk_pipeline_layer *layer = &pipeline->layers[i];
        layers[i] = (dnk_layer){.heads = layer->heads, .head_size = layer->head_size, .window = layer->span};
        if (dnk_pipeline_past(pipeline, layer->span, context) < context) program->base.rings = true;
        if (!layer->cos || !layer->sin) continue;
        layers[i].pairs = layer->cos->table.depth;
        layers[i].interleaved = layer->interleaved;
        layers[i].cos = &layer->cos->table;
        layers[i].sin = &layer->sin->table;
    }
    program->base.layers = layers;
    program->base.layer_count = pipeline->layer_count;
    program->base.movable = pipeline->movable;
    return DNK_OK;
}

/* A window costs the same however much of it is padding: on an NPU mostly the reading of the weights, and on the CPU
 * mostly arithmetic. One that gives a single row of logits can check no guess. */
static dnk_step_price price_steps(const dnk_static_program *program, bool on_npu) {
    const dnk_pipeline *pipeline = program->pipeline;
    if (program->rungs->chains[DNK_PHASE_PROMPT].logit_rows == 1) return (dnk_step_price){0};
    return (dnk_step_price){.few_rows = 1,
                            .many_base = 1 + (on_npu ? 0.02F : 0.15F) * (float)pipeline->window,
                            .edges = pipeline->contexts,
                            .edge_count = pipeline->context_count};
}

static dnk_status build(dnk_static_program *program, const char *folder, bool on_npu, dnk_program_options options,
                        dnk_error *err) {
    const dnk_pipeline *pipeline = program->pipeline;
    /* The simulator can be any chip, and a stage without a source runs only on its own. */
    const bool chip_is_open = on_npu && !options.soc && dnk_ort_find_npu(NULL) != DNK_OK;
    for (size_t i = 0; chip_is_open && i < pipeline->stage_count; i++) {
        if (pipeline->stages[i].precompiled) options.soc = pipeline->soc;
    }
    DNK_TRY(dnk_engine_open(on_npu, &options, &program->engine, err));
    DNK_TRY(dnk_static_stages_read(program, folder, options.notes, err));
    DNK_TRY(plan_chains(program, err));
    program->base = (dnk_program){.backend = &dnk_backend_static,
                                  .vocabulary = pipeline->vocabulary,
                                  .chunk = pipeline->window,
                                  .threads = program->engine.threads,
                                  .short_first = program->flavour->short_first};
    program->base.price = price_steps(program, on_npu);
    snprintf(program->base.device, sizeof program->base.device, "%s", program->engine.device);
    return options.notes->failed ? dnk_fail_memory(err) : describe_layers(program, err);
}

dnk_status dnk_static_open(const dnk_pipeline *pipeline, const char *folder, bool on_npu,
                           const dnk_program_options *options, dnk_program **out, dnk_error *err) {
    *out = NULL;
    dnk_static_program *program = calloc(1, sizeof *program);
    if (!program) return dnk_fail_memory(err);
    program->pipeline = pipeline;
    program->flavour = dnk_flavour_find(pipeline->flavour);
    dnk_buffer unread = {0};
    dnk_program_options noted = *options;
    if (!noted.notes) noted.notes = &unread;
    const dnk_status status = build(program, folder, on_npu, noted, err);
    dnk_buffer_free(&unread);
    if (status == DNK_OK) {
        *out = &program->base;
    } else {
        destroy(&program->base);
    }
    return status;
}

dnk_static_report dnk_static_report_of(const dnk_program *program) {
    const dnk_static_program *ours = (const dnk_static_program *)program;
    return (dnk_static_report){ours->cache_types[0], ours->load_ns, ours->run_ns,
                               ours->step_ns - ours->load_ns - ours->run_ns};
}

dnk_footprint dnk_static_footprint(size_t window, size_t vocabulary) {
    const uint64_t logits = ((uint64_t)window + 1) * vocabulary * sizeof(float);
    return (dnk_footprint){.working = logits, .copies_weights = true, .lower_bound = true};
}

const dnk_backend dnk_backend_static = {.kind = "npu",
                                        .default_kv = DNK_F16,
                                        .default_chunk = 64,
                                        .describe = describe,
                                        .measure_state = dnk_dense_state_bytes,
                                        .destroy = destroy,
                                        .create_state = dnk_static_create_state,
                                        .destroy_state = dnk_static_destroy_state,
                                        .step = dnk_static_step,
                                        .read_cache = dnk_static_read_cache,
                                        .write_cache = dnk_static_write_cache};
