/* Attention on AVX-512 VNNI. One vector is four depths of a strip. Sums have 32 bits, so every code takes its whole
 * range. The unsigned side of vpdpbusd is the keys, which are 128 too high, or else the weights. */
#include <math.h>
#include <stdbool.h>

#include "kernels/x86/avx2.h"
#include "kernels/x86/avx512.h"
#include "kernels/x86/avx512_lanes.h"

enum { ROWS = DNK_ATTENTION_ROWS, BLOCK = DNK_SCORE_BLOCK, STRIPS = BLOCK / LANES };

/* As __m512i, GCC keeps an array of sums on the stack. */
typedef int32_t sums32 __attribute__((vector_size(64)));

/* One bias serves all spans. */
static void quantize(const float *x, size_t width, dnk_coded_role role, dnk_coded_vector *out) {
    dnk_quantize_whole_avx2(x, width, out);
    int32_t total = 0;
    for (size_t i = 0; i < width && role == DNK_CODED_QUERY; i++) total += out->codes[i];
    out->biases[0] = -128 * total;
}

/* ---- Products ---- */

INLINE __m512i broadcast(const void *at) {
    int32_t word;
    memcpy(&word, at, sizeof word);
    return _mm512_set1_epi32(word);
}

/* Some strips of a page, each `depth` deep, and the codes of some rows. */
typedef struct operands {
    const uint8_t *strips;
    size_t depth;
    const uint8_t *codes;
    size_t stride;
} operands;

/* At most 24 sums, 4 vectors of the page and a factor. */
INLINE void add_products(sums32 sums[][STRIPS], size_t rows, size_t strips, operands from, bool keys) {
    for (size_t k = 0; k < from.depth; k += 4) {
        __m512i lanes[STRIPS];
        UNROLL for (size_t s = 0; s < strips; s++) {
            lanes[s] = _mm512_loadu_si512(from.strips + (s * from.depth + k) * LANES);
        }
        UNROLL for (size_t row = 0; row < rows; row++) {
            const __m512i four = broadcast(from.codes + row * from.stride + k);
            UNROLL for (size_t s = 0; s < strips; s++) {
                sums[row][s] =
                    (sums32)_mm512_dpbusd_epi32((__m512i)sums[row][s], keys ? lanes[s] : four, keys ? four : lanes[s]);
            }
        }
    }
}

INLINE void score_rows(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                       float *scores) {
    sums32 sums[ROWS][STRIPS];
    UNROLL for (size_t n = 0; n < rows * STRIPS; n++) {
        sums[n / STRIPS][n % STRIPS] = (sums32)broadcast(dnk_coded_vector_at(queries, width, n / STRIPS)->biases);
    }
    const operands from = {keys->codes, width, (const uint8_t *)queries->codes, dnk_coded_vector_bytes(width)};
    add_products(sums, rows, STRIPS, from, true);
    UNROLL for (size_t n = 0; n < rows * STRIPS; n++) {
        const __m512 dots = _mm512_cvtepi32_ps((__m512i)sums[n / STRIPS][n % STRIPS]);
        const __m512 scaled = _mm512_mul_ps(dots, _mm512_loadu_ps(keys->scales + n % STRIPS * LANES));
        _mm512_storeu_ps(scores + n * LANES,
                         _mm512_mul_ps(scaled, _mm512_set1_ps(dnk_coded_vector_at(queries, width, n / STRIPS)->scale)));
    }
}

static void score(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                  float *scores) {
    UNROLL for (size_t count = 1; count <= ROWS; count++) {
        if (rows == count) score_rows(queries, count, width, keys, scores);
    }
}

INLINE void mix_strips(const dnk_page_weights *weights, size_t rows, size_t strips, const uint8_t *values, float *out,
                       size_t width) {
    sums32 sums[ROWS][STRIPS];
    UNROLL for (size_t n = 0; n < rows * strips; n++) sums[n / strips][n % strips] = (sums32){0};
    add_products(sums, rows, strips, (operands){values, BLOCK, (const uint8_t *)weights, sizeof *weights}, false);
    UNROLL for (size_t n = 0; n < rows * strips; n++) {
        const size_t row = n / strips;
        float *at = out + row * width + n % strips * LANES;
        const __m512 kept = _mm512_mul_ps(_mm512_loadu_ps(at), _mm512_set1_ps(weights[row].keep));
        const __m512 dots = _mm512_cvtepi32_ps((__m512i)sums[row][n % strips]);
        _mm512_storeu_ps(at, _mm512_fmadd_ps(dots, _mm512_set1_ps(weights[row].step), kept));
    }
}

INLINE void mix_rows(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values,
                     float *sums) {
    size_t i = 0;
    for (; i + STRIPS * LANES <= width; i += STRIPS * LANES) {
        mix_strips(weights, rows, STRIPS, values->codes + i * BLOCK, sums + i, width);
    }
    for (; i < width; i += LANES) {
        mix_strips(weights, rows, 1, values->codes + i * BLOCK, sums + i, width);
    }
}

static void mix(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values, float *sums) {
    UNROLL for (size_t count = 1; count <= ROWS; count++) {
        if (rows == count) mix_rows(weights, count, width, values, sums);
    }
}

/* ---- Weights ---- */

/* exp(x) for x up to 0. See DNK_EXP2_CUBIC. */
INLINE __m512 exponential(__m512 x) {
    static const float terms[] = DNK_EXP2_CUBIC;
    const __m512 rounder = _mm512_set1_ps(0x1.8p23F + 64);
    const __m512 log2_e = _mm512_set1_ps((float)M_LOG2E);
    x = _mm512_max_ps(_mm512_set1_ps(-64 * (float)M_LN2), x); /* In this order, a NaN passes. */
    const __m512 shifted = _mm512_fmadd_ps(x, log2_e, rounder);
    const __m512 r = _mm512_fmadd_ps(x, log2_e, _mm512_sub_ps(rounder, shifted));
    __m512 cubic = _mm512_set1_ps(terms[0]);
    UNROLL for (size_t i = 1; i < DNK_COUNT_OF(terms); i++) cubic = _mm512_fmadd_ps(cubic, r, _mm512_set1_ps(terms[i]));
    return _mm512_mul_ps(cubic, _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(shifted), 23)));
}

INLINE float largest_of(const float *block) {
    const __m512 low = _mm512_max_ps(_mm512_loadu_ps(block), _mm512_loadu_ps(block + LANES));
    const __m512 high = _mm512_max_ps(_mm512_loadu_ps(block + 2 * LANES), _mm512_loadu_ps(block + 3 * LANES));
    return _mm512_reduce_max_ps(_mm512_max_ps(low, high));
}

INLINE void round_weights(const float *weights, dnk_page_weights *out) {
    static const int32_t order[LANES] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const __m512 factor = _mm512_set1_ps(1 / out->step);
    __m512i words[STRIPS];
    UNROLL for (size_t s = 0; s < STRIPS; s++) {
        words[s] = _mm512_cvtps_epi32(_mm512_mul_ps(_mm512_loadu_ps(weights + s * LANES), factor));
    }
    const __m512i bytes =
        _mm512_packus_epi16(_mm512_packs_epi32(words[0], words[1]), _mm512_packs_epi32(words[2], words[3]));
    _mm512_storeu_si512(out->codes, _mm512_permutexvar_epi32(_mm512_loadu_si512(order), bytes));
}

/* In three passes over the rows, since each ends in a fold that the next must wait for. */
static void weigh(float *scores, size_t rows, const dnk_coded_page *values, dnk_softmax *softmax,
                  dnk_page_weights *out) {
    float keeps[LANES] = {0};
    for (size_t row = 0; row < rows; row++) {
        const float peak = largest_of(scores + row * BLOCK);
        const float largest = peak > softmax[row].largest ? peak : softmax[row].largest;
        keeps[row] = softmax[row].largest - largest;
        softmax[row].largest = largest;
    }
    float totals[ROWS];
    for (size_t row = 0; row < rows; row++) {
        float *block = scores + row * BLOCK;
        const __m512 largest = _mm512_set1_ps(softmax[row].largest);
        __m512 total = _mm512_setzero_ps();
        UNROLL for (size_t i = 0; i < BLOCK; i += LANES) {
            const __m512 power = exponential(_mm512_sub_ps(_mm512_loadu_ps(block + i), largest));
            _mm512_storeu_ps(block + i, _mm512_mul_ps(power, _mm512_loadu_ps(values->scales + i)));
            total = _mm512_add_ps(total, power);
        }
        totals[row] = _mm512_reduce_add_ps(total);
        out[row].step = largest_of(block) * (1.0F / 255) + 1e-35F;
    }
    _mm512_storeu_ps(keeps, exponential(_mm512_loadu_ps(keeps)));
    for (size_t row = 0; row < rows; row++) {
        round_weights(scores + row * BLOCK, &out[row]);
        out[row].keep = keeps[row];
        softmax[row].total = softmax[row].total * keeps[row] + totals[row];
    }
}

const dnk_attention_kernels dnk_attention_avx512 = {
    .key_flip = 0x80, .hadamard = dnk_hadamard_avx2, .quantize = quantize, .score = score, .weigh = weigh, .mix = mix};
