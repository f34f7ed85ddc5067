#include "backend/cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/cache.h"
#include "backend/cpu/schedule.h"
#include "backend/feed.h"
#include "backend/footprint.h"
#include "backend/plain.h"
#include "base/size.h"
#include "platform/cpu.h"

enum { DEFAULT_CHUNK = 256 };

typedef struct cpu_program {
    dnk_program base;
    dnk_frame frame;
    dnk_feed feed;
    dnk_cpu_schedule schedule;
    dnk_dtype kv;
} cpu_program;

static bool can_run(const dnk_cpu *cpu, const dnk_kernels *kernels) {
    return (kernels->needs & ~cpu->features) == 0;
}

static void describe(dnk_device_info *info) {
    const dnk_cpu cpu = dnk_cpu_detect();
    info->available = true;
    snprintf(info->description, sizeof info->description, "%s, %zu cores", cpu.name, dnk_cpu_cores());
    info->variants[0] = '\0';
    for (const dnk_kernels *const *set = dnk_kernel_sets; *set; set++) {
        const size_t used = strlen(info->variants);
        if (can_run(&cpu, *set)) {
            snprintf(info->variants + used, sizeof info->variants - used, "%s%s", used ? "," : "", (*set)->name);
        }
    }
}

static dnk_status choose_kernels(const dnk_cpu *cpu, const char *variant, const dnk_kernels **out, dnk_error *err) {
    bool known = false;
    for (const dnk_kernels *const *set = dnk_kernel_sets; *set; set++) {
        if (variant && strcmp(variant, (*set)->name) != 0) continue;
        known = true;
        *out = *set;
        if (can_run(cpu, *set)) return DNK_OK;
    }
    dnk_device_info info;
    describe(&info);
    return dnk_fail(err, known ? DNK_UNSUPPORTED : DNK_INVALID_ARGUMENT, "variant '%.60s' %s; this CPU runs %s",
                    variant ? variant : "", known ? "needs other instructions" : "is unknown", info.variants);
}

/* Gives each of the frame's matrices the form that packing will give it, with no data. */
static dnk_status assume_packed(dnk_frame *frame, dnk_error *err) {
    for (const dnk_node *node = frame->graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            const dnk_value *value = node->inputs[i];
            if (!value || !value->matrix || !value->packing.format) continue;
            const dnk_matrix packed = {.layout = &dnk_layout_panels,
                                       .channels = value->matrix->channels,
                                       .depth = value->matrix->depth,
                                       .format = value->packing.format,
                                       .group = value->packing.group};
            frame->tensors[value->id].matrix = dnk_arena_copy(&frame->arena, &packed, 1, sizeof packed);
            if (!frame->tensors[value->id].matrix) return dnk_fail_memory(err);
        }
    }
    return DNK_OK;
}

/* Scratch does not depend on the rows, so a frame for one token tells it, and reserves next to nothing. */
static dnk_status measure(const dnk_graph *graph, const dnk_program_options *options, dnk_footprint *out,
                          dnk_error *err) {
    const dnk_cpu cpu = dnk_cpu_detect();
    const dnk_kernels *kernels = NULL;
    DNK_TRY(choose_kernels(&cpu, options->variant, &kernels, err));
    *out = (dnk_footprint){0};
    DNK_TRY(dnk_arena_bytes(graph, options, &out->working, err));
    const size_t threads = options->threads ? options->threads : dnk_cpu_fast_cores();
    dnk_frame frame = {0};
    dnk_feed feed;
    size_t scratch = 0;
    dnk_status status = dnk_feed_create(graph, 1, 1, &frame, &feed, err);
    if (status == DNK_OK) status = assume_packed(&frame, err);
    if (status == DNK_OK) status = dnk_cpu_schedule_measure(&frame, kernels, threads, &scratch, err);
    dnk_frame_free(&frame);
    out->working += scratch;
    return status;
}

static uint64_t measure_state(const dnk_graph *graph, const dnk_program_options *options, size_t tokens) {
    const size_t bytes = dnk_cpu_cache_bytes(graph, options->kv, tokens, options->chunk);
    return bytes == SIZE_MAX ? UINT64_MAX : bytes;
}

static void destroy(dnk_program *base) {
    cpu_program *program = (cpu_program *)base;
    if (!program) return;
    dnk_cpu_schedule_free(&program->schedule);
    dnk_frame_free(&program->frame);
    free(program);
}

static dnk_status compile(const dnk_graph *graph, const dnk_program_options *options, dnk_program **out,
                          dnk_error *err) {
    *out = NULL;
    const dnk_cpu cpu = dnk_cpu_detect();
    const dnk_kernels *kernels = NULL;
    DNK_TRY(choose_kernels(&cpu, options->variant, &kernels, err));
    cpu_program *program = calloc(1, sizeof *program);
    if (!program) return dnk_fail_memory(err);
    const size_t chunk = dnk_min(options->chunk ? options->chunk : DEFAULT_CHUNK, options->context);
    dnk_status status = dnk_feed_create(graph, chunk, options->context, &program->frame, &program->feed, err);
    if (status == DNK_OK) {
        status = dnk_cpu_schedule_create(&program->frame, kernels, options->threads, &program->schedule, err);
    }
    if (status == DNK_OK) status = dnk_cpu_cache_note(graph, options->kv, options->notes, err);
    if (status != DNK_OK) {
        destroy(&program->base);
        return status;
    }
    program->kv = options->kv;
    program->base = (dnk_program){.backend = &dnk_backend_cpu,
                                  .vocabulary = program->feed.decoder.vocabulary,
                                  .chunk = chunk,
                                  .threads = dnk_pool_size(program->schedule.pool),
                                  .rings = true};
    /* A few rows share one pass over the weights, which memory bounds. More pay for unpacking and arithmetic. */
    program->base.price =
        (dnk_step_price){.few_rows = kernels->stream_rows, .few_extra = 0.1F, .many_base = 1.1F, .many_each = 0.17F};
    snprintf(program->base.device, sizeof program->base.device, "cpu: %s, %s", cpu.name, kernels->name);
    *out = &program->base;
    return DNK_OK;
}

static dnk_status create_state(const dnk_program *base, size_t capacity, dnk_state **out, dnk_error *err) {
    const cpu_program *program = (const cpu_program *)base;
    dnk_cpu_cache *cache = NULL;
    const dnk_status status =
        dnk_cpu_cache_create(program->frame.graph, program->kv, capacity, base->chunk, &cache, err);
    *out = (dnk_state *)cache;
    return status;
}

static void destroy_state(dnk_state *state) {
    dnk_cpu_cache_destroy((dnk_cpu_cache *)state);
}

static dnk_status run_step(dnk_program *base, const dnk_step *step, dnk_error *err) {
    cpu_program *program = (cpu_program *)base;
    DNK_TRY(dnk_feed_step(&program->feed, step, &program->frame, err));
    if (base->observer.see) return dnk_cpu_schedule_observe(&program->schedule, step, base->observer, err);
    return dnk_cpu_schedule_run(&program->schedule, step, base->profiler, err);
}

static dnk_status read_cache(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err) {
    (void)err;
    const dnk_kernels *kernels = ((const cpu_program *)program)->schedule.kernels;
    const dnk_cpu_slot *slot = &((const dnk_cpu_cache *)rows->state)->slots[rows->layer];
    for (size_t i = 0; i < rows->count * slot->heads; i++) {
        const size_t position = rows->position + i / slot->heads;
        dnk_cpu_load_key(slot, kernels, i % slot->heads, position, rows->keys + i * slot->head_size);
        dnk_cpu_load_value(slot, kernels, i % slot->heads, position, rows->values + i * slot->head_size);
    }
    return DNK_OK;
}

static dnk_status write_cache(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err) {
    (void)err;
    const dnk_kernels *kernels = ((const cpu_program *)program)->schedule.kernels;
    const dnk_cpu_slot *slot = &((const dnk_cpu_cache *)rows->state)->slots[rows->layer];
    for (size_t i = 0; i < rows->count * slot->heads; i++) {
        const size_t position = rows->position + i / slot->heads;
        dnk_cpu_store_key(slot, kernels, i % slot->heads, position, rows->keys + i * slot->head_size);
        dnk_cpu_store_value(slot, kernels, i % slot->heads, position, rows->values + i * slot->head_size);
    }
    return DNK_OK;
}

static dnk_status execute(const dnk_graph *graph, const dnk_program_options *options, dnk_execution *execution,
                          dnk_error *err) {
    const dnk_cpu cpu = dnk_cpu_detect();
    const dnk_kernels *kernels = NULL;
    DNK_TRY(choose_kernels(&cpu, options->variant, &kernels, err));
    snprintf(execution->device, sizeof execution->device, "cpu: %s", cpu.name);
    dnk_frame frame;
    dnk_cpu_schedule schedule = {0};
    dnk_status status = dnk_plain_begin(graph, execution, &frame, err);
    if (status == DNK_OK) status = dnk_cpu_schedule_create(&frame, kernels, options->threads, &schedule, err);
    if (status == DNK_OK) status = dnk_cpu_schedule_run(&schedule, &(dnk_step){0}, (dnk_profiler){0}, err);
    if (status == DNK_OK) dnk_plain_end(&frame, execution);
    dnk_cpu_schedule_free(&schedule);
    dnk_frame_free(&frame);
    return status;
}

const dnk_backend dnk_backend_cpu = {
    .kind = "cpu",
    .default_kv = DNK_F16,
    .default_chunk = DEFAULT_CHUNK,
    .traces = true,
    .q8_kv = true,
    .describe = describe,
    .measure = measure,
    .measure_state = measure_state,
    .compile = compile,
    .destroy = destroy,
    .create_state = create_state,
    .destroy_state = destroy_state,
    .step = run_step,
    .read_cache = read_cache,
    .write_cache = write_cache,
    .execute = execute,
};
