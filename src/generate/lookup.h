/* Guesses that a text goes on as it did when it last ended this way. */
#ifndef DNK_GENERATE_LOOKUP_H
#define DNK_GENERATE_LOOKUP_H

#include "generate/odds.h"

enum { DNK_LOOKUP_CLASSES = 7 };

typedef struct dnk_lookup_guesser {
    dnk_odds odds[DNK_LOOKUP_CLASSES]; /* By the length of the match. */
    size_t cursor;                     /* Where in the text a long match last pointed, or 0. */
} dnk_lookup_guesser;

void dnk_lookup_init(dnk_lookup_guesser *lookup);

/* Writes the guesses that are worth checking, `most` at most, after the `length` tokens of `text`, and counts them. */
size_t dnk_lookup_guess(const dnk_lookup_guesser *lookup, const dnk_step_price *price, int32_t *text, size_t length,
                        size_t most);

/* Tells it which token followed `text`. So it learns from the guesses that it did not make too, at no cost. */
void dnk_lookup_observe(dnk_lookup_guesser *lookup, const int32_t *text, size_t length, int32_t token);

#endif
