/* Integer matmul of many rows on Arm. The file that includes this defines the functions that it only declares. */
#ifndef DNK_KERNELS_ARM_TILE_H
#define DNK_KERNELS_ARM_TILE_H

#include "base/size.h"
#include "kernels/arm/unpacked.h"

enum { MOST_PAIRS = DNK_ARM_TILE_ROWS / 2, HALF_AHEAD = DNK_AHEAD_BYTES / 2 };

typedef struct tile_traits {
    size_t pairs; /* Of rows, at once: 1 or MOST_PAIRS. */
    bool squares; /* The form of a cell. */
    bool spread;  /* Its sums take both vectors of `dots`. */
} tile_traits;

INLINE tile_traits traits(void);

/* One step, for a pair of rows. */
INLINE void add_cell(dots cell[2], int8x16_t first, int8x16_t second, int8x16_t acts);

/* Compilers would load a value once and then copy it, which takes a vector pipe. The load pipes have turns to spare. */
INLINE int32x4_t load_again(const void *at) {
    return *(const volatile int32x4_t *)at;
}

INLINE dots start_cell(void) {
    static const int32x4_t bases[] = {
        {FLOAT_BASE_BITS, FLOAT_BASE_BITS, FLOAT_BASE_BITS, FLOAT_BASE_BITS},
        {FLOAT_BASE_BITS / 2, FLOAT_BASE_BITS / 2, FLOAT_BASE_BITS / 2, FLOAT_BASE_BITS / 2}};
    const int32x4_t *base = &bases[traits().spread];
    __asm__("" : "+r"(base)); /* Or the compiler knows the value. */
    return traits().spread ? (dots){load_again(base), load_again(base)} : (dots){.first = load_again(base)};
}

/* `trailers` is the scale and the sum of one row and then of the other. This picks either for a vector of a cell. */
INLINE float32x4_t row_factors(float32x4_t trailers, size_t vector, bool sums) {
    if (traits().squares) return sums ? vtrn2q_f32(trailers, trailers) : vtrn1q_f32(trailers, trailers);
    if (vector == 0) return sums ? vdupq_laneq_f32(trailers, 1) : vdupq_laneq_f32(trailers, 0);
    return sums ? vdupq_laneq_f32(trailers, 3) : vdupq_laneq_f32(trailers, 2);
}

INLINE void add_span(float32x4_t totals[2 * CELLS], const dots sums[2 * CELLS], const uint8_t *factors,
                     float32x4_t trailers, bool has_offsets) {
    UNROLL for (size_t i = 0; i < 2 * CELLS; i++) {
        const int32x4_t sum = traits().spread ? vpaddq_s32(sums[i].first, sums[i].second) : sums[i].first;
        const float32x4_t bias = vreinterpretq_f32_s32(load_again(factors + BIASES + i * VECTOR));
        const float32x4_t scaled =
            vfmaq_f32(bias, vreinterpretq_f32_s32(sum), load_floats(factors + SCALES + i * VECTOR));
        totals[i] = vfmaq_f32(totals[i], scaled, row_factors(trailers, i % 2, false));
    }
    UNROLL for (size_t i = 0; i < 2 * CELLS; i++) {
        if (!has_offsets) break;
        totals[i] =
            vfmaq_f32(totals[i], load_floats(factors + OFFSETS + i * VECTOR), row_factors(trailers, i % 2, true));
    }
}

/* The last pair may lack its second row. What is computed for that is dropped. */
INLINE void load_totals(float32x4_t totals[][2 * CELLS], const float *out, size_t pairs, size_t rows) {
    UNROLL for (size_t i = 0; i < pairs * CELLS; i++) {
        const size_t row = i / CELLS * 2;
        const float *at = out + row * DNK_PANEL + i % CELLS * 4;
        float32x4_t *cell = &totals[i / CELLS][i % CELLS * 2];
        cell[0] = vld1q_f32(at);
        cell[1] = vld1q_f32(row + 2 < 2 * pairs || row + 1 < rows ? at + DNK_PANEL : at);
        arrange(cell, traits().squares);
    }
}

INLINE void store_totals(float32x4_t totals[][2 * CELLS], float *out, size_t pairs, size_t rows) {
    UNROLL for (size_t i = 0; i < pairs * CELLS; i++) {
        const size_t row = i / CELLS * 2;
        float *at = out + row * DNK_PANEL + i % CELLS * 4;
        float32x4_t *cell = &totals[i / CELLS][i % CELLS * 2];
        arrange(cell, traits().squares);
        vst1q_f32(at, cell[0]);
        if (row + 2 < 2 * pairs || row + 1 < rows) vst1q_f32(at + DNK_PANEL, cell[1]);
    }
}

INLINE void add_step(dots sums[][2 * CELLS], const uint8_t *weights, const uint8_t *acts, size_t pairs, size_t stride) {
    int8x16_t columns[2 * CELLS];
    UNROLL for (size_t i = 0; i < 2 * CELLS; i++) columns[i] = load_codes(weights + i * VECTOR);
    UNROLL for (size_t pair = 0; pair < pairs; pair++) {
        const int8x16_t codes = load_codes(acts + pair * stride);
        UNROLL for (size_t i = 0; i < 2 * CELLS; i += 2) add_cell(&sums[pair][i], columns[i], columns[i + 1], codes);
    }
    __asm__ volatile("" ::: "memory"); /* There are no registers for the next step's loads to move up into. */
}

/* 8 channels. At 3 pairs: 12 integer sums, 12 float sums, 4 vectors of weights and 3 of activations. */
INLINE void multiply_half(const uint8_t *unpacked, const dnk_integer_product *product, size_t pairs, bool has_offsets) {
    const dnk_integer_product p = *product;
    const size_t stride = 2 * dnk_record_bytes(p.span);
    const uint8_t *acts = p.acts;
    float32x4_t totals[MOST_PAIRS][2 * CELLS];
    load_totals(totals, p.out, pairs, p.rows);
    const uint8_t *ahead = p.ahead ? p.ahead : unpacked; /* Cheaper than a branch. */
    size_t left = p.count;
    do {
        UNROLL for (size_t at = 0; at < HALF_AHEAD; at += LINE) __builtin_prefetch(ahead + at, 0, 2);
        ahead += HALF_AHEAD;
        const uint8_t *factors = unpacked;
        const uint8_t *const trailers = acts + 2 * p.span;
        dots sums[MOST_PAIRS][2 * CELLS];
        UNROLL for (size_t i = 0; i < pairs * 2 * CELLS; i++) sums[i / (2 * CELLS)][i % (2 * CELLS)] = start_cell();
        unpacked += header_bytes(has_offsets);
        ROLLED do {
            add_step(sums, unpacked, acts, pairs, stride);
            add_step(sums, unpacked + PART, acts + VECTOR, pairs, stride);
            unpacked += 2 * PART;
            acts += 2 * VECTOR;
        }
        while (acts != trailers)
            ;
        UNROLL for (size_t pair = 0; pair < pairs; pair++) {
            add_span(totals[pair], sums[pair], factors, load_floats(acts + pair * stride), has_offsets);
        }
        acts += MOST_PAIRS * stride - 2 * p.span;
    } while (--left > 0);
    store_totals(totals, p.out, pairs, p.rows);
}

/* bench/arm_pipes.py finds these two by name. */
static __attribute__((noinline)) void tile_scales(const uint8_t *unpacked, const dnk_integer_product *product) {
    multiply_half(unpacked, product, traits().pairs, false);
}

static __attribute__((noinline)) void tile_offsets(const uint8_t *unpacked, const dnk_integer_product *product) {
    multiply_half(unpacked, product, traits().pairs, true);
}

static void tile(const void *unpacked, size_t panels, const dnk_integer_product *product) {
    (void)panels;
    const bool has_offsets = ((const preface *)unpacked)->has_offsets;
    const size_t half_bytes = product->count * unpacked_bytes(product->span, has_offsets);
    const size_t pairs = product->rows + 1 < 2 * traits().pairs ? 1 : traits().pairs;
    dnk_integer_product part = *product;
    for (size_t half = 0; half < 2; half++) {
        const uint8_t *spans = (const uint8_t *)unpacked + sizeof(preface) + half * half_bytes;
        if (half && part.ahead) part.ahead += product->count * HALF_AHEAD;
        for (size_t row = 0; row < product->rows; row += 2 * pairs) {
            part.acts = product->acts + row * dnk_record_bytes(product->span);
            part.rows = dnk_min(2 * pairs, product->rows - row);
            part.out = product->out + row * DNK_PANEL + half * DNK_PANEL / 2;
            if (pairs == traits().pairs) {
                (has_offsets ? tile_offsets : tile_scales)(spans, &part);
            } else {
                multiply_half(spans, &part, 1, has_offsets);
            }
        }
    }
}

#endif
