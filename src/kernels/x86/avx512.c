/* The float kernels on AVX-512, and the table. One vector is one strip. */
#include "kernels/x86/avx512.h"

#include <float.h>
#include <math.h>

#include "kernels/x86/avx512_lanes.h"
#include "platform/cpu.h"

/* ---- Matmul ---- */

enum { FLOAT_ROWS = 6, FLOAT_STRIPS = 4 };

/* At most 24 sums, 4 vectors of b and a factor. `p` is a copy, which the stores cannot change. */
INLINE void multiply_tile(dnk_float_product p, bool halves, size_t row, size_t strip, size_t rows, size_t strips) {
    __m512 sums[FLOAT_ROWS * FLOAT_STRIPS];
    UNROLL for (size_t n = 0; n < rows * strips; n++) sums[n] = _mm512_setzero_ps();
    for (size_t k = 0; k < p.depth; k++) {
        __m512 columns[FLOAT_STRIPS];
        UNROLL for (size_t s = 0; s < strips; s++) {
            const size_t at = (strip + s) * p.b_strip_stride + k * p.b_stride;
            columns[s] = halves ? _mm512_cvtph_ps(_mm256_loadu_si256((const void *)((const uint16_t *)p.b + at)))
                                : _mm512_loadu_ps((const float *)p.b + at);
        }
        UNROLL for (size_t n = 0; n < rows * strips; n++) {
            const __m512 factor = _mm512_set1_ps(p.a[(row + n / strips) * p.a_stride + k]);
            sums[n] = _mm512_fmadd_ps(factor, columns[n % strips], sums[n]);
        }
    }
    UNROLL for (size_t n = 0; n < rows * strips; n++) {
        float *out = p.out + (strip + n % strips) * p.out_strip_stride + (row + n / strips) * p.out_stride;
        _mm512_storeu_ps(out, p.accumulate ? _mm512_add_ps(sums[n], _mm512_loadu_ps(out)) : sums[n]);
    }
}

INLINE void multiply_strips(const dnk_float_product *p, bool halves, size_t strip, size_t strips) {
    size_t row = 0;
    for (; row + FLOAT_ROWS <= p->rows; row += FLOAT_ROWS) multiply_tile(*p, halves, row, strip, FLOAT_ROWS, strips);
    UNROLL for (size_t rows = 1; rows < FLOAT_ROWS; rows++) {
        if (p->rows - row == rows) multiply_tile(*p, halves, row, strip, rows, strips);
    }
}

INLINE void multiply(const dnk_float_product *p, bool halves) {
    size_t strip = 0;
    for (; strip + FLOAT_STRIPS <= p->strips; strip += FLOAT_STRIPS) multiply_strips(p, halves, strip, FLOAT_STRIPS);
    if (p->strips & 2) multiply_strips(p, halves, strip, 2);
    if (p->strips & 1) multiply_strips(p, halves, p->strips - 1, 1);
}

static void multiply_f16(const dnk_float_product *product) {
    multiply(product, true);
}

static void multiply_f32(const dnk_float_product *product) {
    multiply(product, false);
}

/* ---- Rows ---- */

/* exp(x) = 2^n * exp(r) for x up to 80, with |r| <= ln(2) / 2 and the series of exp(r) up to r^6.
 * Under -60 it is 0, which keeps subnormals out of later products. */
INLINE __m512 exponential(__m512 x) {
    const __mmask16 counts = _mm512_cmp_ps_mask(x, _mm512_set1_ps(-60), _CMP_NLT_UQ); /* A NaN does. */
    const __m512 rounder = _mm512_set1_ps(0x1.8p23F);
    const __m512 n = _mm512_sub_ps(_mm512_fmadd_ps(x, _mm512_set1_ps((float)M_LOG2E), rounder), rounder);
    const __m512 rough = _mm512_fnmadd_ps(n, _mm512_set1_ps((float)M_LN2), x);
    const __m512 r = _mm512_fnmadd_ps(n, _mm512_set1_ps((float)(M_LN2 - (double)(float)M_LN2)), rough);
    static const float factorials[] = {1, 1, 2, 6, 24, 120, 720};
    __m512 series = _mm512_set1_ps(1 / factorials[6]);
    UNROLL for (int i = 5; i >= 0; i--) series = _mm512_fmadd_ps(series, r, _mm512_set1_ps(1 / factorials[i]));
    return _mm512_maskz_scalef_ps(counts, series, n);
}

static void softmax(float *scores, size_t count, dnk_softmax *row, float *sums, size_t width) {
    enum { VECTORS = DNK_SCORE_BLOCK / LANES };
    const uint64_t present = UINT64_MAX >> (DNK_SCORE_BLOCK - count);
    __m512 block[VECTORS];
    UNROLL for (size_t v = 0; v < VECTORS; v++) {
        block[v] = _mm512_mask_mov_ps(_mm512_set1_ps(-INFINITY), (__mmask16)(present >> v * LANES),
                                      _mm512_loadu_ps(scores + v * LANES));
    }
    const __m512 peaks = _mm512_max_ps(_mm512_max_ps(block[0], block[1]), _mm512_max_ps(block[2], block[3]));
    __m512 largest = _mm512_set1_ps(row->largest);
    /* Later blocks seldom raise the largest, and then the exponentials need not wait for a fold across the lanes. */
    if (_mm512_cmp_ps_mask(peaks, largest, _CMP_GT_OQ)) {
        const float peak = _mm512_reduce_max_ps(peaks);
        const __m512 rescale = exponential(_mm512_set1_ps(row->largest - peak));
        for (size_t i = 0; i < width; i += LANES) {
            _mm512_storeu_ps(sums + i, _mm512_mul_ps(_mm512_loadu_ps(sums + i), rescale));
        }
        *row = (dnk_softmax){peak, row->total * _mm_cvtss_f32(_mm512_castps512_ps128(rescale))};
        largest = _mm512_set1_ps(peak);
    }
    UNROLL for (size_t v = 0; v < VECTORS; v++) {
        block[v] = exponential(_mm512_sub_ps(block[v], largest));
        _mm512_storeu_ps(scores + v * LANES, block[v]);
    }
    row->total +=
        _mm512_reduce_add_ps(_mm512_add_ps(_mm512_add_ps(block[0], block[1]), _mm512_add_ps(block[2], block[3])));
}

/* Masked stores are slower and do not forward to loads, so only a row's last vector uses masks. */
INLINE __m512 load_part(const float *row, size_t first, size_t count) {
    return first + LANES <= count ? _mm512_loadu_ps(row + first)
                                  : _mm512_maskz_loadu_ps(lanes_under(first, count), row + first);
}

INLINE void store_part(float *row, size_t first, size_t count, __m512 values) {
    if (first + LANES <= count) {
        _mm512_storeu_ps(row + first, values);
    } else {
        _mm512_mask_storeu_ps(row + first, lanes_under(first, count), values);
    }
}

static void normalize(const float *x, const float *gain, size_t count, float epsilon, float *out) {
    __m512 squares = _mm512_setzero_ps();
    for (size_t i = 0; i < count; i += LANES) {
        const __m512 values = load_part(x, i, count);
        squares = _mm512_add_ps(squares, _mm512_mul_ps(values, values));
    }
    const __m512 factor = _mm512_set1_ps(1 / sqrtf(_mm512_reduce_add_ps(squares) / (float)count + epsilon));
    for (size_t i = 0; i < count; i += LANES) {
        const __m512 normal = _mm512_mul_ps(load_part(x, i, count), factor);
        store_part(out, i, count, _mm512_mul_ps(normal, load_part(gain, i, count)));
    }
}

static void swish(const float *x, const float *up, size_t count, float linear, float cubic, float *out) {
    for (size_t i = 0; i < count; i += LANES) {
        const __m512 values = load_part(x, i, count);
        const __m512 slope =
            _mm512_fmadd_ps(_mm512_mul_ps(values, _mm512_set1_ps(-cubic)), values, _mm512_set1_ps(-linear));
        const __m512 power = exponential(_mm512_min_ps(_mm512_mul_ps(values, slope), _mm512_set1_ps(80)));
        const __m512 result = _mm512_div_ps(values, _mm512_add_ps(power, _mm512_set1_ps(1)));
        store_part(out, i, count, up ? _mm512_mul_ps(result, load_part(up, i, count)) : result);
    }
}

/* tanh(u) = m / (m + 2), where m = exp(2u) - 1 = 2^n * (exp(r) - 1) + (2^n - 1) keeps its digits near 0. */
static void soft_cap(const float *x, size_t count, float cap, float *out) {
    static const float factorials[] = {1, 2, 6, 24, 120, 720};
    const __m512 rounder = _mm512_set1_ps(0x1.8p23F + 127); /* Leaves n, biased, in the low bits of the sum. */
    const __m512 factor = _mm512_set1_ps(fminf(2 / cap, FLT_MAX));
    for (size_t i = 0; i < count; i += LANES) {
        __m512 twice = _mm512_mul_ps(load_part(x, i, count), factor);
        twice = _mm512_max_ps(_mm512_set1_ps(-20), _mm512_min_ps(_mm512_set1_ps(20), twice));
        const __m512 shifted = _mm512_fmadd_ps(twice, _mm512_set1_ps((float)M_LOG2E), rounder);
        const __m512 r = _mm512_fnmadd_ps(_mm512_sub_ps(shifted, rounder), _mm512_set1_ps((float)M_LN2), twice);
        __m512 series = _mm512_set1_ps(1 / factorials[5]);
        UNROLL for (int t = 4; t >= 0; t--) series = _mm512_fmadd_ps(series, r, _mm512_set1_ps(1 / factorials[t]));
        const __m512 power = _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(shifted), 23));
        const __m512 m = _mm512_fmadd_ps(_mm512_mul_ps(series, r), power, _mm512_sub_ps(power, _mm512_set1_ps(1)));
        const __m512 ratio = _mm512_div_ps(m, _mm512_add_ps(m, _mm512_set1_ps(2)));
        store_part(out, i, count, _mm512_mul_ps(ratio, _mm512_set1_ps(cap)));
    }
}

static void narrow(const float *x, size_t count, uint16_t *halves) {
    for (size_t i = 0; i < count; i += LANES) {
        const __m256i rounded = _mm512_cvtps_ph(load_part(x, i, count), _MM_FROUND_TO_NEAREST_INT);
        if (i + LANES <= count) {
            _mm256_storeu_si256((void *)(halves + i), rounded);
        } else {
            _mm256_mask_storeu_epi16(halves + i, lanes_under(i, count), rounded);
        }
    }
}

const dnk_kernels dnk_kernels_avx512 = {
    .name = "avx512",
    .needs = DNK_CPU_AVX512_VNNI,
    .tile_rows = DNK_AVX512_TILE_ROWS,
    .tile_panels = 2,
    .stream_rows = DNK_AVX512_TILE_ROWS,
    .quantize = dnk_quantize_avx512,
    .bits_4 = {dnk_stream_4_avx512, dnk_unpack_4_avx512, dnk_tile_4_avx512, DNK_AVX512_UNPACK_DEPTH_4},
    .bits_8 = {dnk_stream_8_avx512, dnk_unpack_8_avx512, dnk_tile_8_avx512, DNK_AVX512_UNPACK_DEPTH_8},
    .any_bits = {dnk_stream_any_avx512, dnk_unpack_any_avx512, dnk_tile_8_avx512, DNK_AVX512_UNPACK_DEPTH_8},
    .multiply_f16 = multiply_f16,
    .multiply_f32 = multiply_f32,
    .softmax = softmax,
    .normalize = normalize,
    .swish = swish,
    .soft_cap = soft_cap,
    .narrow = narrow,
    .attention = &dnk_attention_avx512,
};
