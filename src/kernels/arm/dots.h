/* Dot products of lanes of 4 depths, as weights, keys and values are stored. neon.c and dotprod.c define them. */
#ifndef DNK_KERNELS_ARM_DOTS_H
#define DNK_KERNELS_ARM_DOTS_H

#include "kernels/arm/vectors.h"

/* One step: two quads, each [4 lanes][4 depths], times half 0 or 1 of `codes`, none of which is -128. */
INLINE dots add_dots(dots sums, int8x16_t first, int8x16_t second, int8x16_t codes, size_t half);

INLINE int32x4_t finish_dots(dots sums);

INLINE dots no_dots(void) {
    return (dots){vdupq_n_s32(0), vdupq_n_s32(0)};
}

#endif
