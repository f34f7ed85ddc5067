/* How likely guesses are to hold, and how many of them are worth a step's while. No clock is read, so the same text
 * always takes the same steps. */
#ifndef DNK_GENERATE_ODDS_H
#define DNK_GENERATE_ODDS_H

#include "backend/backend.h"

enum { DNK_MAX_GUESSES = 31 };

/* Starts from a prior, and then follows the recent outcomes. */
typedef struct dnk_odds {
    float chance;
    float weight; /* The outcomes that `chance` counts as. */
} dnk_odds;

dnk_odds dnk_odds_start(float prior);
void dnk_odds_record(dnk_odds *odds, bool held);

/* A run of guesses, each of which counts only if those before it hold. Costs are in steps of one token. */
typedef struct dnk_wager {
    const dnk_step_price *price;
    float chances[DNK_MAX_GUESSES];
    size_t count;
    size_t made;      /* Guesses that are paid for already. */
    float guess_cost; /* Of making each of the others. */
} dnk_wager;

/* How many guesses give the most tokens for their cost. 0 unless that clearly beats plain steps. */
size_t dnk_wager_best(const dnk_wager *wager);

#endif
