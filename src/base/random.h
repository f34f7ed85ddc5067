/* A seeded generator (SplitMix64) that gives the same numbers on every platform. */
#ifndef DNK_BASE_RANDOM_H
#define DNK_BASE_RANDOM_H

#include <stdint.h>

typedef struct dnk_random {
    uint64_t state; /* Starts as the seed. */
} dnk_random;

static inline uint64_t dnk_random_next(dnk_random *random) {
    uint64_t bits = random->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

/* Uniform in [0, 1). */
static inline double dnk_random_unit(dnk_random *random) {
    return (double)(dnk_random_next(random) >> 11) * 0x1p-53;
}

#endif
