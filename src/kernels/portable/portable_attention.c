/* Attention in plain C. Sums have 32 bits, so every code takes its whole range. */
#include <math.h>

#include "kernels/portable/portable.h"

enum { BLOCK = DNK_SCORE_BLOCK, LANES = 16 };

static void hadamard(float *x, size_t count) {
    const float factor = 1 / sqrtf((float)count);
    for (float *four = x; four < x + count; four += 4) {
        const float pairs[] = {four[0] + four[1], four[0] - four[1], four[2] + four[3], four[2] - four[3]};
        for (size_t i = 0; i < 2; i++) {
            four[i] = (pairs[i] + pairs[i + 2]) * factor;
            four[i + 2] = (pairs[i] - pairs[i + 2]) * factor;
        }
    }
    for (size_t gap = 4; gap < count; gap *= 2) {
        for (float *low = x; low < x + count; low += 2 * gap) {
            for (size_t i = 0; i < gap; i++) {
                const float sum = low[i] + low[gap + i];
                low[gap + i] = low[i] - low[gap + i];
                low[i] = sum;
            }
        }
    }
}

/* It compares bits, so that a NaN wins and the loop vectorises. */
static float largest_magnitude(const float *x, size_t count) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits = 0;
        memcpy(&bits, &x[i], sizeof bits);
        largest = (bits & INT32_MAX) > largest ? bits & INT32_MAX : largest;
    }
    float magnitude = 0;
    memcpy(&magnitude, &largest, sizeof magnitude);
    return magnitude;
}

/* The low byte of the nearest integer; some byte for a NaN. */
static uint8_t round_code(float x) {
    const float shifted = x + 0x1.8p23F;
    uint32_t bits = 0;
    memcpy(&bits, &shifted, sizeof bits);
    return (uint8_t)bits;
}

static void round_codes(const float *restrict x, size_t count, float scale, uint8_t *restrict codes) {
    const float inverse = scale > 1e-36F ? 1 / scale : 0;
    for (size_t i = 0; i < count; i++) codes[i] = round_code(x[i] * inverse);
}

static void quantize(const float *x, size_t width, dnk_coded_role role, dnk_coded_vector *out) {
    (void)role;
    const float least = largest_magnitude(x, width) / 127;
    out->scale = !isfinite(least) ? NAN : least > 1e-30F ? dnk_coded_scale(least, 0) : 0;
    round_codes(x, width, out->scale, (uint8_t *)out->codes);
}

/* Up to 64 depths of a strip, with each lane's side by side: compilers know that as a dot product. */
static void spread(const uint8_t *restrict strip, size_t depth, int16_t lanes[LANES][BLOCK]) {
    int8_t bytes[LANES][BLOCK];
    if (depth < BLOCK) memset(bytes, 0, sizeof bytes);
    for (size_t k = 0; k < depth; k += 4) {
        for (size_t lane = 0; lane < LANES; lane++) memcpy(&bytes[lane][k], strip + k * LANES + 4 * lane, 4);
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        for (size_t k = 0; k < BLOCK; k++) lanes[lane][k] = (int16_t)bytes[lane][k];
    }
}

static float dot(const int16_t *a, const int16_t *b) {
    int32_t sum = 0;
    for (size_t k = 0; k < BLOCK; k++) sum += a[k] * b[k];
    return (float)sum;
}

static void score(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                  float *scores) {
    memset(scores, 0, rows * BLOCK * sizeof *scores);
    for (size_t first = 0; first < width; first += BLOCK) {
        const size_t depth = width - first < BLOCK ? width - first : BLOCK;
        int16_t lanes[BLOCK][BLOCK];
        for (size_t position = 0; position < BLOCK; position += LANES) {
            spread(keys->codes + dnk_key_code_index(width, position, first), depth, lanes + position);
        }
        for (size_t row = 0; row < rows; row++) {
            const dnk_coded_vector *query = dnk_coded_vector_at(queries, width, row);
            int16_t codes[BLOCK] = {0};
            for (size_t k = 0; k < depth; k++) codes[k] = (int16_t)query->codes[first + k];
            for (size_t i = 0; i < BLOCK; i++) scores[row * BLOCK + i] += dot(codes, lanes[i]);
        }
    }
    for (size_t row = 0; row < rows; row++) {
        const float scale = dnk_coded_vector_at(queries, width, row)->scale;
        for (size_t i = 0; i < BLOCK; i++) scores[row * BLOCK + i] *= keys->scales[i] * scale;
    }
}

/* exp(x) for x up to 0, with no call, so that a loop of it vectorises. See DNK_EXP2_CUBIC. */
static float exponential(float x) {
    static const float terms[] = DNK_EXP2_CUBIC;
    const float rounder = 0x1.8p23F + 64;
    const float exponent = x * (float)M_LOG2E < -64 ? -64 : x * (float)M_LOG2E;
    float power = exponent + rounder;
    const float r = exponent - (power - rounder);
    uint32_t bits = 0;
    memcpy(&bits, &power, sizeof bits);
    bits <<= 23;
    memcpy(&power, &bits, sizeof power);
    return (((terms[0] * r + terms[1]) * r + terms[2]) * r + terms[3]) * power;
}

static void weigh(float *scores, size_t rows, const dnk_coded_page *values, dnk_softmax *softmax,
                  dnk_page_weights *out) {
    for (size_t row = 0; row < rows; row++, scores += BLOCK) {
        float largest = softmax[row].largest;
        for (size_t i = 0; i < BLOCK; i++) largest = scores[i] > largest ? scores[i] : largest;
        for (size_t i = 0; i < BLOCK; i++) scores[i] = exponential(scores[i] - largest);
        float total = 0;
        for (size_t i = 0; i < BLOCK; i += 4) total += (scores[i] + scores[i + 1]) + (scores[i + 2] + scores[i + 3]);
        for (size_t i = 0; i < BLOCK; i++) scores[i] *= values->scales[i];
        out[row].step = largest_magnitude(scores, BLOCK) / 255;
        round_codes(scores, BLOCK, out[row].step, out[row].codes);
        out[row].keep = exponential(softmax[row].largest - largest);
        softmax[row] = (dnk_softmax){largest, softmax[row].total * out[row].keep + total};
    }
}

static void mix(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values, float *sums) {
    int16_t codes[DNK_ATTENTION_ROWS][BLOCK];
    for (size_t row = 0; row < rows; row++) {
        for (size_t k = 0; k < BLOCK; k++) codes[row][k] = weights[row].codes[k];
    }
    for (size_t channel = 0; channel < width; channel += LANES) {
        int16_t lanes[LANES][BLOCK];
        spread(values->codes + dnk_value_code_index(0, channel), BLOCK, lanes);
        for (size_t row = 0; row < rows; row++) {
            float *out = sums + row * width + channel;
            for (size_t i = 0; i < LANES; i++) {
                out[i] = out[i] * weights[row].keep + weights[row].step * dot(codes[row], lanes[i]);
            }
        }
    }
}

const dnk_attention_kernels dnk_attention_portable = {
    .hadamard = hadamard, .quantize = quantize, .score = score, .weigh = weigh, .mix = mix};
