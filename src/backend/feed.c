#include "backend/feed.h"

#include <stdlib.h>

dnk_status dnk_feed_create(const dnk_graph *graph, size_t chunk, size_t context, dnk_frame *frame, dnk_feed *out,
                           dnk_error *err) {
    *out = (dnk_feed){.chunk = chunk};
    DNK_TRY(dnk_decoder_find(graph, &out->decoder, err));
    const size_t symbols = dnk_symbol_count(graph->dims);
    dnk_range *bounds = calloc(symbols, sizeof *bounds);
    if (!bounds) return dnk_fail_memory(err);
    dnk_decoder_bounds(graph, &out->decoder, chunk, context, bounds);
    const dnk_status status = dnk_frame_create(graph, bounds, frame, err);
    free(bounds);
    DNK_TRY(status);

    for (size_t i = 0; i < graph->input_count; i++) {
        dnk_tensor *port = &frame->tensors[graph->inputs[i].value->id];
        port->data = dnk_arena_alloc(&frame->arena, chunk, sizeof(int32_t));
        if (!port->data) return dnk_fail_memory(err);
    }
    return DNK_OK;
}

dnk_status dnk_feed_step(const dnk_feed *feed, const dnk_step *step, dnk_frame *frame, dnk_error *err) {
    const dnk_decoder *decoder = &feed->decoder;
    int32_t *tokens = frame->tensors[decoder->tokens->id].data;
    int32_t *positions = frame->tensors[decoder->positions->id].data;
    int32_t *rows = frame->tensors[decoder->rows->id].data;
    size_t count = 0;
    size_t wanted = 0;
    for (const dnk_segment *segment = step->segments; segment < step->segments + step->segment_count; segment++) {
        if (segment->count == 0 || segment->count > feed->chunk - count) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "a step takes from 1 to %zu tokens", feed->chunk);
        }
        for (size_t i = 0; i < segment->count; i++, count++) {
            tokens[count] = segment->tokens[i];
            positions[count] = (int32_t)(segment->position + i);
            if (segment->count - i <= segment->wanted) rows[wanted++] = (int32_t)count;
        }
    }
    if (decoder->past_symbol != SIZE_MAX) {
        if (step->segment_count != 1) {
            return dnk_fail(err, DNK_UNSUPPORTED, "this model has unraised nodes that take one sequence at a time");
        }
        frame->symbols[decoder->past_symbol] = (int64_t)step->segments[0].position;
    }
    frame->tensors[decoder->logits->id].data = step->logits;
    frame->symbols[decoder->new_symbol] = (int64_t)count;
    frame->symbols[decoder->wanted_symbol] = (int64_t)wanted;
    return dnk_frame_bind(frame, err);
}
