/* Integer matmul of many rows on AVX2.
 *
 * An unpacked span is scales [16], offsets [16], then one level to a byte: [span / 4][16 channels][4 depths]. A signed
 * byte is two levels, 16 * high + low. Those of 8 channels fill a span, low then high, so a panel becomes two runs of
 * spans for the same tile kernel. */
#include "base/size.h"
#include "kernels/x86/avx2_codes.h"

/* What follows the dot products of a span. */
typedef enum ending { SCALES, OFFSETS, BYTES } ending;

/* Ahead of the spans. */
typedef struct preface {
    _Alignas(64) size_t bits; /* Of the levels: 4 or more. */
    ending end;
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

/* `second` is for the second half of signed bytes. */
INLINE void unpack_span(const dnk_panel_set *weights, coding c, dnk_span_parts at, size_t span, uint8_t *first,
                        uint8_t *second) {
    UNROLL for (size_t half = 0; half < 2; half++) {
        header h = load_header(weights, c, at, half);
        /* The kernel takes 8 from each level. The offset gives that back to the low ones of signed bytes. */
        if (is_bytes(c)) h.offsets = _mm256_fmadd_ps(h.scales, _mm256_set1_ps(8), h.offsets);
        store_header(is_bytes(c) && half ? second : first, is_bytes(c) ? 0 : half, h);
    }
    const uint8_t *run = at.codes;
    for (size_t to = HEADER; to < unpacked_bytes(span); run += 32 * c.bits) {
        UNROLL for (size_t quad = 0; quad < 4; quad++, to += 64) {
            UNROLL for (size_t half = 0; half < 2; half++) {
                const __m256i codes = load_quad(weights, c, run, quad, half);
                if (is_bytes(c)) {
                    uint8_t *out = (half ? second : first) + to;
                    store(out, move_bits(codes, 4, 0, 0));
                    store(out + 32, _mm256_xor_si256(move_bits(codes, 4, 4, 0), _mm256_set1_epi8(8)));
                } else {
                    const int rise = c.bits < 4 ? 8 - (1 << (c.bits - 1)) : 0;
                    store(first + to + 32 * half, _mm256_add_epi8(codes, _mm256_set1_epi8((char)rise)));
                }
            }
        }
    }
}

INLINE void unpack(const dnk_panel_set *shared, const dnk_integer_product *product, coding c, preface *unpacked) {
    const dnk_panel_set weights = *shared;
    const dnk_integer_product p = *product;
    const bool has_offsets = weights.format.has_offsets || weights.format.zero_step != 0;
    *unpacked = (preface){is_bytes(c) || c.bits < 4 ? 4 : c.bits, is_bytes(c) ? BYTES : has_offsets ? OFFSETS : SCALES};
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

INLINE void add_sums(__m256i sums[][2], const float *floats, const uint8_t *trailers, size_t rows, size_t span,
                     ending end, float *out) {
    UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        if (end == BYTES && i % 2) continue;
        const header h = {_mm256_load_ps(floats + i % 2 * 8), _mm256_load_ps(floats + DNK_PANEL + i % 2 * 8)};
        __m256i dots = widen(sums[i / 2][i % 2]);
        if (end == BYTES) dots = _mm256_add_epi32(dots, _mm256_madd_epi16(sums[i / 2][1], _mm256_set1_epi16(16)));
        add_span(dots, trailers + i / 2 * dnk_record_bytes(span), h, end != SCALES, out + 8 * i);
    }
}

/* At 6 rows: 12 sums, 2 vectors of levels, the activations and a product fill the 16 registers. */
INLINE void tile_rows(const uint8_t *unpacked, const dnk_integer_product *p, size_t rows, size_t span, size_t bits,
                      ending end) {
    const uint8_t *records = p->acts;
    float *const out = p->out;
    const uint8_t *ahead = p->ahead;
    for (size_t left = p->count; left > 0;
         left--, records += TILE_ROWS * dnk_record_bytes(span), unpacked += unpacked_bytes(span)) {
        ahead = fetch_ahead(ahead);
        __m256i sums[TILE_ROWS][2];
        start_sums(sums, records, rows, span, bits);
        UNROLL for (size_t k = 0; k < DNK_MAX_SPAN; k += 4) {
            if (k % DNK_RUN == 0 && k >= span) break;
            const uint8_t *levels = unpacked + HEADER + DNK_PANEL * k;
            add_levels(sums, load(levels), load(levels + 32), records + k, rows, span);
        }
        __asm__("" ::: "memory"); /* Or GCC keeps a second copy of `out` on the stack. */
        if (end == BYTES) {
            add_sums(sums, (const void *)unpacked, records + span, rows, span, BYTES, out);
        } else {
            add_sums(sums, (const void *)unpacked, records + span, rows, span, rows == TILE_ROWS ? end : OFFSETS, out);
        }
    }
}

INLINE void tile_whole(const uint8_t *unpacked, const dnk_integer_product *p, size_t span, size_t bits, ending end) {
    switch (end) {
    case SCALES: tile_rows(unpacked, p, TILE_ROWS, span, bits, SCALES); break;
    case OFFSETS: tile_rows(unpacked, p, TILE_ROWS, span, bits, OFFSETS); break;
    default: tile_rows(unpacked, p, TILE_ROWS, span, 4, BYTES); break;
    }
}

static void tile_spans(const uint8_t *unpacked, const dnk_integer_product *p, size_t bits, ending end) {
    bits = dnk_max(bits, 4); /* So that the compiler knows it. */
    switch (p->rows) {
    case 1: tile_rows(unpacked, p, 1, p->span, bits, end); break;
    case 2: tile_rows(unpacked, p, 2, p->span, bits, end); break;
    case 3: tile_rows(unpacked, p, 3, p->span, bits, end); break;
    case 4: tile_rows(unpacked, p, 4, p->span, bits, end); break;
    case 5: tile_rows(unpacked, p, 5, p->span, bits, end); break;
    default:
        if (p->span == 64) {
            tile_whole(unpacked, p, 64, 4, end);
        } else if (p->span == 32 && bits == 4) {
            tile_whole(unpacked, p, 32, 4, end);
        } else if (p->span == 32) {
            tile_whole(unpacked, p, 32, 5, end);
        } else {
            tile_whole(unpacked, p, 16, bits, end);
        }
    }
}

void dnk_tile_avx2(const void *unpacked, size_t panels, const dnk_integer_product *product) {
    (void)panels;
    const preface *form = unpacked;
    const uint8_t *spans = (const uint8_t *)(form + 1);
    tile_spans(spans, product, form->bits, form->end);
    if (form->end != BYTES) return;
    dnk_integer_product second = *product;
    second.ahead = NULL;
    second.out += DNK_PANEL / 2;
    tile_spans(spans + product->count * unpacked_bytes(product->span), &second, 4, BYTES);
}
