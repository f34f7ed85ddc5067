/* A sequence's tokens, the KV cache that mirrors them and the last token's logits.
 * The operations keep the contracts of their dnk_sequence namesakes. None allocates after creation. */
#ifndef DNK_GENERATE_HISTORY_H
#define DNK_GENERATE_HISTORY_H

#include "generate/mover.h"

/* The text of a sequence that shifts is its first `keep` tokens, then `dropped` that are gone, then the rest. */
typedef struct dnk_shifting {
    size_t keep;
    size_t stride;   /* Tokens that one shift drops. 0: the sequence does not shift. */
    size_t dropped;  /* A multiple of the stride; 0 unless the sequence holds more than `keep` or is about to. */
    uint64_t digest; /* Of the dropped tokens, by which assign knows them again. */
    dnk_mover mover;
} dnk_shifting;

typedef struct dnk_history {
    dnk_program *program;
    dnk_turn *turn;
    dnk_state *state;
    dnk_region memory; /* Backs the four arrays. */
    int32_t *tokens;   /* [capacity] */
    int32_t *spare;    /* [capacity], for tokens that were lent out and would move under their reader. */
    float *logits;     /* [vocabulary], the last token's if `has_logits`. */
    float *draft;      /* [vocabulary]. Steps write here, so that one that fails leaves `logits` as they were. */
    size_t capacity;
    size_t length;
    size_t cached;     /* Leading tokens that the state holds. The next step runs the others first. */
    uint64_t revision; /* Changes whenever the tokens do. */
    dnk_shifting shifting;
    bool has_logits;
    atomic_bool cancel; /* Any thread may write it. */
} dnk_history;

/* Borrows `program` and `turn`, which is held during each step. Call dnk_history_free after a failure too. */
dnk_status dnk_history_init(dnk_history *history, dnk_program *program, dnk_turn *turn, size_t capacity,
                            dnk_error *err);
void dnk_history_free(dnk_history *history);

/* Makes a new history shift when it is full. `keep` is under the capacity. */
dnk_status dnk_history_allow_shift(dnk_history *history, size_t keep, dnk_error *err);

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
