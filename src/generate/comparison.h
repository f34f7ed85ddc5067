/* Runs one text on two programs of the same model, and measures how far their logits and caches part. */
#ifndef DNK_GENERATE_COMPARISON_H
#define DNK_GENERATE_COMPARISON_H

#include "generate/history.h"

/* The judge writes the text, a token at a time: rounding hurts far more on random ids than on what a model expects.
 * The device takes it as two whole windows and a short one, then single tokens, then more of those after a rewind. */
typedef struct dnk_comparison {
    dnk_history *device; /* Both are empty, and have the same capacity. */
    dnk_history *judge;
    size_t window; /* At most the device's chunk. */
    float tolerance;
} dnk_comparison;

/* The capacity that the whole script needs. With less, it is cut short. */
size_t dnk_comparison_capacity(size_t window);

/* Fills all of `result` but `struct_size` and `device`. */
dnk_status dnk_comparison_run(const dnk_comparison *comparison, dnk_verification *result, dnk_error *err);

#endif
