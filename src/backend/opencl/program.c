#include "backend/opencl/program.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/opencl/cache.h"
#include "backend/opencl/opencl.h"
#include "backend/opencl/pass.h"
#include "base/size.h"

typedef struct gpu_program {
    dnk_program base;
    dnk_cl_context *own_context;
    dnk_cl_schedule schedule;
    dnk_cl_pacer pacer;
    dnk_cl_step *staging;
    dnk_error failure; /* Once the device has failed, nothing in its memory is trusted again. */
} gpu_program;

/* ---- The program ---- */

void dnk_cl_program_destroy(dnk_program *base) {
    gpu_program *program = (gpu_program *)base;
    if (!program) return;
    dnk_cl_schedule_free(&program->schedule);
    dnk_cl_context_destroy(program->own_context);
    free(program->staging);
    free(program);
}

dnk_status dnk_cl_compile(dnk_cl_context *context, const dnk_graph *graph, const dnk_program_options *options,
                          dnk_program **out, dnk_error *err) {
    *out = NULL;
    gpu_program *program = calloc(1, sizeof *program);
    if (!program) return dnk_fail_memory(err);
    dnk_program_options settled = *options;
    settled.chunk = dnk_min(options->chunk ? options->chunk : dnk_backend_opencl.default_chunk, options->context);
    dnk_status status = dnk_cl_schedule_create(context, graph, &settled, &program->schedule, err);
    if (status == DNK_OK) program->staging = calloc(1, program->schedule.placement.step_bytes);
    if (status == DNK_OK && !program->staging) status = dnk_fail_memory(err);
    if (status != DNK_OK) {
        dnk_cl_program_destroy(&program->base);
        return status;
    }
    const dnk_cl_device *device = &context->device;
    program->base = (dnk_program){.backend = &dnk_backend_opencl,
                                  .vocabulary = program->schedule.placement.decoder.vocabulary,
                                  .chunk = settled.chunk,
                                  .threads = 1,
                                  .rings = true,
                                  .copied_weights = !context->borrows_host};
    /* The first few rows each read the weights again, and more fill a tile. */
    program->base.price = (dnk_step_price){.few_rows = 1, .many_base = 3, .many_each = 0.1F};
    snprintf(program->base.device, sizeof program->base.device, "gpu: %s, %s%s", device->name,
             device->is_gpu ? "" : "OpenCL on the CPU, ", context->variant->name);
    program->pacer.context = context;
    program->pacer.profiler = &program->base.profiler;
    program->pacer.budget_ns = program->schedule.budget_ns;
    *out = &program->base;
    return DNK_OK;
}

void dnk_cl_program_adopt_context(dnk_program *base) {
    gpu_program *program = (gpu_program *)base;
    program->own_context = program->schedule.builder.context;
}

uint64_t dnk_cl_program_key(const dnk_program *base) {
    return ((const gpu_program *)base)->schedule.key;
}

/* ---- States ---- */

void dnk_cl_program_destroy_state(dnk_state *base) {
    dnk_cl_state *state = (dnk_cl_state *)base;
    if (!state) return;
    for (size_t i = 0; i < state->schedule->task_count; i++) {
        if (state->kernels[i]) state->schedule->builder.context->cl->ReleaseKernel(state->kernels[i]);
    }
    dnk_cl_cache_destroy(state->cache);
    free(state);
}

dnk_status dnk_cl_program_create_state(const dnk_program *base, size_t capacity, dnk_state **out, dnk_error *err) {
    *out = NULL;
    const dnk_cl_schedule *schedule = &((const gpu_program *)base)->schedule;
    const dnk_cl_builder *builder = &schedule->builder;
    dnk_cl_state *state = calloc(1, sizeof *state + schedule->task_count * sizeof(cl_kernel));
    if (!state) return dnk_fail_memory(err);
    state->schedule = schedule;
    dnk_status status = dnk_cl_cache_create(builder->context, builder->graph, builder->kv, builder->chunk, capacity,
                                            &state->cache, err);
    for (size_t i = 0; i < schedule->task_count && status == DNK_OK; i++) {
        if (schedule->tasks[i].kernel) continue;
        status = dnk_cl_task_instantiate(builder->context, &schedule->tasks[i], state->cache, &state->kernels[i], err);
    }
    if (status != DNK_OK) {
        dnk_cl_program_destroy_state((dnk_state *)state);
        return status;
    }
    *out = (dnk_state *)state;
    return DNK_OK;
}

/* ---- Work on the device ---- */

static dnk_status check_sound(const gpu_program *program, dnk_error *err) {
    if (!program->failure.message[0]) return DNK_OK;
    return dnk_fail(err, DNK_DEVICE_ERROR, "the GPU failed, and the model must be opened again: %s",
                    program->failure.message);
}

static dnk_status conclude(gpu_program *program, dnk_status status, const dnk_error *cause, dnk_error *err) {
    if (status == DNK_OK) return DNK_OK;
    if (status != DNK_DEVICE_ERROR) return dnk_fail(err, status, "%s", cause->message);
    program->failure = *cause;
    return check_sound(program, err);
}

dnk_status dnk_cl_program_step(dnk_program *base, const dnk_step *step, dnk_error *err) {
    gpu_program *program = (gpu_program *)base;
    DNK_TRY(check_sound(program, err));
    size_t room = base->chunk;
    for (size_t i = 0; i < step->segment_count; room -= step->segments[i++].count) {
        if (step->segments[i].count == 0 || step->segments[i].count > room) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "a step takes from 1 to %zu tokens", base->chunk);
        }
    }
    dnk_error cause;
    const dnk_status status = dnk_cl_passes_run(&program->schedule, &program->pacer, program->staging, step, &cause);
    return conclude(program, status, &cause, err);
}

dnk_status dnk_cl_program_read_cache(dnk_program *base, const dnk_cache_rows *rows, dnk_error *err) {
    gpu_program *program = (gpu_program *)base;
    DNK_TRY(check_sound(program, err));
    dnk_error cause;
    return conclude(program, dnk_cl_cache_read(((dnk_cl_state *)rows->state)->cache, rows, &cause), &cause, err);
}

dnk_status dnk_cl_program_write_cache(dnk_program *base, const dnk_cache_rows *rows, dnk_error *err) {
    gpu_program *program = (gpu_program *)base;
    DNK_TRY(check_sound(program, err));
    dnk_error cause;
    return conclude(program, dnk_cl_cache_write(((dnk_cl_state *)rows->state)->cache, rows, &cause), &cause, err);
}
