/* Turns a step's segments into the ports and symbols of a decoder's frame. */
#ifndef DNK_BACKEND_FEED_H
#define DNK_BACKEND_FEED_H

#include "backend/backend.h"
#include "backend/frame.h"
#include "graph/decoder.h"

typedef struct dnk_feed {
    dnk_decoder decoder;
    size_t chunk;
} dnk_feed;

/* Creates `frame` for steps of up to `chunk` tokens, in sequences of up to `context`. The feed lives in it. Free the
 * frame after a failure too. */
dnk_status dnk_feed_create(const dnk_graph *graph, size_t chunk, size_t context, dnk_frame *frame, dnk_feed *out,
                           dnk_error *err);

/* Fills the inputs, points the output at the step's logits, and binds the frame. */
dnk_status dnk_feed_step(const dnk_feed *feed, const dnk_step *step, dnk_frame *frame, dnk_error *err);

static inline bool dnk_step_cancelled(const dnk_step *step) {
    return step->cancel && atomic_load_explicit(step->cancel, memory_order_relaxed);
}

#endif
