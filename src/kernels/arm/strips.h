/* The two products of attention on Arm. The file that includes this defines the functions that it only declares. */
#ifndef DNK_KERNELS_ARM_STRIPS_H
#define DNK_KERNELS_ARM_STRIPS_H

#include "kernels/arm/dots.h"

/* As add_dots, for values and the codes of the set's `weigh`. The sums are too high by what mix_excess gives. */
INLINE dots add_mixed(dots sums, int8x16_t first, int8x16_t second, int8x16_t codes, size_t half);
INLINE int32_t mix_excess(const dnk_page_weights *weights);

enum { STRIP_ROWS = 3 };

/* A strip of 16 lanes times some rows of codes, `stride` apart. */
INLINE void dot_strip(dots sums[][QUARTERS], const uint8_t *strip, size_t depth, const uint8_t *codes, size_t stride,
                      size_t rows, bool mixes) {
    UNROLL for (size_t i = 0; i < rows * QUARTERS; i++) sums[i / QUARTERS][i % QUARTERS] = no_dots();
    ROLLED for (size_t k = 0; k < depth; k += VECTOR, strip += VECTOR * DNK_PANEL) {
        int8x16_t factors[STRIP_ROWS];
        UNROLL for (size_t row = 0; row < rows; row++) factors[row] = load_codes(codes + row * stride + k);
        UNROLL for (size_t i = 0; i < 2 * QUARTERS; i++) {
            const size_t half = i / QUARTERS;
            const size_t q = i % QUARTERS;
            const int8x16_t first = load_codes(strip + half * STEP * DNK_PANEL + q * VECTOR);
            const int8x16_t second = load_codes(strip + half * STEP * DNK_PANEL + (QUARTERS + q) * VECTOR);
            UNROLL for (size_t row = 0; row < rows; row++) {
                sums[row][q] = mixes ? add_mixed(sums[row][q], first, second, factors[row], half)
                                     : add_dots(sums[row][q], first, second, factors[row], half);
            }
        }
    }
}

INLINE void score_rows(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                       float *scores) {
    ROLLED for (size_t position = 0; position < DNK_SCORE_BLOCK; position += DNK_PANEL) {
        dots sums[STRIP_ROWS][QUARTERS];
        dot_strip(sums, keys->codes + position * width, width, (const uint8_t *)queries->codes,
                  dnk_coded_vector_bytes(width), rows, false);
        UNROLL for (size_t row = 0; row < rows; row++) {
            const float scale = dnk_coded_vector_at(queries, width, row)->scale;
            UNROLL for (size_t q = 0; q < QUARTERS; q++) {
                const float32x4_t scales = vmulq_n_f32(vld1q_f32(keys->scales + position + 4 * q), scale);
                vst1q_f32(scores + row * DNK_SCORE_BLOCK + position + 4 * q,
                          vmulq_f32(vcvtq_f32_s32(finish_dots(sums[row][q])), scales));
            }
        }
    }
}

INLINE void mix_rows(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values,
                     float *out) {
    int32_t excesses[STRIP_ROWS];
    UNROLL for (size_t row = 0; row < rows; row++) excesses[row] = mix_excess(&weights[row]);
    ROLLED for (size_t channel = 0; channel < width; channel += DNK_PANEL) {
        dots sums[STRIP_ROWS][QUARTERS];
        dot_strip(sums, values->codes + channel * DNK_SCORE_BLOCK, DNK_SCORE_BLOCK, (const uint8_t *)weights,
                  sizeof *weights, rows, true);
        UNROLL for (size_t row = 0; row < rows; row++) {
            const float keep = weights[row].keep;
            const float step = weights[row].step;
            UNROLL for (size_t q = 0; q < QUARTERS; q++) {
                float *at = out + row * width + channel + 4 * q;
                const int32x4_t sum = vsubq_s32(finish_dots(sums[row][q]), vdupq_n_s32(excesses[row]));
                vst1q_f32(at, vfmaq_n_f32(vmulq_n_f32(vld1q_f32(at), keep), vcvtq_f32_s32(sum), step));
            }
        }
    }
}

_Static_assert(offsetof(dnk_page_weights, codes) == 0, "a row of weights starts with its codes");

/* Rows go `at_once` at a time, which is 2 or 3, and then singly. */
INLINE void score_page(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                       float *scores, size_t at_once) {
    size_t row = 0;
    for (; row + at_once <= rows; row += at_once) {
        score_rows(dnk_coded_vector_at(queries, width, row), at_once, width, keys, scores + row * DNK_SCORE_BLOCK);
    }
    for (; row < rows; row++) {
        score_rows(dnk_coded_vector_at(queries, width, row), 1, width, keys, scores + row * DNK_SCORE_BLOCK);
    }
}

INLINE void mix_page(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values,
                     float *sums, size_t at_once) {
    size_t row = 0;
    for (; row + at_once <= rows; row += at_once) mix_rows(weights + row, at_once, width, values, sums + row * width);
    for (; row < rows; row++) mix_rows(weights + row, 1, width, values, sums + row * width);
}

#endif
