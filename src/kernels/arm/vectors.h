/* Small steps on NEON's vectors, which all the Arm kernels share. */
#ifndef DNK_KERNELS_ARM_VECTORS_H
#define DNK_KERNELS_ARM_VECTORS_H

#include <arm_neon.h>

#include "kernels/arm/arm.h"

#define INLINE static inline __attribute__((always_inline))

/* Given a count, Clang unrolls a loop before it is inlined, and then keeps the sums in memory. */
#if defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#define ROLLED _Pragma("GCC unroll 1")

/* A panel's channels fill QUARTERS vectors of sums. A step is 8 depths. */
enum { VECTOR = 16, LINE = 64, QUARTERS = DNK_PANEL / 4, STEP = 8 };

INLINE int8x16_t load_codes(const void *at) {
    return vld1q_s8(at);
}

INLINE float32x4_t load_floats(const void *at) {
    return vreinterpretq_f32_u8(vld1q_u8(at));
}

/* Part 0 or 1 of 8 halves. */
INLINE float32x4_t load_halves(const void *at, size_t part) {
    const float16x8_t halves = vreinterpretq_f16_u8(vld1q_u8(at));
    return part ? vcvt_high_f32_f16(halves) : vcvt_f32_f16(vget_low_f16(halves));
}

/* Of a multiple of 16 values. A NaN wins. */
INLINE float largest_magnitude(const float *x, size_t count) {
    float32x4_t largest[4] = {0};
    for (size_t first = 0; first < count; first += 16) {
        UNROLL for (size_t i = 0; i < 4; i++) {
            largest[i] = vmaxq_f32(largest[i], vabsq_f32(vld1q_f32(x + first + 4 * i)));
        }
    }
    return vmaxvq_f32(vmaxq_f32(vmaxq_f32(largest[0], largest[1]), vmaxq_f32(largest[2], largest[3])));
}

/* The low bytes of the integers nearest to 16 values times `factor`. Adding 1.5 * 2^23 leaves them in the low bits. */
INLINE int8x16_t round_codes(const float *x, float factor) {
    int16x8_t words[4];
    UNROLL for (size_t i = 0; i < 4; i++) {
        words[i] = vreinterpretq_s16_f32(vfmaq_n_f32(vdupq_n_f32(0x1.8p23F), vld1q_f32(x + 4 * i), factor));
    }
    return vuzp1q_s8(vreinterpretq_s8_s16(vuzp1q_s16(words[0], words[1])),
                     vreinterpretq_s8_s16(vuzp1q_s16(words[2], words[3])));
}

INLINE float inverse_of(float scale) {
    return scale > 1e-36F ? 1 / scale : 0;
}

/* 2^n, where the low bits of `shifted` are n and the exponent's bias. */
INLINE float32x4_t power_of_two(float32x4_t shifted) {
    return vreinterpretq_f32_s32(vshlq_n_s32(vreinterpretq_s32_f32(shifted), 23));
}

/* The highest term is first. */
INLINE float32x4_t polynomial(float32x4_t x, const float *terms, size_t count) {
    float32x4_t sum = vdupq_n_f32(terms[0]);
    UNROLL for (size_t i = 1; i < count; i++) sum = vfmaq_f32(vdupq_n_f32(terms[i]), sum, x);
    return sum;
}

/* Four sums of products in the making. Without dot-product instructions each is spread over two lanes, so that they
 * take both vectors; otherwise the second is unused. */
typedef struct dots {
    int32x4_t first;
    int32x4_t second;
} dots;

#endif
