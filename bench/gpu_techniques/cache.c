/* The cache in place, against one that is copied at every step, as a graph with `past` inputs and `present` outputs
 * copies it. The copies stay on the device. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/opencl/cache.h"
#include "backend/opencl/kernels/attention.h"
#include "backend/opencl/pass.h"
#include "base/size.h"
#include "platform/clock.h"
#include "techniques.h"

/* Copies the first `positions` of a state into the other one, and returns the bytes. */
static size_t copy_past(const engine *e, size_t source, size_t positions) {
    const dnk_cl_state *from = (const dnk_cl_state *)e->states[source];
    const dnk_cl_state *to = (const dnk_cl_state *)e->states[1 - source];
    const dnk_cl_builder *builder = &from->schedule->builder;
    const size_t element = dnk_dtype_size(builder->kv);
    size_t total = 0;
    for (size_t i = 0; i < 2 * builder->graph->slot_count; i++) {
        const dnk_slot slot = builder->graph->slots[i / 2];
        dnk_cl_state_fn *buffer = i % 2 ? dnk_cl_values : dnk_cl_keys;
        const size_t offset = (i % 2 ? dnk_cl_values_offset : dnk_cl_keys_offset)(from->cache, i / 2).word * element;
        const size_t depth = dnk_cl_head_depth((unsigned)slot.head_size);
        const size_t bytes = dnk_round_up(positions, DNK_CL_PAGE) * slot.heads * depth * element;
        const cl_int code = builder->context->cl->EnqueueCopyBuffer(
            builder->context->queue, buffer(from->cache, i / 2).memory, buffer(to->cache, i / 2).memory, offset, offset,
            bytes, 0, NULL, NULL);
        CHECK(dnk_cl_status(code, "copy the cache", &bench_error));
        total += bytes;
    }
    return total;
}

/* Milliseconds a step. Both states hold `past` positions. */
static double decode(engine *e, size_t past, size_t steps, bool copied) {
    const uint64_t start = dnk_clock_ns();
    for (size_t step = 0; step < steps; step++) {
        if (copied) copy_past(e, step % 2, past + step);
        engine_append(e, copied ? 1 - step % 2 : 0, past + step, 1);
    }
    return milliseconds_since(start) / (double)steps;
}

void compare_caches(const setup *given) {
    engine e = engine_open(given, 0, NULL);
    const size_t bytes = e.program->vocabulary * sizeof *e.logits;
    float *expected = malloc(bytes);
    if (!expected) abort();
    printf("\n## KV cache, on %s\n\n| Past tokens | MB copied a step | In place, ms a token | Copied | Ratio |\n"
           "|---|---|---|---|---|\n",
           e.program->device);
    size_t filled = 0;
    for (size_t part = 4; part > 0; part /= 2) {
        const size_t past = dnk_divide_up(given->depth, part);
        engine_append(&e, 0, filled, past - filled);
        filled = past;
        const size_t copied = copy_past(&e, 0, past);
        double times[2][MOST_ROUNDS];
        decode(&e, past, 1, true);
        for (size_t round = 0; round < given->rounds; round++) {
            times[0][round] = decode(&e, past, given->steps, false);
            memcpy(expected, e.logits, bytes);
            times[1][round] = decode(&e, past, given->steps, true);
            if (memcmp(expected, e.logits, bytes) == 0) continue;
            CHECK(dnk_fail(&bench_error, DNK_DEVICE_ERROR, "the copied cache gives other logits"));
        }
        const double on = quantile(times[0], given->rounds, 0.5);
        const double off = quantile(times[1], given->rounds, 0.5);
        printf("| %zu | %.1f | %.2f | %.2f | %.2f |\n", past, (double)copied / 1e6, on, off, off / on);
    }
    free(expected);
    engine_close(&e);
}
