/* What a state still holds of its local layers. One number says it for them all: the *floor*, the lowest position
 * above 0 at which a step may start. It is 0 while no row is lost. */
#ifndef DNK_GENERATE_RINGS_H
#define DNK_GENERATE_RINGS_H

#include "backend/backend.h"
#include "base/window.h"

/* The floor once positions have been written up to `end`. */
size_t dnk_ring_floor(const dnk_program *program, size_t end);

/* Whether a layer lacks its first rows, in a state with this floor. */
static inline bool dnk_ring_has_lost(const dnk_layer *layer, size_t floor) {
    return dnk_window_start(layer->window, floor) > 0;
}

/* Rows [from, from + count) go down to `to`, in a state that ends with them. */
typedef struct dnk_move {
    size_t from;
    size_t to;
    size_t count;
    size_t floor;       /* Before. */
    size_t floor_after; /* Set by dnk_move_plan. */
} dnk_move;

/* False if the program cannot move rows, or a step after the move would need one that a ring has lost. */
bool dnk_move_plan(const dnk_program *program, dnk_move *move);

static inline size_t dnk_layer_width(const dnk_layer *layer) {
    return layer->heads * layer->head_size;
}

#endif
