#include "backend/footprint.h"

#include <stdlib.h>

#include "graph/decoder.h"
#include "graph/plan.h"

dnk_status dnk_arena_bytes(const dnk_graph *graph, const dnk_program_options *options, uint64_t *out, dnk_error *err) {
    dnk_decoder decoder;
    DNK_TRY(dnk_decoder_find(graph, &decoder, err));
    dnk_range *bounds = calloc(dnk_symbol_count(graph->dims), sizeof *bounds);
    if (!bounds) return dnk_fail_memory(err);
    dnk_decoder_bounds(graph, &decoder, options->chunk, options->context, bounds);
    dnk_plan plan;
    const dnk_status status = dnk_plan_create(graph, bounds, &plan, err);
    free(bounds);
    DNK_TRY(status);
    *out = plan.bytes;
    dnk_plan_free(&plan);
    return DNK_OK;
}

uint64_t dnk_dense_state_bytes(const dnk_graph *graph, const dnk_program_options *options, size_t tokens) {
    uint64_t width = 0;
    for (size_t i = 0; i < graph->slot_count; i++) width += (uint64_t)graph->slots[i].heads * graph->slots[i].head_size;
    uint64_t bytes = 0;
    return __builtin_mul_overflow(2 * width * dnk_dtype_size(options->kv), tokens, &bytes) ? UINT64_MAX : bytes;
}
