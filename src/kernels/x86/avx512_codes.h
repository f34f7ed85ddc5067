/* What the integer matmuls on AVX-512 VNNI share: dot products, and reading packed weights.
 *
 * vpdpbusd multiplies unsigned by signed bytes and adds fours into 32 bits, so one vector is 4 depths of a panel's 16
 * channels. The weights are its unsigned side, raised by 128, and each sum starts at the record's byte_bias, which
 * takes that back. */
#ifndef DNK_KERNELS_X86_AVX512_CODES_H
#define DNK_KERNELS_X86_AVX512_CODES_H

#include "kernels/x86/avx512.h"
#include "kernels/x86/avx512_lanes.h"

enum { TILE_ROWS = DNK_AVX512_TILE_ROWS, TILE_PANELS = 2, VECTOR = 64 };

/* Sums have the instruction's own type. As __m512i, GCC copies each one at every step. */
typedef int32_t words __attribute__((vector_size(VECTOR)));

INLINE words add_dots(words sums, __m512i weights, words acts) {
    return (words)_mm512_dpbusd_epi32((__m512i)sums, weights, (__m512i)acts);
}

INLINE words broadcast(const uint8_t *at) {
    int32_t word;
    memcpy(&word, at, sizeof word);
    return (words)_mm512_set1_epi32(word);
}

INLINE __m512 broadcast_float(const uint8_t *at) {
    float value;
    memcpy(&value, at, sizeof value);
    return _mm512_set1_ps(value);
}

/* ---- Packed weights ---- */

/* The address may lie past the matrix, which a prefetch ignores. */
INLINE void prefetch_ahead(const uint8_t *at) {
    __builtin_prefetch(at + 4096);
}

INLINE __m512i load_codes(const uint8_t *at) {
    prefetch_ahead(at);
    return _mm512_loadu_si512(at);
}

INLINE __m512 load_scales(const dnk_panel_set *weights, const uint8_t *block) {
    prefetch_ahead(block);
    return weights->format.dtype == DNK_F32 ? _mm512_loadu_ps(block)
                                            : _mm512_cvtph_ps(_mm256_loadu_si256((const void *)block));
}

/* A format with no zero points has a step of 0, which cancels whatever bytes are read. */
INLINE __m512 load_zeros(const dnk_panel_set *weights, const uint8_t *block) {
    const __m128i bytes = _mm_loadu_si128((const void *)(block + weights->header_bytes - DNK_PANEL));
    return _mm512_mul_ps(_mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes)), _mm512_set1_ps(weights->format.zero_step));
}

INLINE __m512i raise_codes(__m512i codes) {
    return _mm512_xor_si512(codes, _mm512_set1_epi8(INT8_MIN));
}

INLINE __m512i keep_bits(__m512i bytes, int8_t mask) {
    return _mm512_and_si512(bytes, _mm512_set1_epi8(mask));
}

/* ---- Formats that are not plain ---- */

/* Part 0 of a header is its scales, and part 1 its offsets. */
INLINE __m512 load_part(const dnk_panel_set *weights, dnk_span_parts at, size_t part) {
    const __m512 values = _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(at.section + 2 * DNK_PANEL * part)));
    if (!weights->section_bytes) return values;
    const __m128i factors = _mm_loadu_si128((const void *)(at.block + DNK_PANEL * part));
    return _mm512_mul_ps(values, _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(factors)));
}

/* What is added to scale * code. */
INLINE __m512 load_offsets(const dnk_panel_set *weights, dnk_span_parts at, __m512 scales) {
    if (!weights->format.has_offsets) return _mm512_setzero_ps();
    return _mm512_fmadd_ps(scales, _mm512_set1_ps((float)dnk_format_middle(&weights->format)),
                           load_part(weights, at, 1));
}

/* `count` bits of each byte, moved from bit `from` to bit `to`. */
INLINE __m512i move_bits(__m512i bytes, size_t count, size_t from, size_t to) {
    const __m512i moved = from > to ? _mm512_srl_epi16(bytes, _mm_cvtsi32_si128((int)(from - to)))
                                    : _mm512_sll_epi16(bytes, _mm_cvtsi32_si128((int)(to - from)));
    return keep_bits(moved, (int8_t)(((1 << count) - 1) << to));
}

/* Depths 4 * quad to 4 * quad + 3 of a run, as levels of `bits` bits. 8 stands for a format with a table. */
INLINE __m512i load_levels(const dnk_panel_set *weights, size_t bits, const uint8_t *run, size_t quad) {
    const size_t low = dnk_low_bits(bits);
    const uint8_t *high = run + 32 * low;
    const __m512i levels = move_bits(load_codes(run + quad * low / 8 * VECTOR), low, quad * low % 8, 0);
    if (bits == low + 2) return _mm512_or_si512(levels, move_bits(load_codes(high), 2, 2 * quad, low));
    if (bits == low + 1) {
        const __m256i plane = _mm256_loadu_si256((const void *)high);
        const __m512i both = _mm512_inserti64x4(_mm512_castsi256_si512(plane), _mm256_srli_epi16(plane, 4), 1);
        return _mm512_or_si512(levels, move_bits(both, 1, quad, low));
    }
    if (bits != 8 || !weights->format.table) return levels;
    const __m512i table = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)weights->format.table));
    return _mm512_shuffle_epi8(raise_codes(table), levels);
}

#endif
