/* Quantized activations on AVX2, and their products with packed weights for a few rows. */
#include "kernels/x86/avx2_codes.h"

/* ---- Activations ---- */

INLINE __m128i fold_max(__m256i words) {
    __m128i half = _mm_max_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, 0x4E));
    return _mm_max_epi32(half, _mm_shuffle_epi32(half, 0xB1));
}

INLINE void quantize_span(const float *x, size_t span, uint8_t *record) {
    __m256i largest = _mm256_setzero_si256(); /* As bits, so that a NaN wins. */
    for (size_t k = 0; k < span; k += 8) {
        largest =
            _mm256_max_epi32(largest, _mm256_and_si256(load((const uint8_t *)(x + k)), _mm256_set1_epi32(INT32_MAX)));
    }
    dnk_span_trailer trailer = {.scale = _mm_cvtss_f32(_mm_castsi128_ps(fold_max(largest))) / 127};
    const __m256 inverse = _mm256_set1_ps(trailer.scale > 1e-36F ? 1 / trailer.scale : 0);
    __m128i pairs = _mm_setzero_si128();
    for (size_t k = 0; k < span; k += 16) {
        const __m256i low = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(x + k), inverse));
        const __m256i high = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(x + k + 8), inverse));
        const __m256i words = _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xD8);
        const __m128i codes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
        _mm_storeu_si128((void *)(record + k), codes);
        pairs = _mm_add_epi16(pairs, _mm_maddubs_epi16(_mm_set1_epi8(1), codes));
    }
    pairs = _mm_add_epi16(pairs, _mm_shuffle_epi32(pairs, 0x4E));
    pairs = _mm_add_epi16(pairs, _mm_shuffle_epi32(pairs, 0xB1));
    const int even = (int16_t)_mm_extract_epi16(pairs, 0);
    const int odd = (int16_t)_mm_extract_epi16(pairs, 1);
    trailer.byte_bias = -128 * (even + odd);
    trailer.sum = trailer.scale * (float)(even + odd);
    trailer.pair_bias[0] = (int16_t)(-8 * even);
    trailer.pair_bias[1] = (int16_t)(-8 * odd);
    memcpy(record + span, &trailer, sizeof trailer);
}

void dnk_quantize_avx2(const float *x, size_t depth, size_t span, uint8_t *records) {
    for (; depth >= span; depth -= span, x += span, records += TILE_ROWS * dnk_record_bytes(span)) {
        if (span == 64) {
            quantize_span(x, 64, records);
        } else {
            quantize_span(x, span, records);
        }
    }
    if (depth == 0) return;
    float padded[DNK_MAX_SPAN] = {0};
    memcpy(padded, x, depth * sizeof *x);
    quantize_span(padded, span, records);
}

/* ---- One row or a few ---- */

INLINE void dot_levels(__m256i sums[][2], const dnk_panel_set *weights, coding c, const uint8_t *run,
                       const uint8_t *records, size_t rows, size_t span) {
    start_sums(sums, records, rows, span, c.bits);
    for (size_t k = 0; k < span; k += DNK_RUN, run += 32 * c.bits) {
        UNROLL for (size_t quad = 0; quad < 4; quad++) {
            add_levels(sums, load_quad(weights, c, run, quad, 0), load_quad(weights, c, run, quad, 1),
                       records + k + 4 * quad, rows, span);
        }
    }
    UNROLL for (size_t i = 0; i < 2 * rows; i++) sums[i / 2][i % 2] = widen(sums[i / 2][i % 2]);
}

/* The weights' signs move to the activations, which keeps each pair's sum within 2 * 128 * 127. */
INLINE void dot_bytes(__m256i sums[][2], const dnk_panel_set *weights, coding c, const uint8_t *run,
                      const uint8_t *records, size_t rows, size_t span) {
    UNROLL for (size_t row = 0; row < rows; row++) sums[row][0] = sums[row][1] = _mm256_setzero_si256();
    for (size_t k = 0; k < span; k += DNK_RUN, run += 32 * c.bits) {
        UNROLL for (size_t i = 0; i < 8; i++) {
            const __m256i values = load_quad(weights, c, run, i / 2, i % 2);
            const __m256i magnitudes = _mm256_abs_epi8(values);
            UNROLL for (size_t row = 0; row < rows; row++) {
                const __m256i acts =
                    _mm256_sign_epi8(broadcast(records + row * dnk_record_bytes(span) + k + i / 2 * 4), values);
                sums[row][i % 2] = _mm256_add_epi32(sums[row][i % 2], widen(_mm256_maddubs_epi16(magnitudes, acts)));
                PIN(sums[row][i % 2]);
            }
        }
    }
}

INLINE void stream_span(const dnk_panel_set *weights, coding c, dnk_span_parts at, const uint8_t *records, size_t rows,
                        size_t span, float *out) {
    __m256i sums[DNK_AVX2_STREAM_ROWS][2];
    if (is_bytes(c)) {
        dot_bytes(sums, weights, c, at.codes, records, rows, span);
    } else {
        dot_levels(sums, weights, c, at.codes, records, rows, span);
    }
    UNROLL for (size_t half = 0; half < 2; half++) {
        const header h = load_header(weights, c, at, half);
        UNROLL for (size_t row = 0; row < rows; row++) {
            add_span(sums[row][half], records + row * dnk_record_bytes(span) + span, h, true,
                     out + row * DNK_PANEL + 8 * half);
        }
    }
}

/* The panels advance together, since several streams read memory faster than one. Each has its own instructions, by
 * which the CPU's prefetcher tells them apart. */
INLINE void stream_rows(const dnk_panel_set *shared, const dnk_integer_product *product, coding c, size_t rows) {
    const dnk_panel_set weights = *shared; /* Stores to `out` cannot change copies. */
    const dnk_integer_product p = *product;
    const uint8_t *records = p.acts;
    for (size_t index = p.first; index < p.first + p.count; index++, records += TILE_ROWS * dnk_record_bytes(p.span)) {
        if (rows > 1 && !c.plain) { /* Unrolled, these would be most of the library's code. */
            for (size_t panel = 0; panel < weights.count; panel++) {
                stream_span(&weights, c, find_span(&weights, c, panel, p.span, index), records, rows, p.span,
                            p.out + panel * p.panel_stride);
            }
            continue;
        }
        UNROLL for (size_t panel = 0; panel < DNK_STREAM_PANELS; panel++) {
            if (panel >= weights.count) break;
            stream_span(&weights, c, find_span(&weights, c, panel, p.span, index), records, rows, p.span,
                        p.out + panel * p.panel_stride);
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

void dnk_stream_4_avx2(const dnk_panel_set *weights, const dnk_integer_product *product) {
    stream(weights, product, (coding){4, true, false});
}

void dnk_stream_8_avx2(const dnk_panel_set *weights, const dnk_integer_product *product) {
    stream(weights, product, (coding){8, true, false});
}

void dnk_stream_any_avx2(const dnk_panel_set *weights, const dnk_integer_product *product) {
    switch (weights->format.table ? 0 : weights->format.bits) {
    case 2: stream(weights, product, (coding){2, false, false}); break;
    case 3: stream(weights, product, (coding){3, false, false}); break;
    case 4: stream(weights, product, (coding){4, false, false}); break;
    case 5: stream(weights, product, (coding){5, false, false}); break;
    case 6: stream(weights, product, (coding){6, false, false}); break;
    default: stream(weights, product, (coding){4, false, true}); break;
    }
}
