/* What the integer matmuls on AVX2 share: reading packed weights, and dot products.
 *
 * vpmaddubsw multiplies unsigned by signed bytes and adds pairs into 16 bits. The stored 4-bit levels, code + 8, are
 * its unsigned side. Their sum over a span can overflow 16 bits, but the sum over the codes themselves cannot:
 * 32 * 8 * 127 < 2^15. So each sum starts at the record's pair_bias, wraps freely, and is exact when the span ends.
 * That leaves one multiply and one add for every 32 products. Formats of 5 and 6 bits have shorter groups, and so keep
 * within the same bound. */
#ifndef DNK_KERNELS_X86_AVX2_CODES_H
#define DNK_KERNELS_X86_AVX2_CODES_H

#include <immintrin.h>

#include "kernels/x86/avx2.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

/* Stops the compiler from regrouping a chain of additions, which costs more registers than there are. */
#define PIN(vector) __asm__("" : "+x"(vector))

enum { TILE_ROWS = DNK_AVX2_TILE_ROWS };

INLINE __m256i load(const uint8_t *at) {
    return _mm256_loadu_si256((const void *)at);
}

INLINE __m256i broadcast(const uint8_t *at) {
    int32_t word;
    memcpy(&word, at, sizeof word);
    return _mm256_set1_epi32(word);
}

/* One span's share of a product's `ahead`. Returns the next span's. */
INLINE const uint8_t *fetch_ahead(const uint8_t *ahead) {
    if (!ahead) return NULL;
    UNROLL for (size_t at = 0; at < DNK_AHEAD_BYTES; at += 64) __builtin_prefetch(ahead + at, 0, 2);
    return ahead + DNK_AHEAD_BYTES;
}

/* ---- Packed weights. A panel is two halves of 8 channels. ---- */

/* What the compiler should know of a format as constants. */
typedef struct coding {
    size_t bits;
    bool plain;
    bool table;
} coding;

/* Its codes come as signed bytes, and not as levels. */
INLINE bool is_bytes(coding c) {
    return c.bits == 8 || c.table;
}

INLINE __m256 load_halves(const uint8_t *at) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)at));
}

INLINE __m256 load_bytes(const uint8_t *at) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)at)));
}

/* A weight is scale * code + offset. */
typedef struct header {
    __m256 scales;
    __m256 offsets;
} header;

/* Parts 0 and 1 of a header are the halves of its scales, and 2 and 3 those of its offsets. */
INLINE __m256 load_part(const dnk_panel_set *weights, dnk_span_parts at, size_t part) {
    const __m256 values = load_halves(at.section + 16 * part);
    return weights->section_bytes ? _mm256_mul_ps(values, load_bytes(at.block + 8 * part)) : values;
}

INLINE header load_header(const dnk_panel_set *weights, coding c, dnk_span_parts at, size_t half) {
    header h = {.offsets = _mm256_setzero_ps()};
    if (c.plain) {
        /* A format with no zero points has a step of 0, which cancels whatever bytes are read. */
        const __m256 zeros = load_bytes(at.block + weights->header_bytes - DNK_PANEL + 8 * half);
        h.scales = weights->format.dtype == DNK_F32 ? _mm256_loadu_ps((const void *)(at.block + 32 * half))
                                                    : load_halves(at.block + 16 * half);
        h.offsets = _mm256_mul_ps(_mm256_mul_ps(zeros, _mm256_set1_ps(-weights->format.zero_step)), h.scales);
        return h;
    }
    h.scales = load_part(weights, at, half);
    if (weights->format.has_offsets) {
        h.offsets =
            _mm256_fmadd_ps(h.scales, _mm256_set1_ps((float)(1 << (c.bits - 1))), load_part(weights, at, 2 + half));
    }
    return h;
}

INLINE dnk_span_parts find_span(const dnk_panel_set *weights, coding c, size_t panel, size_t span, size_t index) {
    if (!c.plain) return dnk_span_find(weights, panel, span, index);
    const uint8_t *block = dnk_span_block(weights, panel, span, index);
    return (dnk_span_parts){block, block, block + dnk_span_codes(weights, c.bits, span, index)};
}

/* `count` bits of each byte, moved from bit `from` to bit `to`. */
INLINE __m256i move_bits(__m256i bytes, size_t count, size_t from, size_t to) {
    const __m256i moved =
        from > to ? _mm256_srli_epi16(bytes, (int)(from - to)) : _mm256_slli_epi16(bytes, (int)(to - from));
    return _mm256_and_si256(moved, _mm256_set1_epi8((char)(((1 << count) - 1) << to)));
}

/* Depths 4 * quad to 4 * quad + 3 of a run. */
INLINE __m256i load_quad(const dnk_panel_set *weights, coding c, const uint8_t *run, size_t quad, size_t half) {
    if (c.bits == 8) return load(run + 64 * quad + 32 * half);
    const size_t low = dnk_low_bits(c.bits);
    const uint8_t *high = run + 32 * low;
    const __m256i levels = move_bits(load(run + quad * low / 8 * 64 + 32 * half), low, quad * low % 8, 0);
    if (c.bits == low + 1) return _mm256_or_si256(levels, move_bits(load(high), 1, quad + 4 * half, low));
    if (c.bits == low + 2) return _mm256_or_si256(levels, move_bits(load(high + 32 * half), 2, 2 * quad, low));
    if (!c.table) return levels;
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)weights->format.table)),
                               levels);
}

/* ---- Dot products ---- */

INLINE __m256i widen(__m256i pairs) {
    return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

INLINE void add_span(__m256i dots, const uint8_t *trailer, header h, bool has_offsets, float *out) {
    const __m256 scale = _mm256_castsi256_ps(broadcast(trailer + offsetof(dnk_span_trailer, scale)));
    const __m256 sum = _mm256_castsi256_ps(broadcast(trailer + offsetof(dnk_span_trailer, sum)));
    const __m256 before = has_offsets ? _mm256_fmadd_ps(h.offsets, sum, _mm256_loadu_ps(out)) : _mm256_loadu_ps(out);
    _mm256_storeu_ps(out, _mm256_fmadd_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(dots), scale), h.scales, before));
}

/* For levels of `bits` bits. */
INLINE void start_sums(__m256i sums[][2], const uint8_t *records, size_t rows, size_t span, size_t bits) {
    UNROLL for (size_t row = 0; row < rows; row++) {
        const __m256i bias =
            broadcast(records + row * dnk_record_bytes(span) + span + offsetof(dnk_span_trailer, pair_bias));
        sums[row][0] = sums[row][1] =
            bits < 4 ? _mm256_srai_epi16(bias, (int)(4 - bits)) : _mm256_slli_epi16(bias, (int)(bits - 4));
    }
}

/* In place. Given the intrinsic, GCC regroups the additions and copies each sum to another register at every step. */
INLINE __m256i add_pairs(__m256i sum, __m256i pairs) {
    __asm__("vpaddw %1, %0, %0" : "+x"(sum) : "x"(pairs));
    return sum;
}

/* Four depths of levels, for each row. */
INLINE void add_levels(__m256i sums[][2], __m256i left, __m256i right, const uint8_t *codes, size_t rows, size_t span) {
    UNROLL for (size_t row = 0; row < rows; row++) {
        const __m256i acts = broadcast(codes + row * dnk_record_bytes(span));
        sums[row][0] = add_pairs(sums[row][0], _mm256_maddubs_epi16(left, acts));
        sums[row][1] = add_pairs(sums[row][1], _mm256_maddubs_epi16(right, acts));
    }
}

#endif
