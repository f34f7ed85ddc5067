/* Integer matmul with AVX-VNNI, for CPUs that have vpdpbusd at 256 bits only. The rest of the set is AVX2's.
 *
 * Weights are the instruction's unsigned side: levels as they are stored, or signed bytes raised by 128. Each sum
 * starts at what that rise adds to it, negated.
 *
 * An unpacked span is scales [16], offsets [16], then raised bytes: [span / 4][16 channels][4 depths]. A plain 4-bit
 * weight is 8 * (code - zero point), with an eighth of the scale, and so needs no offset. */
#include "kernels/x86/avx2_codes.h"

/* Where the sums start for weights that are 2^(bits - 1) too high. */
INLINE void start_dots(__m256i sums[][2], const uint8_t *records, size_t rows, size_t span, size_t bits) {
    UNROLL for (size_t row = 0; row < rows; row++) {
        const __m256i bias =
            broadcast(records + row * dnk_record_bytes(span) + span + offsetof(dnk_span_trailer, byte_bias));
        sums[row][0] = sums[row][1] = bits == 8 ? bias : _mm256_srai_epi32(bias, (int)(8 - bits));
    }
}

/* Four depths, for each row. */
INLINE void add_dots(__m256i sums[][2], __m256i left, __m256i right, const uint8_t *codes, size_t rows, size_t span) {
    UNROLL for (size_t row = 0; row < rows; row++) {
        const __m256i acts = broadcast(codes + row * dnk_record_bytes(span));
        sums[row][0] = _mm256_dpbusd_avx_epi32(sums[row][0], left, acts);
        sums[row][1] = _mm256_dpbusd_avx_epi32(sums[row][1], right, acts);
        PIN(sums[row][0]);
        PIN(sums[row][1]);
    }
}

INLINE __m256i load_unsigned(const dnk_panel_set *weights, coding c, const uint8_t *run, size_t quad, size_t half) {
    const __m256i codes = load_quad(weights, c, run, quad, half);
    return is_bytes(c) ? _mm256_xor_si256(codes, _mm256_set1_epi8(INT8_MIN)) : codes;
}

/* ---- One row or a few ---- */

INLINE void stream_span(const dnk_panel_set *weights, coding c, size_t panel, size_t index, const uint8_t *records,
                        const dnk_integer_product *p, size_t rows) {
    const dnk_span_parts at = find_span(weights, c, panel, p->span, index);
    __m256i sums[DNK_AVX2_STREAM_ROWS][2];
    start_dots(sums, records, rows, p->span, is_bytes(c) ? 8 : c.bits);
    const uint8_t *run = at.codes;
    for (size_t k = 0; k < p->span; k += DNK_RUN, run += 32 * c.bits) {
        UNROLL for (size_t quad = 0; quad < 4; quad++) {
            add_dots(sums, load_unsigned(weights, c, run, quad, 0), load_unsigned(weights, c, run, quad, 1),
                     records + k + 4 * quad, rows, p->span);
        }
    }
    UNROLL for (size_t half = 0; half < 2; half++) {
        const header h = load_header(weights, c, at, half);
        UNROLL for (size_t row = 0; row < rows; row++) {
            add_span(sums[row][half], records + row * dnk_record_bytes(p->span) + p->span, h, true,
                     p->out + panel * p->panel_stride + row * DNK_PANEL + 8 * half);
        }
    }
}

/* The panels advance together. For one row each has its own instructions, by which the prefetcher tells them apart. */
INLINE void stream_rows(const dnk_panel_set *shared, const dnk_integer_product *product, coding c, size_t rows) {
    const dnk_panel_set weights = *shared; /* Stores to `out` cannot change copies. */
    const dnk_integer_product p = *product;
    const uint8_t *records = p.acts;
    for (size_t index = p.first; index < p.first + p.count; index++, records += TILE_ROWS * dnk_record_bytes(p.span)) {
        if (rows > 1) {
            for (size_t i = 0; i < weights.count; i++) stream_span(&weights, c, i, index, records, &p, rows);
            continue;
        }
        UNROLL for (size_t i = 0; i < DNK_STREAM_PANELS; i++) {
            if (i < weights.count) stream_span(&weights, c, i, index, records, &p, 1);
        }
    }
}

INLINE void stream(const dnk_panel_set *weights, const dnk_integer_product *p, coding c) {
    switch (p->rows) {
    case 1: stream_rows(weights, p, c, 1); break;
    case 2: stream_rows(weights, p, c, 2); break;
    case 3: stream_rows(weights, p, c, 3); break;
    default: stream_rows(weights, p, c, 4); break;
    }
}

void dnk_stream_vnni(const dnk_panel_set *weights, const dnk_integer_product *product) {
    if (dnk_format_is_plain(&weights->format) && weights->format.bits == 4) {
        stream(weights, product, (coding){4, true, false});
        return;
    }
    switch (weights->format.table ? 0 : weights->format.bits) {
    case 2: stream(weights, product, (coding){2, false, false}); break;
    case 3: stream(weights, product, (coding){3, false, false}); break;
    case 4: stream(weights, product, (coding){4, false, false}); break;
    case 5: stream(weights, product, (coding){5, false, false}); break;
    case 6: stream(weights, product, (coding){6, false, false}); break;
    case 8: stream(weights, product, (coding){8, true, false}); break;
    default: stream(weights, product, (coding){4, false, true}); break;
    }
}

/* ---- Many rows ---- */

/* Ahead of the spans. */
typedef struct preface {
    _Alignas(64) bool has_offsets;
} preface;

enum { HEADER = 2 * DNK_PANEL * sizeof(float) };

/* What to add to 8 * level, in each of a channel's four bytes: from 8 to 128. */
INLINE __m256i fold_zeros(const dnk_panel_set *weights, dnk_span_parts at, size_t half) {
    const __m256 zeros = load_bytes(at.block + weights->header_bytes - DNK_PANEL + 8 * half);
    const __m256 rises = _mm256_fnmadd_ps(zeros, _mm256_set1_ps(8 * weights->format.zero_step), _mm256_set1_ps(64));
    const __m128i lowest = _mm_setr_epi8(0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12);
    return _mm256_shuffle_epi8(_mm256_cvtps_epi32(rises), _mm256_broadcastsi128_si256(lowest));
}

INLINE void unpack_half(const dnk_panel_set *weights, coding c, dnk_span_parts at, size_t span, size_t half,
                        uint8_t *out) {
    const bool folds = c.plain && c.bits == 4;
    const header h = load_header(weights, c, at, half);
    _mm256_store_ps((void *)out, folds ? _mm256_mul_ps(h.scales, _mm256_set1_ps(0.125F)) : h.scales);
    _mm256_store_ps((void *)(out + HEADER / 2), folds ? _mm256_setzero_ps() : h.offsets);
    const __m256i rise =
        folds ? fold_zeros(weights, at, half) : _mm256_set1_epi8((char)(is_bytes(c) ? 0 : 128 - (1 << (c.bits - 1))));
    const uint8_t *run = at.codes;
    out += HEADER;
    for (size_t k = 0; k < span; k += DNK_RUN, run += 32 * c.bits) {
        UNROLL for (size_t quad = 0; quad < 4; quad++, out += 64) {
            const __m256i codes = load_unsigned(weights, c, run, quad, half);
            _mm256_store_si256((void *)out, _mm256_add_epi8(folds ? _mm256_slli_epi16(codes, 3) : codes, rise));
        }
    }
}

INLINE void unpack(const dnk_panel_set *shared, const dnk_integer_product *product, coding c, preface *unpacked) {
    const dnk_panel_set weights = *shared;
    const dnk_integer_product p = *product;
    unpacked->has_offsets = weights.format.has_offsets || (c.bits == 8 && weights.format.zero_step != 0);
    uint8_t *out = (uint8_t *)(unpacked + 1);
    for (size_t i = 0; i < p.count; i++, out += HEADER + DNK_PANEL * p.span) {
        const dnk_span_parts at = find_span(&weights, c, 0, p.span, p.first + i);
        UNROLL for (size_t half = 0; half < 2; half++) unpack_half(&weights, c, at, p.span, half, out + 32 * half);
    }
}

void dnk_unpack_vnni(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    if (dnk_format_is_plain(&weights->format) && weights->format.bits == 4) {
        unpack(weights, product, (coding){4, true, false}, unpacked);
        return;
    }
    switch (weights->format.table ? 0 : weights->format.bits) {
    case 2: unpack(weights, product, (coding){2, false, false}, unpacked); break;
    case 3: unpack(weights, product, (coding){3, false, false}, unpacked); break;
    case 4: unpack(weights, product, (coding){4, false, false}, unpacked); break;
    case 5: unpack(weights, product, (coding){5, false, false}, unpacked); break;
    case 6: unpack(weights, product, (coding){6, false, false}, unpacked); break;
    case 8: unpack(weights, product, (coding){8, true, false}, unpacked); break;
    default: unpack(weights, product, (coding){4, false, true}, unpacked); break;
    }
}

/* At 6 rows: 12 sums, 2 vectors of weights and the activations, in 16 registers. */
INLINE void tile_rows(const uint8_t *unpacked, const dnk_integer_product *p, size_t rows, size_t span,
                      bool has_offsets) {
    const uint8_t *records = p->acts;
    float *const out = p->out;
    const uint8_t *ahead = p->ahead;
    for (size_t left = p->count; left > 0; left--, records += TILE_ROWS * dnk_record_bytes(span)) {
        ahead = fetch_ahead(ahead);
        const float *floats = (const void *)unpacked;
        __m256i sums[TILE_ROWS][2];
        start_dots(sums, records, rows, span, 8);
        unpacked += HEADER;
        UNROLL for (size_t k = 0; k < DNK_MAX_SPAN; k += 4, unpacked += 64) {
            if (k % DNK_RUN == 0 && k >= span) break;
            add_dots(sums, load(unpacked), load(unpacked + 32), records + k, rows, span);
        }
        __asm__("" ::: "memory"); /* Or GCC keeps a second copy of `out` on the stack. */
        UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            const header h = {_mm256_load_ps(floats + i % 2 * 8), _mm256_load_ps(floats + DNK_PANEL + i % 2 * 8)};
            add_span(sums[i / 2][i % 2], records + i / 2 * dnk_record_bytes(span) + span, h, has_offsets, out + 8 * i);
        }
    }
}

/* A partial tile goes two rows at a time. */
static void tile_part(const uint8_t *spans, dnk_integer_product p) {
    for (; p.rows >= 2; p.rows -= 2, p.acts += 2 * dnk_record_bytes(p.span), p.out += 2 * DNK_PANEL) {
        tile_rows(spans, &p, 2, p.span, true);
    }
    if (p.rows) tile_rows(spans, &p, 1, p.span, true);
}

void dnk_tile_vnni(const void *unpacked, size_t panels, const dnk_integer_product *product) {
    (void)panels;
    const preface *form = unpacked;
    const uint8_t *spans = (const uint8_t *)(form + 1);
    if (product->rows < TILE_ROWS) {
        tile_part(spans, *product);
    } else if (product->span == 64 && !form->has_offsets) {
        tile_rows(spans, product, TILE_ROWS, 64, false);
    } else if (!form->has_offsets) {
        tile_rows(spans, product, TILE_ROWS, product->span, false);
    } else {
        tile_rows(spans, product, TILE_ROWS, product->span, true);
    }
}
