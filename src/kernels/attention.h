/* Micro-kernels for attention on 8-bit codes, a page of 64 positions at a time. Each kernel set has one table of them.
 *
 * A query, a key and a value are each a vector of `width` codes and one scale; `width` is a multiple of 16. Both
 * products read strips of 16 lanes by 4 depths, which is what vpmaddubsw, vpdpbusd and sdot take, and neither sums
 * across lanes:
 *
 *     keys    float scales[64]; codes [4 strips][width / 4][16 positions][4 channels]
 *     values  float scales[64]; codes [width / 16 strips][16][16 channels][4 positions]
 *
 * A row's results must not depend on the other rows of a call, or on how many there are. */
#ifndef DNK_KERNELS_ATTENTION_H
#define DNK_KERNELS_ATTENTION_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { DNK_SCORE_BLOCK = 64, DNK_ATTENTION_ROWS = 6 };

/* One row of an online softmax. It starts as {-INFINITY, 0}. */
typedef struct dnk_softmax {
    float largest;
    float total; /* Of exp(score - largest). */
} dnk_softmax;

/* The keys or the values of a page. */
typedef struct dnk_coded_page {
    float scales[DNK_SCORE_BLOCK];
    uint8_t codes[];
} dnk_coded_page;

enum { DNK_CODED_SPAN = 64, DNK_CODED_SPANS = 16 };

/* One vector, on its way into a page or as a query. */
typedef struct dnk_coded_vector {
    float scale;
    int32_t biases[DNK_CODED_SPANS]; /* A set's own: where its sums for a query start, in each span of channels. */
    int8_t codes[];
} dnk_coded_vector;

static inline size_t dnk_coded_page_bytes(size_t width) {
    return sizeof(dnk_coded_page) + DNK_SCORE_BLOCK * width;
}

static inline size_t dnk_coded_vector_bytes(size_t width) {
    return sizeof(dnk_coded_vector) + width;
}

static inline const dnk_coded_vector *dnk_coded_vector_at(const dnk_coded_vector *first, size_t width, size_t index) {
    return (const void *)((const uint8_t *)first + index * dnk_coded_vector_bytes(width));
}

/* A vector's scale has 5 bits of mantissa, so that it can be found again from the vector's values. This gives the least
 * such scale from a positive, finite `scale` on, moved by `steps` to its neighbours. */
static inline float dnk_coded_scale(float scale, int32_t steps) {
    enum { STEP = 1 << 18 };
    uint32_t bits = 0;
    memcpy(&bits, &scale, sizeof bits);
    bits = (bits + STEP - 1) / STEP * STEP + (uint32_t)(steps * STEP);
    memcpy(&scale, &bits, sizeof scale);
    return scale;
}

/* Where a code lies in its page. */
static inline size_t dnk_key_code_index(size_t width, size_t position, size_t channel) {
    return position / 16 * 16 * width + channel / 4 * 64 + position % 16 * 4 + channel % 4;
}

static inline size_t dnk_value_code_index(size_t position, size_t channel) {
    return channel / 16 * 16 * DNK_SCORE_BLOCK + position / 4 * 64 + channel % 16 * 4 + position % 4;
}

/* What one row takes from a page: sums = sums * keep + step * (codes times the values' codes). */
typedef struct dnk_page_weights {
    uint8_t codes[DNK_SCORE_BLOCK];
    float step;
    float keep;
} dnk_page_weights;

/* 2^63 * 2^r for |r| <= 1/2, within 1.1e-4 and exact at 0; the highest term is first. For 2^(n + r), a kernel
 * multiplies it by a float whose exponent field is n + 64. With n held at -64, that float is 0, and no result is
 * subnormal, which would be slow. */
#define DNK_EXP2_CUBIC \
    { 0.05500893F * 0x1p63F, 0.24221096F * 0x1p63F, 0.69328293F * 0x1p63F, 0x1p63F }

typedef enum dnk_coded_role { DNK_CODED_QUERY, DNK_CODED_KEY, DNK_CODED_VALUE } dnk_coded_role;

/* `rows` is from 1 to DNK_ATTENTION_ROWS. The caller does the prefetching. */
typedef struct dnk_attention_kernels {
    /* A key's codes lie in their page exclusive-ored with this: 0x80 makes them unsigned, and 128 too high. */
    uint8_t key_flip;

    /* The orthonormal Walsh-Hadamard transform, which is its own inverse. `count` is a power of 2, at least 16. */
    void (*hadamard)(float *x, size_t count);

    /* Takes the least dnk_coded_scale that keeps the codes from -127 to 127, or in a smaller range if the set's
     * products need that. They must also stand a key that is exact under the next smaller scale. A vector that is all
     * under 1e-15 may get a scale of 0. One that is not finite gets a scale that is not. */
    void (*quantize)(const float *x, size_t width, dnk_coded_role role, dnk_coded_vector *out);

    /* scores[row][64] = the product of each query with each key. The queries lie one after another. */
    void (*score)(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                  float *scores);

    /* Takes scores[row][64] into each row's softmax, and overwrites them. The weights stand for exp(score - largest)
     * times the value's scale, which is finite; the exponential is good to 2e-4. A score of -INFINITY counts for
     * nothing, and each row has another. */
    void (*weigh)(float *scores, size_t rows, const dnk_coded_page *values, dnk_softmax *softmax,
                  dnk_page_weights *out);

    /* Updates sums[row][width], with weights from this set's `weigh`. */
    void (*mix)(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values, float *sums);
} dnk_attention_kernels;

#endif
