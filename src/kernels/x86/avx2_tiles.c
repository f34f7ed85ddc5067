/* Integer matmul of many rows on AVX2.
 *
 * An unpacked span is scales [16], offsets [16], then one level to a byte: [span / 4][16 channels][4 depths]. Signed
 * bytes become two planes of such spans, 16 * high + low, for the same tile kernel. */
#include "base/size.h"
#include "kernels/x86/avx2_codes.h"

/* Ahead of the spans. */
typedef struct preface {
    _Alignas(64) size_t bits; /* Of the levels: 4 or more. */
    bool has_offsets;
    bool two_planes;
} preface;

enum { HEADER = 2 * DNK_PANEL * sizeof(float) };

INLINE size_t unpacked_bytes(size_t span) {
    return HEADER + DNK_PANEL * span;
}

INLINE void store(uint8_t *at, __m256i bytes) {
    _mm256_store_si256((void *)at, bytes);
}

INLINE void store_header(uint8_t *out, size_t half, header h) {
    store(out + 32 * half, _mm256_castps_si256(h.scales));
    store(out + 64 + 32 * half, _mm256_castps_si256(h.offsets));
}

/* Levels go to `low` alone. */
INLINE void unpack_span(const dnk_panel_set *weights, coding c, dnk_span_parts at, size_t span, uint8_t *low,
                        uint8_t *high) {
    UNROLL for (size_t half = 0; half < 2; half++) {
        header h = load_header(weights, c, at, half);
        if (is_bytes(c)) {
            store_header(high, half, (header){_mm256_mul_ps(h.scales, _mm256_set1_ps(16)), _mm256_setzero_ps()});
            /* The kernel takes 8 from each level, which the low plane's offset gives back. */
            h.offsets = _mm256_fmadd_ps(h.scales, _mm256_set1_ps(8), h.offsets);
        }
        store_header(low, half, h);
    }
    const uint8_t *run = at.codes;
    for (size_t to = HEADER; to < unpacked_bytes(span); run += 32 * c.bits) {
        UNROLL for (size_t i = 0; i < 8; i++, to += 32) {
            const __m256i codes = load_quad(weights, c, run, i / 2, i % 2);
            if (is_bytes(c)) {
                store(high + to, _mm256_xor_si256(move_bits(codes, 4, 4, 0), _mm256_set1_epi8(8)));
                store(low + to, move_bits(codes, 4, 0, 0));
            } else {
                store(low + to,
                      c.bits < 4 ? _mm256_add_epi8(codes, _mm256_set1_epi8((char)(8 - (1 << (c.bits - 1))))) : codes);
            }
        }
    }
}

INLINE void unpack(const dnk_panel_set *shared, const dnk_integer_product *product, coding c, preface *unpacked) {
    const dnk_panel_set weights = *shared;
    const dnk_integer_product p = *product;
    *unpacked = (preface){is_bytes(c) || c.bits < 4 ? 4 : c.bits,
                          is_bytes(c) || weights.format.has_offsets || weights.format.zero_step != 0, is_bytes(c)};
    uint8_t *out = (uint8_t *)(unpacked + 1);
    for (size_t i = 0; i < p.count; i++, out += unpacked_bytes(p.span)) {
        unpack_span(&weights, c, find_span(&weights, c, 0, p.span, p.first + i), p.span, out,
                    is_bytes(c) ? out + p.count * unpacked_bytes(p.span) : NULL);
    }
}

void dnk_unpack_avx2(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    const dnk_format *format = &weights->format;
    if (dnk_format_is_plain(format) && format->bits == 4) {
        unpack(weights, product, (coding){4, true, false}, unpacked);
        return;
    }
    switch (format->table ? 0 : format->bits) {
    case 2: unpack(weights, product, (coding){2, false, false}, unpacked); break;
    case 3: unpack(weights, product, (coding){3, false, false}, unpacked); break;
    case 4: unpack(weights, product, (coding){4, false, false}, unpacked); break;
    case 5: unpack(weights, product, (coding){5, false, false}, unpacked); break;
    case 6: unpack(weights, product, (coding){6, false, false}, unpacked); break;
    case 8: unpack(weights, product, (coding){8, true, false}, unpacked); break;
    default: unpack(weights, product, (coding){4, false, true}, unpacked); break;
    }
}

/* At 6 rows: 12 sums, 2 vectors of levels, the activations and a product fill the 16 registers. */
INLINE void tile_rows(const uint8_t *unpacked, const dnk_integer_product *p, size_t rows, size_t span, size_t bits,
                      bool has_offsets) {
    const uint8_t *records = p->acts;
    float *const out = p->out;
    for (size_t left = p->count; left > 0;
         left--, records += TILE_ROWS * dnk_record_bytes(span), unpacked += unpacked_bytes(span)) {
        __m256i sums[TILE_ROWS][2];
        start_sums(sums, records, rows, span, bits);
        _Pragma("GCC unroll 4") for (size_t k = 0; k < span; k += 4) {
            const uint8_t *levels = unpacked + HEADER + DNK_PANEL * k;
            add_levels(sums, load(levels), load(levels + 32), records + k, rows, span);
        }
        const float *floats = (const void *)unpacked;
        UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            const header h = {_mm256_load_ps(floats + i % 2 * 8), _mm256_load_ps(floats + DNK_PANEL + i % 2 * 8)};
            add_span(widen(sums[i / 2][i % 2]), records + i / 2 * dnk_record_bytes(span) + span, h, has_offsets,
                     out + 8 * i);
        }
    }
}

INLINE void tile_whole(const uint8_t *unpacked, const dnk_integer_product *p, size_t span, size_t bits,
                       bool has_offsets) {
    if (has_offsets) {
        tile_rows(unpacked, p, TILE_ROWS, span, bits, true);
    } else {
        tile_rows(unpacked, p, TILE_ROWS, span, bits, false);
    }
}

static void tile_plane(const uint8_t *unpacked, const dnk_integer_product *p, size_t bits, bool has_offsets) {
    bits = dnk_max(bits, 4); /* So that the compiler knows it. */
    switch (p->rows) {
    case 1: tile_rows(unpacked, p, 1, p->span, bits, true); break;
    case 2: tile_rows(unpacked, p, 2, p->span, bits, true); break;
    case 3: tile_rows(unpacked, p, 3, p->span, bits, true); break;
    case 4: tile_rows(unpacked, p, 4, p->span, bits, true); break;
    case 5: tile_rows(unpacked, p, 5, p->span, bits, true); break;
    default:
        if (p->span == 64) {
            tile_whole(unpacked, p, 64, 4, has_offsets);
        } else if (p->span == 32 && bits == 4) {
            tile_whole(unpacked, p, 32, 4, has_offsets);
        } else if (p->span == 32) {
            tile_whole(unpacked, p, 32, 5, has_offsets);
        } else {
            tile_whole(unpacked, p, 16, bits, has_offsets);
        }
    }
}

void dnk_tile_avx2(const void *unpacked, size_t panels, const dnk_integer_product *product) {
    (void)panels;
    const preface *form = unpacked;
    const uint8_t *spans = (const uint8_t *)(form + 1);
    tile_plane(spans, product, form->bits, form->has_offsets);
    if (form->two_planes) tile_plane(spans + product->count * unpacked_bytes(product->span), product, 4, false);
}
