/* The float kernels on NEON. */
#include <float.h>
#include <math.h>

#include "base/size.h"
#include "kernels/arm/vectors.h"

/* ---- Matmul ---- */

enum { FLOAT_ROWS = 6 };

INLINE void multiply_tile(const dnk_float_product *p, bool halves, size_t row, size_t strip, size_t rows,
                          size_t strips) {
    const size_t element = halves ? sizeof(uint16_t) : sizeof(float);
    const size_t vectors = QUARTERS * strips;
    const float *a = p->a + row * p->a_stride;
    const char *b = (const char *)p->b + strip * p->b_strip_stride * element;
    float32x4_t sums[FLOAT_ROWS * QUARTERS];
    UNROLL for (size_t i = 0; i < rows * vectors; i++) sums[i] = vdupq_n_f32(0);
    ROLLED for (size_t k = 0; k < p->depth; k++, b += p->b_stride * element) {
        UNROLL for (size_t v = 0; v < vectors; v++) {
            const char *at = b + v / QUARTERS * p->b_strip_stride * element;
            const float32x4_t column =
                halves ? load_halves(at + v % QUARTERS / 2 * VECTOR, v % 2) : load_floats(at + v % QUARTERS * VECTOR);
            UNROLL for (size_t r = 0; r < rows; r++) {
                sums[r * vectors + v] = vfmaq_n_f32(sums[r * vectors + v], column, a[r * p->a_stride + k]);
            }
        }
    }
    const dnk_float_product to = *p; /* The stores cannot change a copy. */
    UNROLL for (size_t i = 0; i < rows * vectors; i++) {
        const size_t v = i % vectors;
        float *out = to.out + (strip + v / QUARTERS) * to.out_strip_stride + (row + i / vectors) * to.out_stride +
                     v % QUARTERS * 4;
        vst1q_f32(out, to.accumulate ? vaddq_f32(sums[i], vld1q_f32(out)) : sums[i]);
    }
}

/* One row takes two strips at once, to keep enough sums in flight. */
INLINE void multiply_rows(const dnk_float_product *p, bool halves, size_t row, size_t rows) {
    size_t strip = 0;
    for (; rows == 1 && strip + 2 <= p->strips; strip += 2) multiply_tile(p, halves, row, strip, 1, 2);
    for (; strip < p->strips; strip++) multiply_tile(p, halves, row, strip, rows, 1);
}

INLINE void multiply(const dnk_float_product *p, bool halves) {
    for (size_t row = 0; row < p->rows; row += FLOAT_ROWS) {
        switch (p->rows - row) {
        case 1: multiply_rows(p, halves, row, 1); break;
        case 2: multiply_rows(p, halves, row, 2); break;
        case 3: multiply_rows(p, halves, row, 3); break;
        case 4: multiply_rows(p, halves, row, 4); break;
        case 5: multiply_rows(p, halves, row, 5); break;
        default: multiply_rows(p, halves, row, FLOAT_ROWS); break;
        }
    }
}

void dnk_multiply_f16_neon(const dnk_float_product *product) {
    multiply(product, true);
}

void dnk_multiply_f32_neon(const dnk_float_product *product) {
    multiply(product, false);
}

/* ---- Rows ---- */

/* exp(x) = power * (1 + excess), for |x| up to 80. */
typedef struct exponential_parts {
    float32x4_t power;
    float32x4_t excess;
} exponential_parts;

/* x = n * ln(2) + r, with |r| <= ln(2) / 2 and the series of exp(r) up to r^6: an error of about 2e-7. */
INLINE exponential_parts split_exponential(float32x4_t x) {
    static const float terms[] = {1 / 720.0F, 1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 1 / 2.0F, 1};
    const float32x4_t rounder = vdupq_n_f32(0x1.8p23F + 127);
    const float32x4_t shifted = vfmaq_n_f32(rounder, x, (float)M_LOG2E);
    const float32x4_t n = vsubq_f32(shifted, rounder);
    const float32x4_t r = vfmaq_n_f32(vfmaq_n_f32(x, n, (float)-M_LN2), n, (float)((double)(float)M_LN2 - M_LN2));
    return (exponential_parts){power_of_two(shifted), vmulq_f32(polynomial(r, terms, DNK_COUNT_OF(terms)), r)};
}

/* Under -60 it is 0, so that no later product is subnormal. */
INLINE float32x4_t exponential(float32x4_t x) {
    const exponential_parts e = split_exponential(vminq_f32(x, vdupq_n_f32(80)));
    const uint32x4_t bits = vreinterpretq_u32_f32(vfmaq_f32(e.power, e.power, e.excess));
    return vreinterpretq_f32_u32(vbicq_u32(bits, vcltq_f32(x, vdupq_n_f32(-60))));
}

void dnk_softmax_neon(float *scores, size_t count, dnk_softmax *row, float *sums, size_t width) {
    for (size_t i = count; i < DNK_SCORE_BLOCK; i++) scores[i] = -INFINITY;
    float32x4_t peaks = vld1q_f32(scores);
    UNROLL for (size_t i = 4; i < DNK_SCORE_BLOCK; i += 4) peaks = vmaxq_f32(peaks, vld1q_f32(scores + i));
    const float peak = vmaxvq_f32(peaks);
    if (peak > row->largest) {
        const float32x4_t rescale = exponential(vdupq_n_f32(row->largest - peak));
        for (size_t i = 0; i < width; i += 4) vst1q_f32(sums + i, vmulq_f32(vld1q_f32(sums + i), rescale));
        *row = (dnk_softmax){peak, row->total * vgetq_lane_f32(rescale, 0)};
    }
    const float32x4_t largest = vdupq_n_f32(row->largest);
    float32x4_t totals = vdupq_n_f32(0);
    for (size_t i = 0; i < DNK_SCORE_BLOCK; i += 4) {
        const float32x4_t weights = exponential(vsubq_f32(vld1q_f32(scores + i), largest));
        vst1q_f32(scores + i, weights);
        totals = vaddq_f32(totals, weights);
    }
    row->total += vaddvq_f32(totals);
}

/* The last vector of a row may be partial. */
INLINE float32x4_t load_part(const float *row, size_t first, size_t count) {
    if (first + 4 <= count) return vld1q_f32(row + first);
    return (float32x4_t){row[first], first + 1 < count ? row[first + 1] : 0, first + 2 < count ? row[first + 2] : 0, 0};
}

INLINE void store_part(float *row, size_t first, size_t count, float32x4_t values) {
    if (first + 4 <= count) {
        vst1q_f32(row + first, values);
        return;
    }
    row[first] = vgetq_lane_f32(values, 0);
    if (first + 1 < count) row[first + 1] = vgetq_lane_f32(values, 1);
    if (first + 2 < count) row[first + 2] = vgetq_lane_f32(values, 2);
}

void dnk_normalize_neon(const float *x, const float *gain, size_t count, float epsilon, float *out) {
    float32x4_t squares[4] = {0};
    for (size_t first = 0; first < count; first += 16) {
        UNROLL for (size_t i = 0; i < 4; i++) {
            const float32x4_t values = first + 4 * i < count ? load_part(x, first + 4 * i, count) : vdupq_n_f32(0);
            squares[i] = vfmaq_f32(squares[i], values, values);
        }
    }
    const float total = vaddvq_f32(vaddq_f32(vaddq_f32(squares[0], squares[1]), vaddq_f32(squares[2], squares[3])));
    const float factor = 1 / sqrtf(total / (float)count + epsilon);
    for (size_t i = 0; i < count; i += 4) {
        store_part(out, i, count, vmulq_f32(vmulq_n_f32(load_part(x, i, count), factor), load_part(gain, i, count)));
    }
}

void dnk_swish_neon(const float *x, const float *up, size_t count, float linear, float cubic, float *out) {
    for (size_t i = 0; i < count; i += 4) {
        const float32x4_t values = load_part(x, i, count);
        const float32x4_t slope = vfmaq_f32(vdupq_n_f32(-linear), vmulq_n_f32(values, -cubic), values);
        const float32x4_t result = vdivq_f32(values, vaddq_f32(exponential(vmulq_f32(values, slope)), vdupq_n_f32(1)));
        store_part(out, i, count, up ? vmulq_f32(result, load_part(up, i, count)) : result);
    }
}

/* tanh(u) = m / (m + 2), where m = exp(2u) - 1 = power * excess + (power - 1) keeps its digits near 0. */
void dnk_soft_cap_neon(const float *x, size_t count, float cap, float *out) {
    const float factor = fminf(2 / cap, FLT_MAX);
    for (size_t i = 0; i < count; i += 4) {
        const float32x4_t twice = vmulq_n_f32(load_part(x, i, count), factor);
        const exponential_parts e = split_exponential(vmaxq_f32(vminq_f32(twice, vdupq_n_f32(20)), vdupq_n_f32(-20)));
        const float32x4_t m = vfmaq_f32(vsubq_f32(e.power, vdupq_n_f32(1)), e.power, e.excess);
        store_part(out, i, count, vmulq_n_f32(vdivq_f32(m, vaddq_f32(m, vdupq_n_f32(2))), cap));
    }
}

void dnk_narrow_neon(const float *x, size_t count, uint16_t *halves) {
    size_t i = 0;
    for (; i + 4 <= count; i += 4) vst1_u16(halves + i, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(x + i))));
    if (i < count) dnk_floats_store(DNK_F16, halves, i, count - i, x + i);
}
