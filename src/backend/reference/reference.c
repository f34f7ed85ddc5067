#include "backend/reference/reference.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/feed.h"
#include "backend/footprint.h"
#include "backend/plain.h"
#include "base/size.h"

enum { DEFAULT_CHUNK = 32 };

typedef struct reference_program {
    dnk_program base;
    dnk_frame frame;
    dnk_feed feed;
    dnk_dtype kv;
    dnk_run *runs;
} reference_program;

typedef struct reference_state {
    dnk_region memory;
    dnk_cache caches[];
} reference_state;

static void describe(dnk_device_info *info) {
    info->available = true;
    snprintf(info->description, sizeof info->description, "plain C on one thread; slow, for checking the others");
}

static dnk_status measure(const dnk_graph *graph, const dnk_program_options *options, dnk_footprint *out,
                          dnk_error *err) {
    *out = (dnk_footprint){0};
    return dnk_arena_bytes(graph, options, &out->working, err);
}

static void destroy(dnk_program *base) {
    reference_program *program = (reference_program *)base;
    if (!program) return;
    dnk_frame_free(&program->frame);
    free(program->runs);
    free(program);
}

static dnk_status compile(const dnk_graph *graph, const dnk_program_options *options, dnk_program **out,
                          dnk_error *err) {
    *out = NULL;
    if (options->variant) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the reference device has no variants");
    reference_program *program = calloc(1, sizeof *program);
    if (!program) return dnk_fail_memory(err);
    const size_t chunk = dnk_min(options->chunk ? options->chunk : DEFAULT_CHUNK, options->context);
    program->kv = options->kv;
    program->runs = calloc(chunk, sizeof *program->runs);
    const dnk_status status =
        program->runs ? dnk_feed_create(graph, chunk, options->context, &program->frame, &program->feed, err)
                      : dnk_fail_memory(err);
    if (status != DNK_OK) {
        destroy(&program->base);
        return status;
    }
    program->base = (dnk_program){.backend = &dnk_backend_reference,
                                  .vocabulary = program->feed.decoder.vocabulary,
                                  .chunk = chunk,
                                  .threads = 1,
                                  .device = "reference: plain C"};
    *out = &program->base;
    return DNK_OK;
}

static void destroy_state(dnk_state *opaque) {
    reference_state *state = (reference_state *)opaque;
    if (state) dnk_region_free(&state->memory);
    free(state);
}

static dnk_status create_state(const dnk_program *base, size_t capacity, dnk_state **out, dnk_error *err) {
    const reference_program *program = (const reference_program *)base;
    const dnk_graph *graph = program->frame.graph;
    *out = NULL;
    size_t width = 0;
    size_t bytes = 0;
    const size_t column = capacity * dnk_dtype_size(program->kv);
    for (size_t i = 0; i < graph->slot_count; i++) width += graph->slots[i].heads * graph->slots[i].head_size;
    if (!dnk_size_mul(2 * column, width, &bytes)) return dnk_fail_memory(err);
    reference_state *state = calloc(1, sizeof *state + graph->slot_count * sizeof *state->caches);
    if (!state) return dnk_fail_memory(err);
    const dnk_status status = dnk_region_create(bytes, "the KV cache", &state->memory, err);
    if (status != DNK_OK) {
        free(state);
        return status;
    }
    uint8_t *next = state->memory.data;
    for (size_t i = 0; i < graph->slot_count; i++) {
        const size_t half = column * graph->slots[i].heads * graph->slots[i].head_size;
        state->caches[i] =
            (dnk_cache){graph->slots[i].head_size, program->kv, next, next + half, graph->slots[i].window};
        next += 2 * half;
    }
    *out = (dnk_state *)state;
    return DNK_OK;
}

static dnk_status run_step(dnk_program *base, const dnk_step *step, dnk_error *err) {
    reference_program *program = (reference_program *)base;
    DNK_TRY(dnk_feed_step(&program->feed, step, &program->frame, err));
    for (size_t i = 0; i < step->segment_count; i++) {
        const dnk_segment *segment = &step->segments[i];
        program->runs[i] = (dnk_run){segment->position, segment->count, ((reference_state *)segment->state)->caches};
    }
    dnk_call *call = program->frame.calls;
    for (const dnk_node *node = program->frame.graph->first; node; node = node->next, call++) {
        if (dnk_step_cancelled(step)) return dnk_fail(err, DNK_CANCELLED, "cancelled");
        call->runs = program->runs;
        call->run_count = step->segment_count;
        DNK_TRY(dnk_frame_run(&program->frame, node, call, err));
    }
    return DNK_OK;
}

static size_t row_width(const dnk_program *program, size_t layer) {
    const dnk_slot *slot = &((const reference_program *)program)->frame.graph->slots[layer];
    return slot->heads * slot->head_size;
}

static dnk_status read_cache(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err) {
    (void)err;
    const dnk_cache *cache = &((const reference_state *)rows->state)->caches[rows->layer];
    const size_t width = row_width(program, rows->layer);
    dnk_floats_load(cache->dtype, cache->keys, rows->position * width, rows->count * width, rows->keys);
    dnk_floats_load(cache->dtype, cache->values, rows->position * width, rows->count * width, rows->values);
    return DNK_OK;
}

static dnk_status write_cache(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err) {
    (void)err;
    const dnk_cache *cache = &((const reference_state *)rows->state)->caches[rows->layer];
    const size_t width = row_width(program, rows->layer);
    dnk_floats_store(cache->dtype, cache->keys, rows->position * width, rows->count * width, rows->keys);
    dnk_floats_store(cache->dtype, cache->values, rows->position * width, rows->count * width, rows->values);
    return DNK_OK;
}

static dnk_status execute(const dnk_graph *graph, const dnk_program_options *options, dnk_execution *execution,
                          dnk_error *err) {
    (void)options;
    snprintf(execution->device, sizeof execution->device, "reference: plain C");
    dnk_frame frame;
    dnk_status status = dnk_plain_begin(graph, execution, &frame, err);
    const dnk_call *call = frame.calls;
    for (const dnk_node *node = graph->first; node && status == DNK_OK; node = node->next) {
        status = dnk_frame_run(&frame, node, call++, err);
    }
    if (status == DNK_OK) dnk_plain_end(&frame, execution);
    dnk_frame_free(&frame);
    return status;
}

const dnk_backend dnk_backend_reference = {
    .kind = "reference",
    .default_kv = DNK_F32,
    .default_chunk = DEFAULT_CHUNK,
    .describe = describe,
    .measure = measure,
    .measure_state = dnk_dense_state_bytes,
    .compile = compile,
    .destroy = destroy,
    .create_state = create_state,
    .destroy_state = destroy_state,
    .step = run_step,
    .read_cache = read_cache,
    .write_cache = write_cache,
    .execute = execute,
};
