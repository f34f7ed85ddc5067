#ifndef DNK_TENSOR_QUANTIZERS_H
#define DNK_TENSOR_QUANTIZERS_H

#include "tensor/format.h"

/* The zero_step of the 4-bit formats. In eighths, 8 * code - zero fits a byte for any zero point among the codes. */
#define DNK_EIGHTHS 0.125F

/* A loop across a panel's channels. Left to itself, GCC unrolls one whole and then fails to vectorise it. */
#define DNK_EACH_LANE(lane) _Pragma("GCC unroll 4") for (size_t lane = 0; (lane) < DNK_PANEL; (lane)++)

dnk_quantizer dnk_quantize_e0m4, dnk_quantize_q4, dnk_quantize_q8;

/* Its zero points have a step of 1. */
dnk_quantizer dnk_quantize_q4_whole;

/* For codes of `bits` bits with no zero point or offset. Scales are F16, of either sign. */
void dnk_quantize_symmetric(const float *weights, const float *importance, size_t group, size_t bits, dnk_block *out);

/* Rounds the scales of one section's blocks to the two levels of a format with sections. The codes stay. */
void dnk_section_share_scales(dnk_block *blocks, size_t count);

/* The least and greatest weight of each channel, widened to include 0. */
void dnk_block_range(const float *weights, size_t group, float *low, float *high);

/* Sets each code to the nearest that the block's scales and zero points allow. */
void dnk_block_encode(const float *weights, size_t group, size_t bits, float zero_step, dnk_block *block);

/* The smallest F16 that is at least `scale`, so that no code overflows through the rounding. */
float dnk_scale_round_up(float scale);

/* To the nearest integer, for magnitudes under 2^22. Unlike rintf, this vectorises on every CPU. */
static inline float dnk_round(float value) {
    return value + 0x1.8p23F - 0x1.8p23F;
}

static inline float dnk_clamp(float value, float low, float high) {
    const float raised = value > low ? value : low;
    return raised < high ? raised : high;
}

#endif
