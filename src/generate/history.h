/* A sequence's tokens, the KV cache that mirrors them and the last token's logits.
 * The operations keep the contracts of their dnk_sequence namesakes. None allocates after creation. */
#ifndef DNK_GENERATE_HISTORY_H
#define DNK_GENERATE_HISTORY_H

#include "generate/mover.h"

/* The text of a sequence that shifts is its first `keep` tokens, then `dropped` that are gone, then the rest. */
typedef struct dnk_shifting {
    size_t keep;
    size_t stride;   /* Tokens that one shift drops. 0: the sequence does not shift. */
    size_t dropped;  /* 0 unless the sequence holds more than `keep` or is about to. */
    uint64_t digest; /* Of the dropped tokens, by which assign knows them again. */
    dnk_mover mover;
} dnk_shifting;

static inline void dnk_shifting_forget(dnk_shifting *shifting) {
    shifting->dropped = 0;
    shifting->digest = 0;
}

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
    size_t floor;      /* See rings.h. If `cached` is below it, the next step starts again from 0. */
    size_t ahead;      /* Guesses after the last token, in `tokens`, whose rows the state holds too. */
    uint64_t revision; /* Changes whenever the tokens do. */
    dnk_shifting shifting;
    bool has_logits;
    bool touched;               /* Something has been written to the state. */
    atomic_bool cancel;         /* Any thread may write it. */
    struct dnk_history *leader; /* While this is set, its `cancel` is heeded instead. */
} dnk_history;

/* Borrows `program` and `turn`, which is held during each step. Call dnk_history_free after a failure too. */
dnk_status dnk_history_init(dnk_history *history, dnk_program *program, dnk_turn *turn, size_t capacity,
                            dnk_error *err);
void dnk_history_free(dnk_history *history);

/* Leading tokens that need not run again. */
static inline size_t dnk_history_usable(const dnk_history *history) {
    return history->cached < history->floor ? 0 : history->cached;
}

dnk_status dnk_history_rewind(dnk_history *history, size_t length, dnk_error *err);
dnk_status dnk_history_logits(dnk_history *history, const float **out, dnk_error *err);

/* Consumes a request to cancel, if there is one, and returns DNK_CANCELLED for it. */
dnk_status dnk_history_poll_cancel(dnk_history *history, dnk_error *err);

/* ---- Within the capacity. For texts of any length, see shifting.h. ---- */

/* Whether `tokens` can follow `held` others. */
dnk_status dnk_history_check(const dnk_history *history, size_t held, const int32_t *tokens, size_t count,
                             dnk_error *err);

/* For a step that several histories share: tell each of its segment, then run the step through any of them. */
void dnk_history_will_write(dnk_history *history, const dnk_segment *segment);
dnk_status dnk_history_step(const dnk_history *history, const dnk_step *step, dnk_error *err);

/* Runs the history's own tokens [start, end) a chunk at a time, and on success makes `end` the length. */
dnk_status dnk_history_evaluate(dnk_history *history, size_t start, size_t end, size_t rows, float *logits,
                                dnk_error *err);

/* Appends at least one checked token. */
dnk_status dnk_history_extend(dnk_history *history, const int32_t *tokens, size_t count, size_t rows, float *logits,
                              dnk_error *err);
void dnk_history_truncate(dnk_history *history, size_t length);

/* The array of tokens has one more after the last, and then `guesses`, fewer than a chunk. Appends the one, and runs
 * the guesses along with it. `logits` gets a row for each. */
dnk_status dnk_history_look_ahead(dnk_history *history, size_t guesses, float *logits, dnk_error *err);

/* Appends the first of the guesses that are `ahead`, given its row of those logits. */
void dnk_history_accept(dnk_history *history, const float *logits);

#endif
