/* Integer matmul on AVX2.
 *
 * vpmaddubsw multiplies unsigned by signed bytes and adds pairs into 16 bits. The stored 4-bit levels, code + 8, are
 * its unsigned side. Their sum over a span can overflow 16 bits, but the sum over the codes themselves cannot:
 * 32 * 8 * 127 < 2^15. So each sum starts at the record's pair_bias, wraps freely, and is exact when the span ends.
 * That leaves one multiply and one add for every 32 products. */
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

/* ---- Shared by both paths. A panel is two halves of 8 channels. ---- */

INLINE __m256 load_scales(const dnk_panel_set *weights, const uint8_t *block, size_t half) {
    return weights->wide ? _mm256_loadu_ps((const void *)(block + 32 * half))
                         : _mm256_cvtph_ps(_mm_loadu_si128((const void *)(block + 16 * half)));
}

/* A format with no zero points has a step of 0, which cancels whatever bytes are read. */
INLINE __m256 load_zeros(const dnk_panel_set *weights, const uint8_t *block, size_t half) {
    const __m128i bytes = _mm_loadl_epi64((const void *)(block + weights->header_bytes - DNK_PANEL + 8 * half));
    return _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes)), _mm256_set1_ps(weights->zero_step));
}

INLINE __m256i widen(__m256i pairs) {
    return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

INLINE void add_span(__m256i dots, const uint8_t *trailer, __m256 scales, __m256 zeros, float *out) {
    const __m256 scale = _mm256_castsi256_ps(broadcast(trailer + offsetof(dnk_span_trailer, scale)));
    const __m256 sum = _mm256_castsi256_ps(broadcast(trailer + offsetof(dnk_span_trailer, sum)));
    const __m256 centred = _mm256_fnmadd_ps(zeros, sum, _mm256_mul_ps(_mm256_cvtepi32_ps(dots), scale));
    _mm256_storeu_ps(out, _mm256_fmadd_ps(centred, scales, _mm256_loadu_ps(out)));
}

INLINE __m256i low_nibbles(__m256i bytes) {
    return _mm256_and_si256(bytes, _mm256_set1_epi8(15));
}

INLINE __m256i high_nibbles(__m256i bytes) {
    return low_nibbles(_mm256_srli_epi16(bytes, 4));
}

INLINE void start_sums(__m256i sums[][2], const uint8_t *records, size_t rows, size_t span) {
    UNROLL for (size_t row = 0; row < rows; row++) {
        sums[row][0] = sums[row][1] =
            broadcast(records + row * dnk_record_bytes(span) + span + offsetof(dnk_span_trailer, pair_bias));
    }
}

/* Four depths of 4-bit levels, for each row. */
INLINE void add_levels(__m256i sums[][2], __m256i left, __m256i right, const uint8_t *codes, size_t rows, size_t span) {
    UNROLL for (size_t row = 0; row < rows; row++) {
        const __m256i acts = broadcast(codes + row * dnk_record_bytes(span));
        sums[row][0] = _mm256_add_epi16(sums[row][0], _mm256_maddubs_epi16(left, acts));
        PIN(sums[row][0]);
        sums[row][1] = _mm256_add_epi16(sums[row][1], _mm256_maddubs_epi16(right, acts));
        PIN(sums[row][1]);
    }
}

/* ---- One row or a few ---- */

INLINE void dots_4(__m256i sums[][2], const uint8_t *codes, const uint8_t *records, size_t rows, size_t span) {
    start_sums(sums, records, rows, span);
    _Pragma("GCC unroll 2") for (size_t k = 0; k < span; k += 8, codes += 64) {
        const __m256i left = load(codes);
        const __m256i right = load(codes + 32);
        add_levels(sums, low_nibbles(left), low_nibbles(right), records + k, rows, span);
        add_levels(sums, high_nibbles(left), high_nibbles(right), records + k + 4, rows, span);
    }
    UNROLL for (size_t i = 0; i < 2 * rows; i++) sums[i / 2][i % 2] = widen(sums[i / 2][i % 2]);
}

/* The weights' signs move to the activations, which keeps each pair's sum within 2 * 128 * 127. */
INLINE void dots_8(__m256i sums[][2], const uint8_t *codes, const uint8_t *records, size_t rows, size_t span) {
    UNROLL for (size_t row = 0; row < rows; row++) sums[row][0] = sums[row][1] = _mm256_setzero_si256();
    _Pragma("GCC unroll 2") for (size_t k = 0; k < span; k += 4, codes += 64) {
        UNROLL for (size_t half = 0; half < 2; half++) {
            const __m256i weights = load(codes + 32 * half);
            const __m256i magnitudes = _mm256_abs_epi8(weights);
            UNROLL for (size_t row = 0; row < rows; row++) {
                const __m256i acts = _mm256_sign_epi8(broadcast(records + row * dnk_record_bytes(span) + k), weights);
                sums[row][half] = _mm256_add_epi32(sums[row][half], widen(_mm256_maddubs_epi16(magnitudes, acts)));
            }
        }
    }
}

/* The panels advance together, since several streams read memory faster than one. */
INLINE void stream_rows(const dnk_panel_set *shared, const dnk_integer_product *p, size_t bits, size_t rows,
                        size_t span) {
    const dnk_panel_set weights = *shared; /* Stores to `out` cannot change a copy. */
    const uint8_t *records = p->acts;
    for (size_t index = p->first; index < p->first + p->count; index++, records += TILE_ROWS * dnk_record_bytes(span)) {
        const size_t start = dnk_span_codes(&weights, bits, span, index);
        UNROLL for (size_t panel = 0; panel < DNK_STREAM_PANELS; panel++) {
            if (panel >= weights.count) break;
            const uint8_t *block = dnk_span_block(&weights, panel, span, index);
            __m256i sums[DNK_AVX2_STREAM_ROWS][2];
            if (bits == 4) {
                dots_4(sums, block + start, records, rows, span);
            } else {
                dots_8(sums, block + start, records, rows, span);
            }
            UNROLL for (size_t half = 0; half < 2; half++) {
                const __m256 scales = load_scales(&weights, block, half);
                const __m256 zeros = load_zeros(&weights, block, half);
                UNROLL for (size_t row = 0; row < rows; row++) {
                    add_span(sums[row][half], records + row * dnk_record_bytes(span) + span, scales, zeros,
                             p->out + panel * p->panel_stride + row * DNK_PANEL + 8 * half);
                }
            }
        }
    }
}

INLINE void stream(const dnk_panel_set *weights, const dnk_integer_product *p, size_t bits) {
    switch (p->rows) {
    case 1: stream_rows(weights, p, bits, 1, p->span); break;
    case 2: stream_rows(weights, p, bits, 2, p->span); break;
    case 3: stream_rows(weights, p, bits, 3, p->span); break;
    default: stream_rows(weights, p, bits, 4, p->span); break;
    }
}

void dnk_stream_4_avx2(const dnk_panel_set *weights, const dnk_integer_product *product) {
    stream(weights, product, 4);
}

void dnk_stream_8_avx2(const dnk_panel_set *weights, const dnk_integer_product *product) {
    stream(weights, product, 8);
}

/* ---- Many rows ----
 *
 * An unpacked span is scales [16], zero points [16], then one level to a byte: [span / 4][16 channels][4 depths].
 * 8-bit codes become two planes of such spans, 16 * high + low, for the same tile kernel. */

enum { HEADER = 2 * DNK_PANEL * sizeof(float) };

INLINE size_t unpacked_bytes(size_t span) {
    return HEADER + DNK_PANEL * span;
}

INLINE void store(uint8_t *at, __m256i bytes) {
    _mm256_store_si256((void *)at, bytes);
}

INLINE void store_header(uint8_t *out, size_t half, __m256 scales, __m256 zeros) {
    store(out + 32 * half, _mm256_castps_si256(scales));
    store(out + 64 + 32 * half, _mm256_castps_si256(zeros));
}

void dnk_unpack_4_avx2(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    const size_t span = product->span;
    uint8_t *out = unpacked;
    for (size_t index = product->first; index < product->first + product->count; index++) {
        const uint8_t *block = dnk_span_block(weights, 0, span, index);
        const uint8_t *codes = block + dnk_span_codes(weights, 4, span, index);
        for (size_t half = 0; half < 2; half++) {
            store_header(out, half, load_scales(weights, block, half), load_zeros(weights, block, half));
        }
        out += HEADER;
        for (size_t k = 0; k < span; k += 8, codes += 64, out += 128) {
            for (size_t at = 0; at < 64; at += 32) {
                const __m256i bytes = load(codes + at);
                store(out + at, low_nibbles(bytes));
                store(out + 64 + at, high_nibbles(bytes));
            }
        }
    }
}

void dnk_unpack_8_avx2(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    const size_t span = product->span;
    uint8_t *high = unpacked;
    for (size_t i = 0; i < product->count; i++, high += unpacked_bytes(span)) {
        uint8_t *low = high + product->count * unpacked_bytes(span);
        const uint8_t *block = dnk_span_block(weights, 0, span, product->first + i);
        const uint8_t *codes = block + dnk_span_codes(weights, 8, span, product->first + i);
        for (size_t half = 0; half < 2; half++) {
            const __m256 scales = load_scales(weights, block, half);
            store_header(high, half, _mm256_mul_ps(scales, _mm256_set1_ps(16)), _mm256_setzero_ps());
            /* The kernel takes 8 from each level, which the low plane's zero point gives back. */
            store_header(low, half, scales, _mm256_sub_ps(load_zeros(weights, block, half), _mm256_set1_ps(8)));
        }
        for (size_t at = 0; at < DNK_PANEL * span; at += 32) {
            const __m256i bytes = load(codes + at);
            store(high + HEADER + at, _mm256_xor_si256(high_nibbles(bytes), _mm256_set1_epi8(8)));
            store(low + HEADER + at, low_nibbles(bytes));
        }
    }
}

/* At 6 rows: 12 sums, 2 vectors of levels, the activations and a product fill the 16 registers. */
INLINE void tile_rows(const uint8_t *unpacked, const dnk_integer_product *p, size_t rows, size_t span) {
    const uint8_t *records = p->acts;
    float *const out = p->out;
    for (size_t left = p->count; left > 0;
         left--, records += TILE_ROWS * dnk_record_bytes(span), unpacked += unpacked_bytes(span)) {
        __m256i sums[TILE_ROWS][2];
        start_sums(sums, records, rows, span);
        _Pragma("GCC unroll 4") for (size_t k = 0; k < span; k += 4) {
            const uint8_t *levels = unpacked + HEADER + DNK_PANEL * k;
            add_levels(sums, load(levels), load(levels + 32), records + k, rows, span);
        }
        const float *header = (const void *)unpacked;
        UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            add_span(widen(sums[i / 2][i % 2]), records + i / 2 * dnk_record_bytes(span) + span,
                     _mm256_load_ps(header + i % 2 * 8), _mm256_load_ps(header + DNK_PANEL + i % 2 * 8), out + 8 * i);
        }
    }
}

void dnk_tile_4_avx2(const void *unpacked, size_t panels, const dnk_integer_product *product) {
    (void)panels;
    const size_t span = product->span;
    switch (product->rows) {
    case 1: tile_rows(unpacked, product, 1, span); break;
    case 2: tile_rows(unpacked, product, 2, span); break;
    case 3: tile_rows(unpacked, product, 3, span); break;
    case 4: tile_rows(unpacked, product, 4, span); break;
    case 5: tile_rows(unpacked, product, 5, span); break;
    default:
        if (span == 64) {
            tile_rows(unpacked, product, TILE_ROWS, 64);
        } else if (span == 32) {
            tile_rows(unpacked, product, TILE_ROWS, 32);
        } else {
            tile_rows(unpacked, product, TILE_ROWS, 16);
        }
    }
}

void dnk_tile_8_avx2(const void *unpacked, size_t panels, const dnk_integer_product *product) {
    dnk_tile_4_avx2(unpacked, panels, product);
    dnk_tile_4_avx2((const uint8_t *)unpacked + product->count * unpacked_bytes(product->span), panels, product);
}
