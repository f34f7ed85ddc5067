/* Quantized activations on AVX-512 VNNI, and their products with packed weights for a few rows. */
#include "kernels/x86/avx512_codes.h"
#include "tensor/half.h"

/* ---- Activations ---- */

INLINE void quantize_span(const float *x, size_t count, size_t span, uint8_t *record) {
    __m512 values[DNK_MAX_SPAN / LANES];
    __m512i largest = _mm512_setzero_si512(); /* As bits, so that a NaN wins. */
    UNROLL for (size_t k = 0; k < DNK_MAX_SPAN; k += LANES) {
        values[k / LANES] = k < count ? _mm512_maskz_loadu_ps(lanes_under(k, count), x + k) : _mm512_setzero_ps();
        largest = _mm512_max_epi32(
            largest, _mm512_and_si512(_mm512_castps_si512(values[k / LANES]), _mm512_set1_epi32(INT32_MAX)));
    }
    const float scale = dnk_f32_from_bits((uint32_t)_mm512_reduce_max_epi32(largest)) / 127;
    const __m512 inverse = _mm512_set1_ps(scale > 1e-36F ? 1 / scale : 0);
    __m512i totals = _mm512_setzero_si512();
    UNROLL for (size_t k = 0; k < DNK_MAX_SPAN; k += LANES) {
        if (k >= span) break;
        const __m512i rounded = _mm512_cvtps_epi32(_mm512_mul_ps(values[k / LANES], inverse));
        const __m512i codes = _mm512_max_epi32(rounded, _mm512_set1_epi32(-127)); /* A NaN became INT32_MIN. */
        _mm_storeu_si128((void *)(record + k), _mm512_cvtsepi32_epi8(codes));
        totals = _mm512_add_epi32(totals, codes);
    }
    const __m256i eight = _mm256_add_epi32(_mm512_castsi512_si256(totals), _mm512_extracti64x4_epi64(totals, 1));
    const __m128i four = _mm_add_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    const __m128i pairs = _mm_add_epi32(four, _mm_srli_epi64(four, 32));
    const int even = _mm_cvtsi128_si32(pairs);
    const int odd = _mm_extract_epi32(pairs, 2);
    const dnk_span_trailer trailer = {.scale = scale,
                                      .sum = scale * (float)(even + odd),
                                      .byte_bias = -128 * (even + odd),
                                      .pair_bias = {(int16_t)(-8 * even), (int16_t)(-8 * odd)}};
    memcpy(record + span, &trailer, sizeof trailer);
}

void dnk_quantize_avx512(const float *x, size_t depth, size_t span, uint8_t *records) {
    for (size_t first = 0; first < depth; first += span, records += TILE_ROWS * dnk_record_bytes(span)) {
        if (span == 64 && first + 64 <= depth) {
            quantize_span(x + first, 64, 64, records);
        } else {
            quantize_span(x + first, dnk_min(span, depth - first), span, records);
        }
    }
}

/* ---- One row or a few ---- */

/* Each row has two sums, for the first and the last 4 of every 8 depths. High nibbles stay where they are, so their
 * sum is 16 times too large, and byte_bias / 16 is just what both nibbles' 8 too many come to. */
INLINE void stream_dots(words *dots, const uint8_t *codes, const uint8_t *records, size_t bits, size_t rows,
                        size_t span) {
    const size_t record = dnk_record_bytes(span);
    words last[TILE_ROWS];
    UNROLL for (size_t row = 0; row < rows; row++) {
        dots[row] = (words){0};
        last[row] = broadcast(records + row * record + span + offsetof(dnk_span_trailer, byte_bias));
    }
    _Pragma("GCC unroll 2") for (size_t k = 0; k < span; k += 8, codes += VECTOR * bits / 4) {
        const __m512i bytes = load_codes(codes);
        const __m512i early = bits == 4 ? keep_bits(bytes, 15) : raise_codes(bytes);
        const __m512i late = bits == 4 ? keep_bits(bytes, ~15) : raise_codes(load_codes(codes + VECTOR));
        UNROLL for (size_t row = 0; row < rows; row++) {
            dots[row] = add_dots(dots[row], early, broadcast(records + row * record + k));
            last[row] = add_dots(last[row], late, broadcast(records + row * record + k + 4));
        }
    }
    UNROLL for (size_t row = 0; row < rows; row++) dots[row] += bits == 4 ? last[row] >> 4 : last[row];
}

INLINE void stream_span(const dnk_panel_set *weights, size_t bits, const uint8_t *block, const uint8_t *codes,
                        const uint8_t *records, size_t rows, size_t span, float *out) {
    const __m512 scales = load_scales(weights, block);
    const __m512 zeros = load_zeros(weights, block);
    words dots[TILE_ROWS];
    stream_dots(dots, codes, records, bits, rows, span);
    UNROLL for (size_t row = 0; row < rows; row++, out += DNK_PANEL) {
        const uint8_t *trailer = records + row * dnk_record_bytes(span) + span;
        const __m512 scale = broadcast_float(trailer + offsetof(dnk_span_trailer, scale));
        const __m512 sum = broadcast_float(trailer + offsetof(dnk_span_trailer, sum));
        const __m512 scaled = _mm512_mul_ps(_mm512_cvtepi32_ps((__m512i)dots[row]), scale);
        _mm512_storeu_ps(out, _mm512_fmadd_ps(_mm512_fnmadd_ps(zeros, sum, scaled), scales, _mm512_loadu_ps(out)));
    }
}

/* The panels advance together: on Ice Lake, four streams read memory 30% faster than one. */
INLINE void stream_rows(const dnk_panel_set *shared, const dnk_integer_product *product, size_t bits, size_t rows,
                        size_t span) {
    const dnk_panel_set weights = *shared; /* Stores to `out` cannot change copies. */
    const dnk_integer_product p = *product;
    const uint8_t *records = p.acts;
    for (size_t index = p.first; index < p.first + p.count; index++, records += TILE_ROWS * dnk_record_bytes(span)) {
        for (size_t panel = 0; panel < weights.count; panel++) {
            const uint8_t *block = dnk_span_block(&weights, panel, span, index);
            stream_span(&weights, bits, block, block + dnk_span_codes(&weights, bits, span, index), records, rows, span,
                        p.out + panel * p.panel_stride);
        }
    }
}

INLINE void stream(const dnk_panel_set *weights, const dnk_integer_product *p, size_t bits) {
    if (p->rows == 1 && p->span == 64) {
        stream_rows(weights, p, bits, 1, 64);
        return;
    }
    switch (p->rows) {
    case 1: stream_rows(weights, p, bits, 1, p->span); break;
    case 2: stream_rows(weights, p, bits, 2, p->span); break;
    case 3: stream_rows(weights, p, bits, 3, p->span); break;
    case 4: stream_rows(weights, p, bits, 4, p->span); break;
    case 5: stream_rows(weights, p, bits, 5, p->span); break;
    default: stream_rows(weights, p, bits, TILE_ROWS, p->span); break;
    }
}

void dnk_stream_4_avx512(const dnk_panel_set *weights, const dnk_integer_product *product) {
    stream(weights, product, 4);
}

void dnk_stream_8_avx512(const dnk_panel_set *weights, const dnk_integer_product *product) {
    stream(weights, product, 8);
}

/* The sums start at the part of byte_bias that suits the levels' width. */
INLINE void stream_any_span(const dnk_panel_set *weights, size_t bits, dnk_span_parts at, const uint8_t *records,
                            size_t rows, size_t span, float *out) {
    const size_t record = dnk_record_bytes(span);
    words dots[TILE_ROWS];
    UNROLL for (size_t row = 0; row < rows; row++) {
        dots[row] = broadcast(records + row * record + span + offsetof(dnk_span_trailer, byte_bias)) >> (int)(8 - bits);
    }
    const uint8_t *run = at.codes;
    for (size_t k = 0; k < span; k += DNK_RUN, run += 32 * weights->format.bits) {
        UNROLL for (size_t quad = 0; quad < 4; quad++) {
            const __m512i levels = load_levels(weights, bits, run, quad);
            UNROLL for (size_t row = 0; row < rows; row++) {
                dots[row] = add_dots(dots[row], levels, broadcast(records + row * record + k + 4 * quad));
            }
        }
    }
    const __m512 scales = load_part(weights, at, 0);
    const __m512 offsets = load_offsets(weights, at, scales);
    UNROLL for (size_t row = 0; row < rows; row++) {
        const uint8_t *trailer = records + row * record + span;
        const __m512 scaled = _mm512_mul_ps(_mm512_cvtepi32_ps((__m512i)dots[row]),
                                            broadcast_float(trailer + offsetof(dnk_span_trailer, scale)));
        const __m512 sum = broadcast_float(trailer + offsetof(dnk_span_trailer, sum));
        const __m512 total = _mm512_fmadd_ps(offsets, sum, _mm512_loadu_ps(out + row * DNK_PANEL));
        _mm512_storeu_ps(out + row * DNK_PANEL, _mm512_fmadd_ps(scaled, scales, total));
    }
}

INLINE void stream_any(const dnk_panel_set *shared, const dnk_integer_product *product, size_t bits) {
    const dnk_panel_set weights = *shared;
    const dnk_integer_product p = *product;
    const size_t record = dnk_record_bytes(p.span);
    const uint8_t *records = p.acts;
    for (size_t index = p.first; index < p.first + p.count; index++, records += TILE_ROWS * record) {
        for (size_t panel = 0; panel < weights.count; panel++) {
            const dnk_span_parts at = dnk_span_find(&weights, panel, p.span, index);
            float *out = p.out + panel * p.panel_stride;
            size_t row = 0;
            for (; row + 2 <= p.rows; row += 2) {
                stream_any_span(&weights, bits, at, records + row * record, 2, p.span, out + row * DNK_PANEL);
            }
            if (row < p.rows) {
                stream_any_span(&weights, bits, at, records + row * record, 1, p.span, out + row * DNK_PANEL);
            }
        }
    }
}

void dnk_stream_any_avx512(const dnk_panel_set *weights, const dnk_integer_product *product) {
    switch (weights->format.table ? 8 : weights->format.bits) {
    case 2: stream_any(weights, product, 2); break;
    case 3: stream_any(weights, product, 3); break;
    case 4: stream_any(weights, product, 4); break;
    case 5: stream_any(weights, product, 5); break;
    case 6: stream_any(weights, product, 6); break;
    default: stream_any(weights, product, 8); break;
    }
}
