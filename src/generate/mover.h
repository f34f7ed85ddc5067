/* Moves the rows of a KV cache to lower positions, and turns their keys to match. It works on any movable program. */
#ifndef DNK_GENERATE_MOVER_H
#define DNK_GENERATE_MOVER_H

#include "generate/rings.h"
#include "platform/memory.h"
#include "platform/turn.h"

typedef struct dnk_mover {
    dnk_program *program;
    dnk_turn *turn;
    size_t block;      /* Rows that are moved at a time, except from a ring. */
    dnk_region memory; /* Backs the arrays. */
    float *keys;       /* [block, or the rows of a ring][heads * head_size] */
    float *values;
    float *turns;  /* [as many][cos, sin][pairs]: what takes a key from its old position to its new one. */
    float *origin; /* [cos, sin][pairs]: a table's angles at the old position. */
} dnk_mover;

/* Borrows `program` and `turn`. dnk_mover_free accepts a zeroed mover. */
dnk_status dnk_mover_init(dnk_mover *mover, dnk_program *program, dnk_turn *turn, size_t capacity, dnk_error *err);
void dnk_mover_free(dnk_mover *mover);

/* Makes a move that dnk_move_plan has allowed. After a failure, only positions below `to` are sound, and none if a ring
 * had lost rows. Allocates nothing. */
dnk_status dnk_mover_run(const dnk_mover *mover, dnk_state *state, const dnk_move *move, dnk_error *err);

#endif
