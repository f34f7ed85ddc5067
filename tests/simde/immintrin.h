/* Stands in for the compiler's header when the AVX-512 and AVX-VNNI files are compiled for AVX2. SIMDe supplies the
 * intrinsics; those that version 0.7.4 lacks are written here from Intel's definitions. */
#ifndef DNK_TESTS_SIMDE_IMMINTRIN_H
#define DNK_TESTS_SIMDE_IMMINTRIN_H

#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE /* Inlined into unrolled kernels, it takes minutes to compile. */
#include <simde/x86/avx512.h>

#include "platform/cpu.h"

/* This build of the sets needs no more than AVX2. */
#define DNK_CPU_AVX_VNNI 0
#define DNK_CPU_AVX512_VNNI DNK_CPU_AVX2

typedef union emulated_lanes {
    simde__m512 floats;
    simde__m512i integers;
    __m256 float_halves[2];
    __m256i integer_halves[2];
    float f32[16];
    int32_t i32[16];
} emulated_lanes;

#define EMULATED static __attribute__((noinline, unused))

EMULATED simde__m512 emulated_cvtph_ps(__m256i a) {
    const emulated_lanes out = {
        .float_halves = {_mm256_cvtph_ps(_mm256_castsi256_si128(a)), _mm256_cvtph_ps(_mm256_extracti128_si256(a, 1))}};
    return out.floats;
}

EMULATED __m256i emulated_cvtps_ph(simde__m512 a, int rounding) {
    const emulated_lanes in = {.floats = a};
    if (rounding != _MM_FROUND_TO_NEAREST_INT) __builtin_trap();
    return _mm256_setr_m128i(_mm256_cvtps_ph(in.float_halves[0], _MM_FROUND_TO_NEAREST_INT),
                             _mm256_cvtps_ph(in.float_halves[1], _MM_FROUND_TO_NEAREST_INT));
}

EMULATED simde__m512 emulated_cvtepi32_ps(simde__m512i a) {
    emulated_lanes lanes = {.integers = a};
    for (int half = 0; half < 2; half++) lanes.float_halves[half] = _mm256_cvtepi32_ps(lanes.integer_halves[half]);
    return lanes.floats;
}

EMULATED simde__m512i emulated_cvtps_epi32(simde__m512 a) {
    emulated_lanes lanes = {.floats = a};
    for (int half = 0; half < 2; half++) lanes.integer_halves[half] = _mm256_cvtps_epi32(lanes.float_halves[half]);
    return lanes.integers;
}

EMULATED simde__m512i emulated_cvtepi8_epi32(__m128i a) {
    const emulated_lanes out = {
        .integer_halves = {_mm256_cvtepi8_epi32(a), _mm256_cvtepi8_epi32(_mm_unpackhi_epi64(a, a))}};
    return out.integers;
}

/* Like the instructions, these three touch no memory outside the mask. */
EMULATED simde__m512 emulated_maskz_loadu_ps(__mmask16 mask, const float *from) {
    emulated_lanes out;
    for (int lane = 0; lane < 16; lane++) out.f32[lane] = mask >> lane & 1 ? from[lane] : 0;
    return out.floats;
}

EMULATED void emulated_mask_storeu_ps(float *to, __mmask16 mask, simde__m512 a) {
    const emulated_lanes in = {.floats = a};
    for (int lane = 0; lane < 16; lane++) {
        if (mask >> lane & 1) to[lane] = in.f32[lane];
    }
}

EMULATED void emulated_mask_storeu_epi16(uint16_t *to, __mmask16 mask, __m256i a) {
    uint16_t in[16];
    _mm256_storeu_si256((void *)in, a);
    for (int lane = 0; lane < 16; lane++) {
        if (mask >> lane & 1) to[lane] = in[lane];
    }
}

/* Reductions fold the upper half onto the lower, four times. */
EMULATED float emulated_reduce_ps(simde__m512 a, int largest) {
    emulated_lanes lanes = {.floats = a};
    for (int width = 8; width > 0; width /= 2) {
        for (float *low = lanes.f32; low < lanes.f32 + width; low++) {
            *low = !largest ? *low + low[width] : *low > low[width] ? *low : low[width];
        }
    }
    return lanes.f32[0];
}

EMULATED int32_t emulated_reduce_max_epi32(simde__m512i a) {
    const emulated_lanes in = {.integers = a};
    int32_t largest = INT32_MIN;
    for (int lane = 0; lane < 16; lane++) largest = in.i32[lane] > largest ? in.i32[lane] : largest;
    return largest;
}

/* Even and odd bytes are widened apart, so that nothing saturates. */
EMULATED __m256i emulated_dpbusd(__m256i sums, __m256i a, __m256i b) {
    const __m256i even =
        _mm256_madd_epi16(_mm256_and_si256(a, _mm256_set1_epi16(0xFF)), _mm256_srai_epi16(_mm256_slli_epi16(b, 8), 8));
    const __m256i odd = _mm256_madd_epi16(_mm256_srli_epi16(a, 8), _mm256_srai_epi16(b, 8));
    return _mm256_add_epi32(sums, _mm256_add_epi32(even, odd));
}

/* The names are Intel's, and the compiler's header may have any of them as a macro. */
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 emulated_dpbusd
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps emulated_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph emulated_cvtps_ph
#undef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps emulated_cvtepi32_ps
#undef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#undef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32 emulated_cvtepi8_epi32
#undef _mm512_maskz_loadu_ps
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#undef _mm256_mask_storeu_epi16
#define _mm256_mask_storeu_epi16 emulated_mask_storeu_epi16
#undef _mm512_reduce_max_epi32
#define _mm512_reduce_max_epi32 emulated_reduce_max_epi32
#undef _mm512_reduce_add_ps
#define _mm512_reduce_add_ps(a) emulated_reduce_ps(a, 0)
#undef _mm512_reduce_max_ps
#define _mm512_reduce_max_ps(a) emulated_reduce_ps(a, 1)

#endif
