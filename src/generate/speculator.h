/* Appends a reply's tokens, and runs guesses at the next ones in the same step. When the sampler then picks a token
 * that was guessed, its row of the cache and its logits are there already. Guesses never reach the sampler, so they
 * cannot change what it picks. */
#ifndef DNK_GENERATE_SPECULATOR_H
#define DNK_GENERATE_SPECULATOR_H

#include "generate/drafter.h"
#include "generate/lookup.h"

typedef struct dnk_speculator {
    dnk_history *history;
    size_t most;       /* Guesses in a step. 0: it only appends. */
    dnk_region memory; /* Holds the last step's logits, [1 + most][vocabulary]. */
    size_t checked;    /* The guesses of that step. */
    bool adopted;      /* The last step was a batch's instead. Its logits are in the history's `draft`. */
    dnk_lookup_guesser lookup;
    dnk_drafter drafter; /* It guesses instead, if it has a history. */
    uint64_t guessed;    /* Over all steps. */
    uint64_t accepted;
} dnk_speculator;

/* A draft model's history, or NULL, and the cost of its step in steps of the model that it guesses for. */
typedef struct dnk_draft {
    dnk_history *history;
    float cost;
} dnk_draft;

/* Borrows both histories. Call dnk_speculator_free after a failure too; it accepts a zeroed speculator. */
dnk_status dnk_speculator_init(dnk_speculator *speculator, dnk_history *history, dnk_draft draft,
                               const dnk_reply_options *options, dnk_error *err);
void dnk_speculator_free(dnk_speculator *speculator);

/* Call it once with each token that is sampled, before that is appended. */
void dnk_speculator_observe(dnk_speculator *speculator, int32_t token);

/* Whether appending `token` needs no step. */
bool dnk_speculator_has_run(const dnk_speculator *speculator, int32_t token);

/* A batch has run the token that lies after the history's last, and these are its logits. */
void dnk_speculator_adopt(dnk_speculator *speculator, const float *logits);

/* As dnk_history_append. No more than `later` tokens will be appended after this one, and `sampler` picks them. */
dnk_status dnk_speculator_append(dnk_speculator *speculator, int32_t token, size_t later, const dnk_sampler *sampler,
                                 dnk_error *err);

#endif
