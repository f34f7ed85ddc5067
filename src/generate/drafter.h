/* Guesses with a smaller model, which draws the very random numbers that the larger one will. */
#ifndef DNK_GENERATE_DRAFTER_H
#define DNK_GENERATE_DRAFTER_H

#include "generate/history.h"
#include "generate/odds.h"
#include "generate/sampler.h"

enum { DNK_DRAFT_CLASSES = 6 };

typedef struct dnk_drafter {
    dnk_history *history; /* The draft model's. */
    dnk_sampler *sampler;
    float cost;                       /* Of one of its steps, in those of the larger model. */
    dnk_odds odds[DNK_DRAFT_CLASSES]; /* By how far a guess leads the other tokens. */
    dnk_odds typical;                 /* Of a guess that is not made yet. */

    /* The last run of guesses, checked or not. Those from `judged` on are still open. */
    int32_t tokens[DNK_MAX_GUESSES];
    uint8_t classes[DNK_MAX_GUESSES];
    size_t count;
    size_t judged;

    /* While guessing does not pay, it makes one guess after each pause, to learn if that has changed. */
    size_t pause;
    size_t rested;
} dnk_drafter;

/* Borrows `history`. Call dnk_drafter_free after a failure too; it accepts a zeroed drafter. */
dnk_status dnk_drafter_init(dnk_drafter *drafter, dnk_history *history, float cost, const dnk_reply_options *options,
                            dnk_error *err);
void dnk_drafter_free(dnk_drafter *drafter);

/* The text is the first `length` of the target's array of tokens, and `sampler` picks what follows. Writes the guesses
 * that are worth checking, `most` at most, after it. Cancelling the target cancels this too. Allocates nothing. */
dnk_status dnk_drafter_guess(dnk_drafter *drafter, dnk_history *target, const dnk_sampler *sampler, size_t length,
                             size_t most, size_t *out_count, dnk_error *err);

/* Tells it the next token of the text. */
void dnk_drafter_observe(dnk_drafter *drafter, int32_t token);

#endif
