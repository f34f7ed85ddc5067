/* IEEE half and bfloat16, converted in plain C. Narrowing rounds to nearest, ties to even. */
#ifndef DNK_TENSOR_HALF_H
#define DNK_TENSOR_HALF_H

#include <stdint.h>
#include <string.h>

static inline float dnk_f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t dnk_f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float dnk_f32_from_f16(uint16_t half) {
    const uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    const uint32_t rest = (uint32_t)(half & 0x7FFFU) << 13;
    if (rest >= 0x0F800000U) return dnk_f32_from_bits(sign | 0x7F800000U | rest);
    /* A subnormal is read as 2^-14 * (1 + fraction), less 2^-14: no float subnormal arises, as those are slow. */
    const float magnitude =
        rest < 0x00800000U ? dnk_f32_from_bits(rest + 0x38800000U) - 0x1p-14F : dnk_f32_from_bits(rest + 0x38000000U);
    return dnk_f32_from_bits(sign | dnk_f32_bits(magnitude));
}

static inline uint16_t dnk_f16_from_f32(float value) {
    const uint32_t sign = dnk_f32_bits(value) >> 16 & 0x8000U;
    const uint32_t rest = dnk_f32_bits(value) & 0x7FFFFFFFU;
    if (rest > 0x7F800000U) return (uint16_t)(sign | 0x7E00U);
    if (rest >= 0x47800000U) return (uint16_t)(sign | 0x7C00U);
    /* Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding. */
    if (rest < 0x38800000U) return (uint16_t)(sign | (dnk_f32_bits(dnk_f32_from_bits(rest) + 0.5F) & 0x7FFU));
    return (uint16_t)(sign | (rest - 0x38000000U + 0xFFFU + (rest >> 13 & 1U)) >> 13);
}

static inline float dnk_f32_from_bf16(uint16_t half) {
    return dnk_f32_from_bits((uint32_t)half << 16);
}

static inline uint16_t dnk_bf16_from_f32(float value) {
    const uint32_t bits = dnk_f32_bits(value);
    if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return (uint16_t)(bits >> 16 | 0x40U);
    return (uint16_t)((bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
}

#endif
