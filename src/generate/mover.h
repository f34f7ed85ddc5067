/* Moves the rows of a KV cache to lower positions, and turns their keys to match. It works on any movable program. */
#ifndef DNK_GENERATE_MOVER_H
#define DNK_GENERATE_MOVER_H

#include "backend/backend.h"
#include "platform/memory.h"
#include "platform/turn.h"

typedef struct dnk_mover {
    dnk_program *program;
    dnk_turn *turn;
    size_t block;      /* Rows that are moved at a time. */
    dnk_region memory; /* Backs the arrays. */
    float *keys;       /* [block][heads * head_size] */
    float *values;
    float *turns;  /* [block][cos, sin][pairs]: what takes a key from its old position to its new one. */
    float *origin; /* [cos, sin][pairs]: a table's angles at the old position. */
} dnk_mover;

/* Borrows `program` and `turn`. dnk_mover_free accepts a zeroed mover. */
dnk_status dnk_mover_init(dnk_mover *mover, dnk_program *program, dnk_turn *turn, dnk_error *err);
void dnk_mover_free(dnk_mover *mover);

/* Moves positions [from, from + count) down to `to`. After a failure, only those below `to` are sound. Allocates
 * nothing. */
dnk_status dnk_mover_run(const dnk_mover *mover, dnk_state *state, size_t from, size_t to, size_t count,
                         dnk_error *err);

#endif
