/* Attention on AVX2.
 *
 * vpmaddubsw leaves two 16-bit sums in each lane: one for depths 0 and 1 modulo 4, and one for depths 2 and 3. The
 * quantizers here see to it that each of them holds a whole span of 64 depths. That leaves one multiply and one add for
 * every 32 products, which is twice the rate of 32-bit sums.
 *
 * - Scores: by the Cauchy-Schwarz inequality, a sum is at most the product of the Euclidean lengths of its 32 query
 *   codes and its 32 key codes. Rounding adds at most sqrt(32) / 2 to a length, and the next smaller scale adds 1/32 of
 *   it; 162.9 * 200.2 < 2^15. The keys are 128 too high, so a sum starts at -128 times its query codes, wraps freely,
 *   and is exact when the span ends. No pair saturates, since 2 * 255 * 64 < 2^15.
 * - Values: the 32 weights of a sum add up to 242 at most before rounding and 258 after, and 258 * 127 < 2^15. */
#include <immintrin.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/size.h"
#include "kernels/x86/avx2.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

/* Stops the compiler from regrouping a chain of additions, which costs more registers than there are. */
#define PIN(vector) __asm__ volatile("" : "+x"(vector))

enum { ROWS = DNK_ATTENTION_ROWS, BLOCK = DNK_SCORE_BLOCK, SPAN = DNK_CODED_SPAN };
enum { QUERY_TOP = 64, QUERY_LENGTH = 160, KEY_LENGTH = 194, WEIGHT_TOTAL = 242 };

/* ---- Folds. Each leaves its result in every lane. ---- */

INLINE __m256 other_half(__m256 lanes) {
    return _mm256_permute2f128_ps(lanes, lanes, 1);
}

/* Lanes 0, 1, 4 and 5 get their total; so do lanes 2, 3, 6 and 7. */
INLINE __m256 pair_totals(__m256 lanes) {
    lanes = _mm256_add_ps(lanes, other_half(lanes));
    return _mm256_add_ps(lanes, _mm256_shuffle_ps(lanes, lanes, 0xB1));
}

INLINE __m256 other_pair(__m256 lanes) {
    return _mm256_shuffle_ps(lanes, lanes, 0x4E);
}

INLINE __m256 largest_of(__m256 lanes) {
    lanes = _mm256_max_ps(lanes, other_half(lanes));
    lanes = _mm256_max_ps(lanes, other_pair(lanes));
    return _mm256_max_ps(lanes, _mm256_shuffle_ps(lanes, lanes, 0xB1));
}

/* ---- Vectors ---- */

void dnk_hadamard_avx2(float *x, size_t count) {
    const __m256 factor = _mm256_set1_ps(1 / sqrtf((float)count));
    const __m256 by_ones = _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1);
    const __m256 by_twos = _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1);
    const __m256 by_fours = _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1);
    for (size_t first = 0; first < count; first += 16) {
        __m256 v[2];
        UNROLL for (size_t i = 0; i < 2; i++) {
            v[i] = _mm256_mul_ps(_mm256_loadu_ps(x + first + 8 * i), factor);
            v[i] = _mm256_fmadd_ps(v[i], by_ones, _mm256_shuffle_ps(v[i], v[i], 0xB1));
            v[i] = _mm256_fmadd_ps(v[i], by_twos, other_pair(v[i]));
            v[i] = _mm256_fmadd_ps(v[i], by_fours, other_half(v[i]));
        }
        _mm256_storeu_ps(x + first, _mm256_add_ps(v[0], v[1]));
        _mm256_storeu_ps(x + first + 8, _mm256_sub_ps(v[0], v[1]));
    }
    for (size_t gap = 16; gap < count; gap *= 2) {
        for (size_t i = 0; i < count; i = (i + gap + 8) & ~gap) {
            const __m256 low = _mm256_loadu_ps(x + i);
            const __m256 high = _mm256_loadu_ps(x + i + gap);
            _mm256_storeu_ps(x + i, _mm256_add_ps(low, high));
            _mm256_storeu_ps(x + i + gap, _mm256_sub_ps(low, high));
        }
    }
}

/* The least scale that keeps the codes under `top`, and the codes of each 16-bit sum under `length`. */
INLINE float choose_scale(const float *x, size_t width, float top, float length) {
    __m256 peaks = _mm256_setzero_ps();
    __m256 longest = _mm256_setzero_ps();
    __m256 all = _mm256_setzero_ps();
    for (size_t first = 0; first < width; first += SPAN) {
        __m256 squares = _mm256_setzero_ps();
        for (size_t i = first; i < dnk_min(width, first + SPAN); i += 8) {
            const __m256 square = _mm256_mul_ps(_mm256_loadu_ps(x + i), _mm256_loadu_ps(x + i));
            peaks = _mm256_max_ps(peaks, square);
            squares = _mm256_add_ps(squares, square);
        }
        squares = pair_totals(squares);
        longest = _mm256_max_ps(longest, squares);
        all = _mm256_add_ps(all, squares);
    }
    if (_mm256_movemask_ps(_mm256_cmp_ps(all, _mm256_set1_ps(INFINITY), _CMP_NLT_UQ))) return NAN;
    const __m256 squared_scales = _mm256_max_ps(_mm256_mul_ps(peaks, _mm256_set1_ps(1 / (top * top))),
                                                _mm256_mul_ps(longest, _mm256_set1_ps(1 / (length * length))));
    const float squared = _mm256_cvtss_f32(largest_of(squared_scales));
    return squared > 1e-35F ? dnk_coded_scale(sqrtf(squared), 0) : 0;
}

INLINE void round_codes(const float *x, size_t width, dnk_coded_vector *out) {
    const __m256 inverse = _mm256_set1_ps(out->scale > 0 ? 1 / out->scale : 0);
    for (size_t i = 0; i < width; i += 16) {
        const __m256i low = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(x + i), inverse));
        const __m256i high = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(x + i + 8), inverse));
        const __m256i words = _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xD8);
        _mm_storeu_si128((void *)(out->codes + i),
                         _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
    }
}

void dnk_quantize_whole_avx2(const float *x, size_t width, dnk_coded_vector *out) {
    out->scale = choose_scale(x, width, 127, INFINITY);
    round_codes(x, width, out);
}

/* A bias is the two 16-bit sums of a lane. */
static void quantize(const float *x, size_t width, dnk_coded_role role, dnk_coded_vector *out) {
    if (role == DNK_CODED_VALUE) {
        dnk_quantize_whole_avx2(x, width, out);
        return;
    }
    const bool query = role == DNK_CODED_QUERY;
    out->scale = query ? choose_scale(x, width, QUERY_TOP, QUERY_LENGTH) : choose_scale(x, width, 127, KEY_LENGTH);
    round_codes(x, width, out);
    for (size_t first = 0; first < width && query; first += SPAN) {
        __m128i pairs = _mm_setzero_si128();
        for (size_t i = first; i < dnk_min(width, first + SPAN); i += 16) {
            const __m128i codes = _mm_loadu_si128((const void *)(out->codes + i));
            pairs = _mm_sub_epi16(pairs, _mm_maddubs_epi16(_mm_set1_epi8(INT8_MIN), codes));
        }
        pairs = _mm_add_epi16(pairs, _mm_shuffle_epi32(pairs, 0x4E));
        out->biases[first / SPAN] = _mm_cvtsi128_si32(_mm_add_epi16(pairs, _mm_shuffle_epi32(pairs, 0xB1)));
    }
}

/* ---- Products ---- */

/* As __m256i, GCC copies each sum at each addition. */
typedef uint16_t pairs16 __attribute__((vector_size(32)));

INLINE __m256i broadcast(const void *at) {
    int32_t word;
    memcpy(&word, at, sizeof word);
    return _mm256_set1_epi32(word);
}

/* Adds `depth` depths of a strip times each row's codes. The unsigned side is the strip for keys, or else the rows. */
INLINE void add_products(pairs16 sums[][2], size_t rows, const uint8_t *codes, size_t stride, const uint8_t *strip,
                         size_t depth, bool keys) {
    _Pragma("GCC unroll 1") for (size_t k = 0; k < depth; k += 4) {
        const __m256i halves[2] = {_mm256_loadu_si256((const void *)(strip + 16 * k)),
                                   _mm256_loadu_si256((const void *)(strip + 16 * k + 32))};
        UNROLL for (size_t row = 0; row < rows; row++) {
            const __m256i four = broadcast(codes + row * stride + k);
            UNROLL for (size_t h = 0; h < 2; h++) {
                sums[row][h] +=
                    (pairs16)(keys ? _mm256_maddubs_epi16(halves[h], four) : _mm256_maddubs_epi16(four, halves[h]));
                PIN(sums[row][h]);
            }
        }
    }
}

INLINE __m256 widen(pairs16 pairs) {
    return _mm256_cvtepi32_ps(_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(1)));
}

INLINE void score_rows(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                       float *scores) {
    for (size_t position = 0; position < BLOCK; position += 16) {
        for (size_t first = 0; first < width; first += SPAN) {
            pairs16 sums[ROWS][2];
            UNROLL for (size_t row = 0; row < rows; row++) {
                sums[row][0] = sums[row][1] =
                    (pairs16)_mm256_set1_epi32(dnk_coded_vector_at(queries, width, row)->biases[first / SPAN]);
            }
            const size_t at = position * width + 16 * first;
            add_products(sums, rows, (const uint8_t *)queries->codes + first, dnk_coded_vector_bytes(width),
                         keys->codes + at, dnk_min(SPAN, width - first), true);
            UNROLL for (size_t i = 0; i < 2 * rows; i++) {
                const size_t lane = position + i % 2 * 8;
                float *out = scores + i / 2 * BLOCK + lane;
                __m256 dots = widen(sums[i / 2][i % 2]);
                if (first > 0) dots = _mm256_add_ps(dots, _mm256_loadu_ps(out));
                if (first + SPAN >= width) {
                    dots = _mm256_mul_ps(_mm256_mul_ps(dots, _mm256_loadu_ps(keys->scales + lane)),
                                         _mm256_set1_ps(dnk_coded_vector_at(queries, width, i / 2)->scale));
                }
                _mm256_storeu_ps(out, dots);
            }
        }
    }
}

/* The usual widths are a fifth faster as constants. */
static void score(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                  float *scores) {
    UNROLL for (size_t count = 1; count <= ROWS; count++) {
        if (rows != count) continue;
        if (width == 64) {
            score_rows(queries, count, 64, keys, scores);
        } else if (width == 128) {
            score_rows(queries, count, 128, keys, scores);
        } else {
            score_rows(queries, count, width, keys, scores);
        }
    }
}

INLINE void mix_rows(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values,
                     float *out) {
    for (size_t channel = 0; channel < width; channel += 16) {
        pairs16 sums[ROWS][2];
        UNROLL for (size_t row = 0; row < rows; row++) sums[row][0] = sums[row][1] = (pairs16){0};
        add_products(sums, rows, (const uint8_t *)weights, sizeof *weights, values->codes + channel * BLOCK, BLOCK,
                     false);
        UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            float *at = out + i / 2 * width + channel + i % 2 * 8;
            const __m256 kept = _mm256_mul_ps(_mm256_loadu_ps(at), _mm256_set1_ps(weights[i / 2].keep));
            _mm256_storeu_ps(at, _mm256_fmadd_ps(widen(sums[i / 2][i % 2]), _mm256_set1_ps(weights[i / 2].step), kept));
        }
    }
}

static void mix(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values, float *sums) {
    UNROLL for (size_t count = 1; count <= ROWS; count++) {
        if (rows == count) mix_rows(weights, count, width, values, sums);
    }
}

/* ---- Weights ---- */

enum { AT_ONCE = 4 };

/* exp(x) for x up to 0, a stage at a time for several vectors. See DNK_EXP2_CUBIC. */
INLINE void exponentials(__m256 *x, size_t count) {
    static const float terms[] = DNK_EXP2_CUBIC;
    const __m256 rounder = _mm256_set1_ps(0x1.8p23F + 64);
    const __m256 log2_e = _mm256_set1_ps((float)M_LOG2E);
    __m256 shifted[AT_ONCE];
    __m256 cubic[AT_ONCE];
    UNROLL for (size_t i = 0; i < count; i++) {
        x[i] = _mm256_max_ps(_mm256_set1_ps(-64 * (float)M_LN2), x[i]); /* In this order, a NaN passes. */
        shifted[i] = _mm256_fmadd_ps(x[i], log2_e, rounder);
        PIN(shifted[i]);
    }
    UNROLL for (size_t i = 0; i < count; i++) {
        x[i] = _mm256_fmsub_ps(x[i], log2_e, _mm256_sub_ps(shifted[i], rounder));
        cubic[i] = _mm256_set1_ps(terms[0]);
        PIN(x[i]);
    }
    UNROLL for (size_t i = 0; i < 3 * count; i++) {
        cubic[i % count] = _mm256_fmadd_ps(cubic[i % count], x[i % count], _mm256_set1_ps(terms[1 + i / count]));
        PIN(cubic[i % count]);
    }
    UNROLL for (size_t i = 0; i < count; i++) {
        x[i] = _mm256_mul_ps(cubic[i], _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(shifted[i]), 23)));
    }
}

INLINE __m256i round_weights(const float *weights, __m256 factor) {
    __m256i words[4];
    UNROLL for (size_t i = 0; i < 4; i++) {
        words[i] = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(weights + 8 * i), factor));
    }
    const __m256i bytes =
        _mm256_packus_epi16(_mm256_packs_epi32(words[0], words[1]), _mm256_packs_epi32(words[2], words[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* In three passes over the rows, since each ends in a fold that the next must wait for. */
static void weigh(float *scores, size_t rows, const dnk_coded_page *values, dnk_softmax *softmax,
                  dnk_page_weights *out) {
    float falls[8] = {0};
    for (size_t row = 0; row < rows; row++) {
        const float *s = scores + row * BLOCK;
        __m256 peaks[2] = {_mm256_set1_ps(softmax[row].largest), _mm256_loadu_ps(s)};
        UNROLL for (size_t i = 1; i < BLOCK / 8; i++) {
            peaks[~i & 1] = _mm256_max_ps(peaks[~i & 1], _mm256_loadu_ps(s + 8 * i));
        }
        const float largest = _mm256_cvtss_f32(largest_of(_mm256_max_ps(peaks[0], peaks[1])));
        falls[row] = softmax[row].largest - largest;
        softmax[row].largest = largest;
    }
    float totals[ROWS];
    float factors[ROWS];
    for (size_t row = 0; row < rows; row++) {
        float *s = scores + row * BLOCK;
        const __m256 largest = _mm256_set1_ps(softmax[row].largest);
        __m256 total = _mm256_setzero_ps();
        __m256 mass = _mm256_set1_ps(1e-33F);
        UNROLL for (size_t first = 0; first < BLOCK; first += 8 * AT_ONCE) {
            __m256 powers[AT_ONCE];
            UNROLL for (size_t i = 0; i < AT_ONCE; i++) {
                powers[i] = _mm256_sub_ps(_mm256_loadu_ps(s + first + 8 * i), largest);
            }
            exponentials(powers, AT_ONCE);
            UNROLL for (size_t i = 0; i < AT_ONCE; i++) {
                const __m256 weight = _mm256_mul_ps(powers[i], _mm256_loadu_ps(values->scales + first + 8 * i));
                _mm256_storeu_ps(s + first + 8 * i, weight);
                total = _mm256_add_ps(total, powers[i]);
                mass = _mm256_add_ps(mass, weight);
            }
        }
        total = pair_totals(total);
        totals[row] = _mm256_cvtss_f32(_mm256_add_ps(total, other_pair(total)));
        mass = pair_totals(mass);
        out[row].step = _mm256_cvtss_f32(_mm256_max_ps(mass, other_pair(mass))) * (1.0F / WEIGHT_TOTAL);
        factors[row] = 1 / out[row].step;
    }
    __m256 kept = _mm256_loadu_ps(falls);
    exponentials(&kept, 1);
    float keeps[8];
    _mm256_storeu_ps(keeps, kept);
    for (size_t row = 0; row < rows; row++) {
        UNROLL for (size_t i = 0; i < BLOCK; i += 32) {
            _mm256_storeu_si256((void *)(out[row].codes + i),
                                round_weights(scores + row * BLOCK + i, _mm256_set1_ps(factors[row])));
        }
        out[row].keep = keeps[row];
        softmax[row].total = softmax[row].total * keeps[row] + totals[row];
    }
}

const dnk_attention_kernels dnk_attention_avx2 = {
    .key_flip = 0x80, .hadamard = dnk_hadamard_avx2, .quantize = quantize, .score = score, .weigh = weigh, .mix = mix};
