/* The float side of attention on NEON. Sums have 32 bits, so queries, keys and values take the whole range of codes. */
#include <math.h>

#include "base/size.h"
#include "kernels/arm/vectors.h"

enum { BLOCK = DNK_SCORE_BLOCK };

void dnk_hadamard_neon(float *x, size_t count) {
    const float factor = 1 / sqrtf((float)count);
    const float32x4_t by_ones = {1, -1, 1, -1};
    const float32x4_t by_twos = {1, 1, -1, -1};
    for (size_t first = 0; first < count; first += 16) {
        float32x4_t v[4];
        UNROLL for (size_t i = 0; i < 4; i++) {
            v[i] = vmulq_n_f32(vld1q_f32(x + first + 4 * i), factor);
            v[i] = vfmaq_f32(vrev64q_f32(v[i]), v[i], by_ones);
            v[i] = vfmaq_f32(vextq_f32(v[i], v[i], 2), v[i], by_twos);
        }
        const float32x4_t pairs[] = {v[0] + v[1], v[0] - v[1], v[2] + v[3], v[2] - v[3]};
        UNROLL for (size_t i = 0; i < 2; i++) {
            vst1q_f32(x + first + 4 * i, pairs[i] + pairs[i + 2]);
            vst1q_f32(x + first + 4 * i + 8, pairs[i] - pairs[i + 2]);
        }
    }
    for (size_t gap = 16; gap < count; gap *= 2) {
        for (size_t i = 0; i < count; i = (i + gap + 4) & ~gap) {
            const float32x4_t low = vld1q_f32(x + i);
            const float32x4_t high = vld1q_f32(x + i + gap);
            vst1q_f32(x + i, low + high);
            vst1q_f32(x + i + gap, low - high);
        }
    }
}

void dnk_quantize_vector_neon(const float *x, size_t width, dnk_coded_role role, dnk_coded_vector *out) {
    (void)role;
    const float least = largest_magnitude(x, width) / 127;
    out->scale = !isfinite(least) ? NAN : least > 1e-30F ? dnk_coded_scale(least, 0) : 0;
    const float inverse = inverse_of(out->scale);
    for (size_t i = 0; i < width; i += VECTOR) vst1q_s8(out->codes + i, round_codes(x + i, inverse));
}

/* exp(x) for x up to 0. See DNK_EXP2_CUBIC. */
INLINE float32x4_t exponential(float32x4_t x) {
    static const float terms[] = DNK_EXP2_CUBIC;
    const float32x4_t rounder = vdupq_n_f32(0x1.8p23F + 64);
    const float32x4_t exponent = vmaxq_f32(vmulq_n_f32(x, (float)M_LOG2E), vdupq_n_f32(-64));
    const float32x4_t shifted = exponent + rounder;
    return polynomial(exponent - (shifted - rounder), terms, DNK_COUNT_OF(terms)) * power_of_two(shifted);
}

/* The largest weight of a row is `top` steps, which rounds down. */
static void weigh(float *scores, size_t rows, const dnk_coded_page *values, float top, dnk_softmax *softmax,
                  dnk_page_weights *out) {
    for (size_t row = 0; row < rows; row++, scores += BLOCK) {
        float32x4_t peaks[2] = {vdupq_n_f32(softmax[row].largest), vld1q_f32(scores)};
        UNROLL for (size_t i = 1; i < BLOCK / 4; i++) {
            peaks[~i & 1] = vmaxq_f32(peaks[~i & 1], vld1q_f32(scores + 4 * i));
        }
        const float largest = vmaxvq_f32(vmaxq_f32(peaks[0], peaks[1]));
        float32x4_t total = vdupq_n_f32(0);
        float32x4_t heaviest = vdupq_n_f32(0);
        for (size_t i = 0; i < BLOCK; i += 4) {
            const float32x4_t power = exponential(vld1q_f32(scores + i) - vdupq_n_f32(largest));
            const float32x4_t weight = power * vld1q_f32(values->scales + i);
            vst1q_f32(scores + i, weight);
            total += power;
            heaviest = vmaxq_f32(heaviest, weight);
        }
        out[row].step = vmaxvq_f32(heaviest) / top;
        const float inverse = inverse_of(out[row].step);
        for (size_t i = 0; i < BLOCK; i += VECTOR) {
            vst1q_s8((int8_t *)out[row].codes + i, round_codes(scores + i, inverse));
        }
        out[row].keep = vgetq_lane_f32(exponential(vdupq_n_f32(softmax[row].largest - largest)), 0);
        softmax[row] = (dnk_softmax){largest, softmax[row].total * out[row].keep + vaddvq_f32(total)};
    }
}

void dnk_weigh_7_neon(float *scores, size_t rows, const dnk_coded_page *values, dnk_softmax *softmax,
                      dnk_page_weights *out) {
    weigh(scores, rows, values, 127.05F, softmax, out);
}

void dnk_weigh_8_neon(float *scores, size_t rows, const dnk_coded_page *values, dnk_softmax *softmax,
                      dnk_page_weights *out) {
    weigh(scores, rows, values, 255, softmax, out);
}
