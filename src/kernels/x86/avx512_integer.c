/* Integer matmul on AVX-512 VNNI.
 *
 * vpdpbusd multiplies unsigned by signed bytes and adds fours into 32 bits, so one vector is 4 depths of a panel's 16
 * channels. The weights are its unsigned side, raised by 128, and each sum starts at the record's byte_bias, which
 * takes that back. */
#include "kernels/x86/avx512.h"
#include "kernels/x86/avx512_lanes.h"
#include "tensor/half.h"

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
    return weights->wide ? _mm512_loadu_ps(block) : _mm512_cvtph_ps(_mm256_loadu_si256((const void *)block));
}

/* A format with no zero points has a step of 0, which cancels whatever bytes are read. */
INLINE __m512 load_zeros(const dnk_panel_set *weights, const uint8_t *block) {
    const __m128i bytes = _mm_loadu_si128((const void *)(block + weights->header_bytes - DNK_PANEL));
    return _mm512_mul_ps(_mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes)), _mm512_set1_ps(weights->zero_step));
}

INLINE __m512i raise_codes(__m512i codes) {
    return _mm512_xor_si512(codes, _mm512_set1_epi8(INT8_MIN));
}

INLINE __m512i keep_bits(__m512i bytes, int8_t mask) {
    return _mm512_and_si512(bytes, _mm512_set1_epi8(mask));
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

/* One panel after another: with prefetching, one stream reads memory faster than several. */
INLINE void stream_rows(const dnk_panel_set *weights, const dnk_integer_product *p, size_t bits, size_t rows,
                        size_t span) {
    const size_t record = dnk_record_bytes(span);
    for (size_t panel = 0; panel < weights->count; panel++) {
        float *out = p->out + panel * p->panel_stride;
        __m512 totals[TILE_ROWS];
        UNROLL for (size_t row = 0; row < rows; row++) totals[row] = _mm512_loadu_ps(out + row * DNK_PANEL);
        const uint8_t *records = p->acts;
        for (size_t index = p->first; index < p->first + p->count; index++, records += TILE_ROWS * record) {
            const uint8_t *block = dnk_span_block(weights, panel, span, index);
            const __m512 scales = load_scales(weights, block);
            const __m512 zeros = load_zeros(weights, block);
            words dots[TILE_ROWS];
            stream_dots(dots, block + dnk_span_codes(weights, bits, span, index), records, bits, rows, span);
            UNROLL for (size_t row = 0; row < rows; row++) {
                const uint8_t *trailer = records + row * record + span;
                const __m512 scale = broadcast_float(trailer + offsetof(dnk_span_trailer, scale));
                const __m512 sum = broadcast_float(trailer + offsetof(dnk_span_trailer, sum));
                const __m512 scaled = _mm512_mul_ps(_mm512_cvtepi32_ps((__m512i)dots[row]), scale);
                totals[row] = _mm512_fmadd_ps(_mm512_fnmadd_ps(zeros, sum, scaled), scales, totals[row]);
            }
        }
        UNROLL for (size_t row = 0; row < rows; row++) _mm512_storeu_ps(out + row * DNK_PANEL, totals[row]);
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

/* ---- Many rows ----
 *
 * An unpacked span is, in vectors: scales [2 panels], weights [span / 4][2 panels], and perhaps zero points [2 panels].
 * A 4-bit weight becomes the byte 8 * (code - zero point) + 128, with an eighth of the scale. So the zero point is
 * gone, and a span costs two float multiplies for each sum. An 8-bit code has no room for that; a vector ahead of the
 * spans says whether they have zero points. */

enum { PAIR = TILE_PANELS * VECTOR };

_Static_assert(DNK_AVX512_UNPACK_DEPTH_4 / 16 * (4 + 1) * PAIR <= DNK_UNPACKED_BYTES, "the shortest spans fit");
_Static_assert(VECTOR + DNK_AVX512_UNPACK_DEPTH_8 / 16 * (4 + 2) * PAIR <= DNK_UNPACKED_BYTES, "with zero points too");

INLINE size_t unpacked_bytes(size_t span, bool has_zeros) {
    return (1 + span / 4 + has_zeros) * PAIR;
}

INLINE void unpack_span_4(const dnk_panel_set *weights, const uint8_t *block, const uint8_t *codes, size_t span,
                          uint8_t *out) {
    _mm512_storeu_ps(out, _mm512_mul_ps(load_scales(weights, block), _mm512_set1_ps(0.125F)));
    /* What to add to 8 * (code + 8): from 8 to 128, in each of a channel's four bytes. */
    const __m512 offsets = _mm512_fnmadd_ps(load_zeros(weights, block), _mm512_set1_ps(8), _mm512_set1_ps(64));
    const __m128i lowest = _mm_setr_epi8(0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12);
    const __m512i bytes = _mm512_shuffle_epi8(_mm512_cvtps_epi32(offsets), _mm512_broadcast_i32x4(lowest));
    for (size_t k = 0; k < span; k += 8, codes += VECTOR, out += 2 * PAIR) {
        const __m512i nibbles = load_codes(codes);
        _mm512_storeu_si512(out + PAIR, _mm512_adds_epu8(keep_bits(_mm512_slli_epi16(nibbles, 3), 0x78), bytes));
        _mm512_storeu_si512(out + 2 * PAIR, _mm512_adds_epu8(keep_bits(_mm512_srli_epi16(nibbles, 1), 0x78), bytes));
    }
}

INLINE void unpack_span_8(const dnk_panel_set *weights, const uint8_t *block, const uint8_t *codes, size_t span,
                          uint8_t *out) {
    _mm512_storeu_ps(out, load_scales(weights, block));
    for (size_t k = 0; k < span; k += 4, codes += VECTOR, out += PAIR) {
        _mm512_storeu_si512(out + PAIR, raise_codes(load_codes(codes)));
    }
    if (weights->zero_step != 0) _mm512_storeu_ps(out + PAIR, load_zeros(weights, block));
}

INLINE void unpack(const dnk_panel_set *shared, const dnk_integer_product *product, size_t bits, uint8_t *unpacked) {
    const dnk_panel_set weights = *shared; /* The stores cannot change copies. */
    const dnk_integer_product p = *product;
    const size_t bytes = unpacked_bytes(p.span, bits == 8 && weights.zero_step != 0);
    for (size_t panel = 0; panel < weights.count; panel++) {
        for (size_t i = 0; i < p.count; i++) {
            const uint8_t *block = dnk_span_block(&weights, panel, p.span, p.first + i);
            const uint8_t *codes = block + dnk_span_codes(&weights, bits, p.span, p.first + i);
            uint8_t *out = unpacked + i * bytes + panel * VECTOR;
            if (bits == 4) {
                unpack_span_4(&weights, block, codes, p.span, out);
            } else {
                unpack_span_8(&weights, block, codes, p.span, out);
            }
        }
    }
}

void dnk_unpack_4_avx512(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    unpack(weights, product, 4, unpacked);
}

void dnk_unpack_8_avx512(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    *(bool *)unpacked = weights->zero_step != 0;
    unpack(weights, product, 8, (uint8_t *)unpacked + VECTOR);
}

/* What the compiler should know as constants, as far as it can. */
typedef struct tile_shape {
    size_t rows;
    size_t panels;
    size_t span;
    bool has_zeros;
} tile_shape;

INLINE void tile_dots(words dots[][TILE_PANELS], const uint8_t *weights, const uint8_t *records, tile_shape shape) {
    const size_t record = dnk_record_bytes(shape.span);
    UNROLL for (size_t row = 0; row < shape.rows; row++) {
        dots[row][0] = dots[row][1] =
            broadcast(records + row * record + shape.span + offsetof(dnk_span_trailer, byte_bias));
    }
    _Pragma("GCC unroll 4") for (size_t k = 0; k < shape.span; k += 4, weights += PAIR) {
        __m512i columns[TILE_PANELS];
        UNROLL for (size_t i = 0; i < shape.panels; i++) columns[i] = _mm512_loadu_si512(weights + i * VECTOR);
        UNROLL for (size_t row = 0; row < shape.rows; row++) {
            const words acts = broadcast(records + row * record + k);
            UNROLL for (size_t i = 0; i < shape.panels; i++) dots[row][i] = add_dots(dots[row][i], columns[i], acts);
        }
    }
}

/* At 6 rows and 2 panels: 12 integer sums, 12 float sums, 2 vectors of weights and the activations, in 32 registers. */
INLINE void multiply_tile(const uint8_t *unpacked, const dnk_integer_product *product, tile_shape shape) {
    const dnk_integer_product p = *product;
    const size_t record = dnk_record_bytes(shape.span);
    const uint8_t *records = p.acts;
    __m512 totals[TILE_ROWS][TILE_PANELS];
    UNROLL for (size_t n = 0; n < shape.rows * shape.panels; n++) {
        totals[n % shape.rows][n / shape.rows] =
            _mm512_loadu_ps(p.out + n / shape.rows * p.panel_stride + n % shape.rows * DNK_PANEL);
    }
    for (size_t left = p.count; left > 0; left--) {
        words dots[TILE_ROWS][TILE_PANELS];
        tile_dots(dots, unpacked + PAIR, records, shape);
        UNROLL for (size_t n = 0; n < shape.rows * shape.panels; n++) {
            const size_t row = n / shape.panels;
            const size_t panel = n % shape.panels;
            const uint8_t *trailer = records + row * record + shape.span;
            __m512 scaled = _mm512_mul_ps(_mm512_cvtepi32_ps((__m512i)dots[row][panel]),
                                          broadcast_float(trailer + offsetof(dnk_span_trailer, scale)));
            if (shape.has_zeros) {
                scaled =
                    _mm512_fnmadd_ps(_mm512_loadu_ps(unpacked + unpacked_bytes(shape.span, false) + panel * VECTOR),
                                     broadcast_float(trailer + offsetof(dnk_span_trailer, sum)), scaled);
            }
            totals[row][panel] =
                _mm512_fmadd_ps(scaled, _mm512_loadu_ps(unpacked + panel * VECTOR), totals[row][panel]);
        }
        records += TILE_ROWS * record;
        unpacked += unpacked_bytes(shape.span, shape.has_zeros);
    }
    UNROLL for (size_t n = 0; n < shape.rows * shape.panels; n++) {
        _mm512_storeu_ps(p.out + n / shape.rows * p.panel_stride + n % shape.rows * DNK_PANEL,
                         totals[n % shape.rows][n / shape.rows]);
    }
}

INLINE void multiply_rows(const uint8_t *unpacked, const dnk_integer_product *p, size_t panels, bool has_zeros) {
    switch (p->rows) {
    case 1: multiply_tile(unpacked, p, (tile_shape){1, panels, p->span, has_zeros}); break;
    case 2: multiply_tile(unpacked, p, (tile_shape){2, panels, p->span, has_zeros}); break;
    case 3: multiply_tile(unpacked, p, (tile_shape){3, panels, p->span, has_zeros}); break;
    case 4: multiply_tile(unpacked, p, (tile_shape){4, panels, p->span, has_zeros}); break;
    case 5: multiply_tile(unpacked, p, (tile_shape){5, panels, p->span, has_zeros}); break;
    default: multiply_tile(unpacked, p, (tile_shape){TILE_ROWS, panels, p->span, has_zeros}); break;
    }
}

static void multiply_any(const uint8_t *unpacked, size_t panels, bool has_zeros, const dnk_integer_product *product) {
    if (panels == 1) {
        multiply_rows(unpacked, product, 1, has_zeros);
    } else {
        multiply_rows(unpacked, product, TILE_PANELS, has_zeros);
    }
}

void dnk_tile_4_avx512(const void *unpacked, size_t panels, const dnk_integer_product *product) {
    const bool whole = product->rows == TILE_ROWS && panels == TILE_PANELS;
    if (whole && product->span == 64) {
        multiply_tile(unpacked, product, (tile_shape){TILE_ROWS, TILE_PANELS, 64, false});
    } else if (whole && product->span == 32) {
        multiply_tile(unpacked, product, (tile_shape){TILE_ROWS, TILE_PANELS, 32, false});
    } else {
        multiply_any(unpacked, panels, false, product);
    }
}

void dnk_tile_8_avx512(const void *unpacked, size_t panels, const dnk_integer_product *product) {
    const uint8_t *spans = (const uint8_t *)unpacked + VECTOR;
    if (*(const bool *)unpacked) {
        multiply_any(spans, panels, true, product);
    } else {
        dnk_tile_4_avx512(spans, panels, product);
    }
}
