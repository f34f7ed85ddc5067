/* Integer matmul of many rows on AVX-512 VNNI.
 *
 * An unpacked span is, in vectors: scales [2 panels], weights [span / 4][2 panels], and perhaps offsets [2 panels].
 * A 4-bit weight becomes the byte 8 * (code - zero point) + 128, with an eighth of the scale. So the zero point is
 * gone, and a span costs two float multiplies for each sum. The other formats have no room for that; a vector ahead of
 * their spans says whether those have offsets. */
#include "kernels/x86/avx512_codes.h"

enum { PAIR = TILE_PANELS * VECTOR };

_Static_assert(DNK_AVX512_UNPACK_DEPTH_4 / 16 * (4 + 1) * PAIR <= DNK_UNPACKED_BYTES, "the shortest spans fit");
_Static_assert(VECTOR + DNK_AVX512_UNPACK_DEPTH_8 / 16 * (4 + 2) * PAIR <= DNK_UNPACKED_BYTES, "with offsets too");

INLINE size_t unpacked_bytes(size_t span, bool has_offsets) {
    return (1 + span / 4 + has_offsets) * PAIR;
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
    const __m512 scales = load_scales(weights, block);
    _mm512_storeu_ps(out, scales);
    for (size_t k = 0; k < span; k += 4, codes += VECTOR, out += PAIR) {
        _mm512_storeu_si512(out + PAIR, raise_codes(load_codes(codes)));
    }
    if (weights->format.zero_step == 0) return;
    _mm512_storeu_ps(out + PAIR, _mm512_fnmadd_ps(load_zeros(weights, block), scales, _mm512_setzero_ps()));
}

INLINE void unpack(const dnk_panel_set *shared, const dnk_integer_product *product, size_t bits, uint8_t *unpacked) {
    const dnk_panel_set weights = *shared; /* The stores cannot change copies. */
    const dnk_integer_product p = *product;
    const size_t bytes = unpacked_bytes(p.span, bits == 8 && weights.format.zero_step != 0);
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
    *(bool *)unpacked = weights->format.zero_step != 0;
    unpack(weights, product, 8, (uint8_t *)unpacked + VECTOR);
}

INLINE void unpack_any_span(const dnk_panel_set *weights, size_t bits, dnk_span_parts at, size_t span, uint8_t *out) {
    const __m512 scales = load_part(weights, at, 0);
    const __m512i rise = _mm512_set1_epi8((int8_t)(128 - (1 << (bits - 1))));
    _mm512_storeu_ps(out, scales);
    const uint8_t *run = at.codes;
    for (size_t k = 0; k < span; k += DNK_RUN, run += 32 * weights->format.bits) {
        UNROLL for (size_t quad = 0; quad < 4; quad++, out += PAIR) {
            _mm512_storeu_si512(out + PAIR, _mm512_adds_epu8(load_levels(weights, bits, run, quad), rise));
        }
    }
    if (weights->format.has_offsets) _mm512_storeu_ps(out + PAIR, load_offsets(weights, at, scales));
}

void dnk_unpack_any_avx512(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    const size_t bits = weights->format.table ? 8 : weights->format.bits;
    const size_t bytes = unpacked_bytes(product->span, weights->format.has_offsets);
    *(bool *)unpacked = weights->format.has_offsets;
    for (size_t panel = 0; panel < weights->count; panel++) {
        for (size_t i = 0; i < product->count; i++) {
            unpack_any_span(weights, bits, dnk_span_find(weights, panel, product->span, product->first + i),
                            product->span, (uint8_t *)unpacked + i * bytes + (1 + panel) * VECTOR);
        }
    }
}

/* What the compiler should know as constants, as far as it can. */
typedef struct tile_shape {
    size_t rows;
    size_t panels;
    size_t span;
    bool has_offsets;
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
    const uint8_t *ahead = p.ahead;
    for (size_t left = p.count; left > 0; left--) {
        if (ahead) {
            UNROLL for (size_t at = 0; at < DNK_AHEAD_BYTES; at += VECTOR) __builtin_prefetch(ahead + at, 0, 2);
            ahead += DNK_AHEAD_BYTES;
        }
        words dots[TILE_ROWS][TILE_PANELS];
        tile_dots(dots, unpacked + PAIR, records, shape);
        UNROLL for (size_t n = 0; n < shape.rows * shape.panels; n++) {
            const size_t row = n / shape.panels;
            const size_t panel = n % shape.panels;
            const uint8_t *trailer = records + row * record + shape.span;
            const __m512 scaled = _mm512_mul_ps(_mm512_cvtepi32_ps((__m512i)dots[row][panel]),
                                                broadcast_float(trailer + offsetof(dnk_span_trailer, scale)));
            if (shape.has_offsets) {
                totals[row][panel] =
                    _mm512_fmadd_ps(_mm512_loadu_ps(unpacked + unpacked_bytes(shape.span, false) + panel * VECTOR),
                                    broadcast_float(trailer + offsetof(dnk_span_trailer, sum)), totals[row][panel]);
            }
            totals[row][panel] =
                _mm512_fmadd_ps(scaled, _mm512_loadu_ps(unpacked + panel * VECTOR), totals[row][panel]);
        }
        records += TILE_ROWS * record;
        unpacked += unpacked_bytes(shape.span, shape.has_offsets);
    }
    UNROLL for (size_t n = 0; n < shape.rows * shape.panels; n++) {
        _mm512_storeu_ps(p.out + n / shape.rows * p.panel_stride + n % shape.rows * DNK_PANEL,
                         totals[n % shape.rows][n / shape.rows]);
    }
}

INLINE void multiply_rows(const uint8_t *unpacked, const dnk_integer_product *p, size_t panels, bool has_offsets) {
    switch (p->rows) {
    case 1: multiply_tile(unpacked, p, (tile_shape){1, panels, p->span, has_offsets}); break;
    case 2: multiply_tile(unpacked, p, (tile_shape){2, panels, p->span, has_offsets}); break;
    case 3: multiply_tile(unpacked, p, (tile_shape){3, panels, p->span, has_offsets}); break;
    case 4: multiply_tile(unpacked, p, (tile_shape){4, panels, p->span, has_offsets}); break;
    case 5: multiply_tile(unpacked, p, (tile_shape){5, panels, p->span, has_offsets}); break;
    default: multiply_tile(unpacked, p, (tile_shape){TILE_ROWS, panels, p->span, has_offsets}); break;
    }
}

static void multiply_any(const uint8_t *unpacked, size_t panels, bool has_offsets, const dnk_integer_product *product) {
    if (panels == 1) {
        multiply_rows(unpacked, product, 1, has_offsets);
    } else {
        multiply_rows(unpacked, product, TILE_PANELS, has_offsets);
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
    if (!*(const bool *)unpacked) {
        dnk_tile_4_avx512(spans, panels, product);
    } else if (product->rows == TILE_ROWS && panels == TILE_PANELS && product->span == 32) {
        multiply_tile(spans, product, (tile_shape){TILE_ROWS, TILE_PANELS, 32, true});
    } else {
        multiply_any(spans, panels, true, product);
    }
}
