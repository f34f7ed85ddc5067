/* The float kernels on AVX2, and the tables of the sets that use them. */
#include "kernels/x86/avx2.h"

#include <float.h>
#include <immintrin.h>
#include <math.h>

#include "base/size.h"
#include "platform/cpu.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

/* ---- Matmul ---- */

enum { FLOAT_ROWS = 6, MOST_SUMS = 12 };

INLINE void multiply_tile(const dnk_float_product *p, bool halves, size_t row, size_t strip, size_t rows,
                          size_t strips) {
    const size_t element = halves ? sizeof(uint16_t) : sizeof(float);
    const size_t vectors = 2 * strips;
    const float *a = p->a + row * p->a_stride;
    const char *b = (const char *)p->b + strip * p->b_strip_stride * element;
    __m256 sums[MOST_SUMS];
    UNROLL for (size_t i = 0; i < rows * vectors; i++) sums[i] = _mm256_setzero_ps();
    for (size_t k = 0; k < p->depth; k++, b += p->b_stride * element) {
        __m256 columns[8];
        UNROLL for (size_t v = 0; v < vectors; v++) {
            const void *at = b + (v / 2 * p->b_strip_stride + v % 2 * 8) * element;
            columns[v] = halves ? _mm256_cvtph_ps(_mm_loadu_si128(at)) : _mm256_loadu_ps(at);
        }
        UNROLL for (size_t r = 0; r < rows; r++) {
            const __m256 factor = _mm256_set1_ps(a[r * p->a_stride + k]);
            UNROLL for (size_t v = 0; v < vectors; v++) {
                sums[r * vectors + v] = _mm256_fmadd_ps(factor, columns[v], sums[r * vectors + v]);
            }
        }
    }
    const dnk_float_product to = *p; /* The stores cannot change a copy. */
    UNROLL for (size_t i = 0; i < rows * vectors; i++) {
        const size_t v = i % vectors;
        float *out = to.out + (strip + v / 2) * to.out_strip_stride + (row + i / vectors) * to.out_stride + v % 2 * 8;
        _mm256_storeu_ps(out, to.accumulate ? _mm256_add_ps(sums[i], _mm256_loadu_ps(out)) : sums[i]);
    }
}

/* Fewer rows take more strips at once, to keep enough sums in flight. */
INLINE void multiply_rows(const dnk_float_product *p, bool halves, size_t row, size_t rows) {
    const size_t strips = rows == 1 ? 4 : rows == 2 ? 2 : 1;
    size_t strip = 0;
    for (; strip + strips <= p->strips; strip += strips) multiply_tile(p, halves, row, strip, rows, strips);
    for (; strip < p->strips; strip++) multiply_tile(p, halves, row, strip, rows, 1);
}

INLINE void multiply(const dnk_float_product *p, bool halves) {
    for (size_t row = 0; row < p->rows; row += FLOAT_ROWS) {
        switch (p->rows - row) {
        case 1: multiply_rows(p, halves, row, 1); break;
        case 2: multiply_rows(p, halves, row, 2); break;
        case 3: multiply_rows(p, halves, row, 3); break;
        case 4: multiply_rows(p, halves, row, 4); break;
        case 5: multiply_rows(p, halves, row, 5); break;
        default: multiply_rows(p, halves, row, FLOAT_ROWS); break;
        }
    }
}

static void multiply_f16(const dnk_float_product *product) {
    multiply(product, true);
}

static void multiply_f32(const dnk_float_product *product) {
    multiply(product, false);
}

/* ---- Rows ---- */

/* All ones in the lanes whose index, from `first`, is under `count`. */
INLINE __m256i lanes_under(size_t first, size_t count) {
    const int left = (int)dnk_min(count - dnk_min(first, count), 8);
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(left), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE float fold(__m256 lanes, bool largest) {
    __m128 half = _mm256_castps256_ps128(lanes);
    __m128 other = _mm256_extractf128_ps(lanes, 1);
    UNROLL for (int step = 0; step < 3; step++) {
        half = largest ? _mm_max_ps(half, other) : _mm_add_ps(half, other);
        other = step == 0 ? _mm_movehl_ps(half, half) : _mm_movehdup_ps(half);
    }
    return _mm_cvtss_f32(half);
}

/* exp(x) = 2^n * exp(r), with |r| <= ln(2) / 2 and the series of exp(r) up to r^6: an error of about 2e-7.
 * Under -60 it is 0, so that no later product is subnormal, which is slow. */
INLINE __m256 exponential(__m256 x) {
    const __m256 negligible = _mm256_cmp_ps(x, _mm256_set1_ps(-60), _CMP_LT_OQ);
    x = _mm256_min_ps(_mm256_set1_ps(80), x);               /* In this order, a NaN passes. */
    const __m256 rounder = _mm256_set1_ps(0x1.8p23F + 127); /* Leaves n, biased, in the low bits of the sum. */
    const __m256 shifted = _mm256_fmadd_ps(x, _mm256_set1_ps((float)M_LOG2E), rounder);
    const __m256 n = _mm256_sub_ps(shifted, rounder);
    __m256 r = _mm256_fnmadd_ps(n, _mm256_set1_ps((float)M_LN2), x);
    r = _mm256_fnmadd_ps(n, _mm256_set1_ps((float)(M_LN2 - (double)(float)M_LN2)), r);
    static const float terms[] = {1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 1 / 2.0F, 1, 1};
    __m256 series = _mm256_set1_ps(1 / 720.0F);
    UNROLL for (size_t i = 0; i < DNK_COUNT_OF(terms); i++) {
        series = _mm256_fmadd_ps(series, r, _mm256_set1_ps(terms[i]));
    }
    const __m256 power = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(shifted), 23));
    return _mm256_andnot_ps(negligible, _mm256_mul_ps(series, power));
}

static void softmax(float *scores, size_t count, dnk_softmax *row, float *sums, size_t width) {
    for (size_t i = count; i < DNK_SCORE_BLOCK; i++) scores[i] = -INFINITY;
    __m256 peaks = _mm256_loadu_ps(scores);
    UNROLL for (size_t i = 8; i < DNK_SCORE_BLOCK; i += 8) peaks = _mm256_max_ps(peaks, _mm256_loadu_ps(scores + i));
    const float peak = fold(peaks, true);
    if (peak > row->largest) {
        const __m256 rescale = exponential(_mm256_set1_ps(row->largest - peak));
        for (size_t i = 0; i < width; i += 8) {
            _mm256_storeu_ps(sums + i, _mm256_mul_ps(_mm256_loadu_ps(sums + i), rescale));
        }
        *row = (dnk_softmax){peak, row->total * _mm256_cvtss_f32(rescale)};
    }
    const __m256 largest = _mm256_set1_ps(row->largest);
    __m256 totals = _mm256_setzero_ps();
    UNROLL for (size_t i = 0; i < DNK_SCORE_BLOCK; i += 8) {
        const __m256 weights = exponential(_mm256_sub_ps(_mm256_loadu_ps(scores + i), largest));
        _mm256_storeu_ps(scores + i, weights);
        totals = _mm256_add_ps(totals, weights);
    }
    row->total += fold(totals, false);
}

/* The last vector of a row may be partial. */
INLINE __m256 load_part(const float *row, size_t first, size_t count) {
    return first + 8 <= count ? _mm256_loadu_ps(row + first)
                              : _mm256_maskload_ps(row + first, lanes_under(first, count));
}

INLINE void store_part(float *row, size_t first, size_t count, __m256 values) {
    if (first + 8 <= count) {
        _mm256_storeu_ps(row + first, values);
    } else {
        _mm256_maskstore_ps(row + first, lanes_under(first, count), values);
    }
}

static void normalize(const float *x, const float *gain, size_t count, float epsilon, float *out) {
    __m256 squares = _mm256_setzero_ps();
    for (size_t i = 0; i < count; i += 8) {
        const __m256 values = load_part(x, i, count);
        squares = _mm256_add_ps(squares, _mm256_mul_ps(values, values)); /* An addition has the shorter latency. */
    }
    const __m256 factor = _mm256_set1_ps(1 / sqrtf(fold(squares, false) / (float)count + epsilon));
    for (size_t i = 0; i < count; i += 8) {
        store_part(out, i, count,
                   _mm256_mul_ps(_mm256_mul_ps(load_part(x, i, count), factor), load_part(gain, i, count)));
    }
}

static void swish(const float *x, const float *up, size_t count, float linear, float cubic, float *out) {
    for (size_t i = 0; i < count; i += 8) {
        const __m256 values = load_part(x, i, count);
        const __m256 slope =
            _mm256_fmadd_ps(_mm256_mul_ps(values, _mm256_set1_ps(-cubic)), values, _mm256_set1_ps(-linear));
        const __m256 result =
            _mm256_div_ps(values, _mm256_add_ps(exponential(_mm256_mul_ps(values, slope)), _mm256_set1_ps(1)));
        store_part(out, i, count, up ? _mm256_mul_ps(result, load_part(up, i, count)) : result);
    }
}

/* tanh(u) = m / (m + 2), where m = exp(2u) - 1 = 2^n * (exp(r) - 1) + (2^n - 1) keeps its digits near 0. */
static void soft_cap(const float *x, size_t count, float cap, float *out) {
    static const float terms[] = {1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 1 / 2.0F, 1};
    const __m256 rounder = _mm256_set1_ps(0x1.8p23F + 127);
    const __m256 factor = _mm256_set1_ps(fminf(2 / cap, FLT_MAX));
    for (size_t i = 0; i < count; i += 8) {
        __m256 twice = _mm256_mul_ps(load_part(x, i, count), factor);
        twice = _mm256_max_ps(_mm256_set1_ps(-20), _mm256_min_ps(_mm256_set1_ps(20), twice));
        const __m256 shifted = _mm256_fmadd_ps(twice, _mm256_set1_ps((float)M_LOG2E), rounder);
        const __m256 r = _mm256_fnmadd_ps(_mm256_sub_ps(shifted, rounder), _mm256_set1_ps((float)M_LN2), twice);
        __m256 series = _mm256_set1_ps(1 / 720.0F);
        UNROLL for (size_t t = 0; t < DNK_COUNT_OF(terms); t++) {
            series = _mm256_fmadd_ps(series, r, _mm256_set1_ps(terms[t]));
        }
        const __m256 power = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(shifted), 23));
        const __m256 m = _mm256_fmadd_ps(_mm256_mul_ps(series, r), power, _mm256_sub_ps(power, _mm256_set1_ps(1)));
        const __m256 ratio = _mm256_div_ps(m, _mm256_add_ps(m, _mm256_set1_ps(2)));
        store_part(out, i, count, _mm256_mul_ps(ratio, _mm256_set1_ps(cap)));
    }
}

static void narrow(const float *x, size_t count, uint16_t *halves) {
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        _mm_storeu_si128((void *)(halves + i), _mm256_cvtps_ph(_mm256_loadu_ps(x + i), _MM_FROUND_TO_NEAREST_INT));
    }
    if (i < count) dnk_floats_store(DNK_F16, halves, i, count - i, x + i);
}

const dnk_kernels dnk_kernels_avx2 = {
    .name = "avx2",
    .needs = DNK_CPU_AVX2,
    .tile_rows = DNK_AVX2_TILE_ROWS,
    .tile_panels = 1,
    .stream_rows = DNK_AVX2_STREAM_ROWS,
    .quantize = dnk_quantize_avx2,
    /* What is unpacked fits a 32 KiB first-level cache, and that slice of 256 rows a third of a 512 KiB second. */
    .bits_4 = {dnk_stream_4_avx2, dnk_unpack_avx2, dnk_tile_avx2, 512},
    .bits_8 = {dnk_stream_8_avx2, dnk_unpack_avx2, dnk_tile_avx2, 512},
    .any_bits = {dnk_stream_any_avx2, dnk_unpack_avx2, dnk_tile_avx2, 512},
    .multiply_f16 = multiply_f16,
    .multiply_f32 = multiply_f32,
    .softmax = softmax,
    .normalize = normalize,
    .swish = swish,
    .soft_cap = soft_cap,
    .narrow = narrow,
    .attention = &dnk_attention_avx2,
};

const dnk_kernels dnk_kernels_avx_vnni = {
    .name = "avx-vnni",
    .needs = DNK_CPU_AVX2 | DNK_CPU_AVX_VNNI,
    .tile_rows = DNK_AVX2_TILE_ROWS,
    .tile_panels = 1,
    .stream_rows = DNK_AVX2_STREAM_ROWS,
    .quantize = dnk_quantize_avx2,
    .bits_4 = {dnk_stream_vnni, dnk_unpack_vnni, dnk_tile_vnni, 1024},
    .bits_8 = {dnk_stream_vnni, dnk_unpack_vnni, dnk_tile_vnni, 1024},
    .any_bits = {dnk_stream_vnni, dnk_unpack_vnni, dnk_tile_vnni, 1024},
    .multiply_f16 = multiply_f16,
    .multiply_f32 = multiply_f32,
    .softmax = softmax,
    .normalize = normalize,
    .swish = swish,
    .soft_cap = soft_cap,
    .narrow = narrow,
    .attention = &dnk_attention_avx2,
};
