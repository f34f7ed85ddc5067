/* A sequence's tokens, the KV cache that mirrors them and the last token's logits.
 * The operations keep the contracts of their dnk_sequence namesakes. None allocates after creation. */
#ifndef DNK_GENERATE_HISTORY_H
#define DNK_GENERATE_HISTORY_H

#include "backend/backend.h"
#include "platform/memory.h"
#include "platform/turn.h"

typedef struct dnk_history {
    dnk_program *program;
    dnk_turn *turn;
    dnk_state *state;
    dnk_region memory; /* Backs the three arrays. */
    int32_t *tokens;   /* [capacity] */
    float *logits;     /* [vocabulary], the last token's if `has_logits`. */
    float *draft;      /* [vocabulary]. Steps write here, so that one that fails leaves `logits` as they were. */
    size_t capacity;
    size_t length;
    size_t cached;     /* Leading tokens that the state holds: `length`, or one fewer after a repeated step failed. */
    uint64_t revision; /* Changes whenever the tokens do. */
    bool has_logits;
    atomic_bool cancel; /* Any thread may write it. */
} dnk_history;

/* Borrows `program` and `turn`, which is held during each step. Call dnk_history_free after a failure too. */
dnk_status dnk_history_init(dnk_history *history, dnk_program *program, dnk_turn *turn, size_t capacity,
                            dnk_error *err);
void dnk_history_free(dnk_history *history);

/* Writes the logits of the last `rows` tokens to `logits`. `rows` is at most `count`, and may be 0. */
dnk_status dnk_history_append(dnk_history *history, const int32_t *tokens, size_t count, size_t rows, float *logits,
                              dnk_error *err);
dnk_status dnk_history_assign(dnk_history *history, const int32_t *tokens, size_t count, size_t *out_reused,
                              dnk_error *err);
dnk_status dnk_history_rewind(dnk_history *history, size_t length, dnk_error *err);
dnk_status dnk_history_logits(dnk_history *history, const float **out, dnk_error *err);

/* Consumes a request to cancel, if there is one, and returns DNK_CANCELLED for it. */
dnk_status dnk_history_poll_cancel(dnk_history *history, dnk_error *err);

#endif
