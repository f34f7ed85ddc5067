/* What the decode and prefill kernels share: staging on the way in; norm, bias, gating and residual on the way out.
 * The gain goes onto the activations, and the norm's factor onto the finished sums. */
#include "weights.cl"

#include "spans.cl"

#if defined(INT8_PRODUCTS) && defined(DNK_DOT)
#include "product_int8.cl"
#elif defined(HALF_PRODUCTS) && defined(DNK_HALF)
#include "product_half.cl"
#elif defined(INT16_PRODUCTS)
#include "product_int16.cl"
#else
#include "product_float.cl"
#endif

enum { SILU, GELU, GELU_TANH }; /* dnk_activation */

#define OP __constant dnk_cl_linear *op

/* The parameters that both kernels have, after `op`. */
#define PART(n) \
    __global const uint4 *weights##n, __global const float *bias##n, uint bias##n##_at, __global float *y##n, \
        uint y##n##_at
#define OPERANDS PART(0), PART(1), PART(2), __global const float *residual, uint residual_at

#define CHOOSE(part, name) ((part) == 0 ? name##0 : (part) == 1 ? name##1 : name##2)
#define CHOOSE_VALUE(part, name) \
    ((part) == 0 ? name##0 + name##0_at : (part) == 1 ? name##1 + name##1_at : name##2 + name##2_at)

/* Zeros past the end. */
INLINE float8 load_eight(__global const float *row, uint first, uint depth) {
    if (first + 8 <= depth) return vload8(0, row + first);
    float values[8];
#pragma unroll
    for (uint k = 0; k < 8; k++) values[k] = first + k < depth ? row[first + k] : 0;
    return (float8)(values[0], values[1], values[2], values[3], values[4], values[5], values[6], values[7]);
}

INLINE float8 with_gain(OP, float8 x, __global const float *gain, uint first) {
    return op->normed ? x * load_eight(gain, first, op->depth) : x;
}

/* Stages span number `index` of a row into every ROWS-th octet of `out`. */
INLINE span stage_span(OP, __global const float *row, __global const float *gain, uint index, STAGED octet *out) {
    const uint start = index * op->span;
    span result = {1, 0, 0, 0};
    float factor = 1;
#ifdef PEAK
    uint8 peaks = as_uint(0x1p-100F); /* As integers, magnitudes keep their order, and a NaN is the greatest. */
    for (uint first = start; first < start + op->span; first += 8) {
        peaks = max(peaks, as_uint8(with_gain(op, load_eight(row, first, op->depth), gain, first)) & 0x7FFFFFFFU);
    }
    const uint4 four = max(peaks.lo, peaks.hi);
    const float peak = as_float(max(max(four.x, four.y), max(four.z, four.w)));
    factor = PEAK / peak;
    result.scale = peak / PEAK;
#endif
    float8 sums = 0;
    float8 squares = 0;
    for (uint first = start; first < start + op->span; first += 8, out += ROWS) {
        const float8 x = load_eight(row, first, op->depth);
        squares += x * x;
        *out = encode(with_gain(op, x, gain, first) * factor, &sums);
    }
    result.sum = sum_of_eight(sums);
    result.squares = sum_of_eight(squares);
    return result;
}

/* Adds the product of a strip and span number `index` to `totals`, [ROWS]. */
INLINE void add_span(OP, WEIGHTS, dnk_cl_matrix m, strip at, uint index, STAGED const octet *x,
                     STAGED const span *spans, floats *totals) {
    const uint depth = index * op->span;
    floats sums[ROWS];
#ifndef PEAK
    if (m.bits > 8) {
        const uint count = min(op->span, op->depth - depth);
        if (m.bits == 16) {
            multiply_floats(weights, 16, at, depth, count, x, sums);
        } else {
            multiply_floats(weights, 32, at, depth, count, x, sums);
        }
        EACH_ROW (row) totals[row] += sums[row];
        return;
    }
#endif
    block b = block_at(weights, m, at, depth);
#ifdef ANY_CODES
    /* With the offset taken about code 0, the terms of the sum have both signs, and a sum of halves stays small. */
    if (m.has_offsets) {
        b.offset -= b.scale * b.zero;
        b.zero = 0;
    }
    EACH_ROW (row) totals[row] += b.offset * (spans[row].sum * spans[row].scale);
#endif
    if (has_nibbles(m)) {
        multiply_nibbles(PASS_WEIGHTS, b, op->span / 8, x, spans, sums);
    } else {
        multiply_bytes(PASS_WEIGHTS, b, op->span / 8, x, spans, sums);
    }
#ifdef PEAK
    EACH_ROW (row) totals[row] += sums[row] * spans[row].scale * b.scale;
#else
    EACH_ROW (row) totals[row] += sums[row] * b.scale;
#endif
}

INLINE float norm_factor(OP, float squares) {
    return op->normed ? rsqrt(squares / op->depth + op->epsilon) : 1;
}

INLINE float4 activate(uint kind, float4 x) {
    if (kind == GELU) return 0.5F * x * (1 + erf(x * M_SQRT1_2_F));
    const float4 logit = kind == SILU ? x : 1.5957691216F * (x + 0.044715F * x * x * x);
    return x / (1 + exp(fmin(-logit, 80.0F)));
}

/* Four channels of a row, of which `count` exist. */
INLINE float4 load_channels(__global const float *at, uint count) {
    if (count >= 4) return vload4(0, at);
    return (float4)(at[0], count > 1 ? at[1] : 0, count > 2 ? at[2] : 0, 0);
}

INLINE void store_channels(float4 values, __global float *at, uint count) {
    if (count >= 4) {
        vstore4(values, 0, at);
        return;
    }
    at[0] = values.x;
    if (count > 1) at[1] = values.y;
    if (count > 2) at[2] = values.z;
}

/* Finishes four channels of a row of a part. A gated result takes two calls by one work-item, one for each part: the
 * activation waits in the result's place, and not in registers. */
INLINE void finish(OP, uint part, uint row, uint channel, float4 sums, __global const float *bias,
                   __global const float *residual, __global float *y) {
    __constant dnk_cl_part *p = &op->parts[part];
    if (channel >= p->matrix.channels) return;
    const uint count = p->matrix.channels - channel;
    const uint at = row * p->width + p->matrix.first_channel + channel;
    if (p->biased) sums += load_channels(bias + p->matrix.first_channel + channel, count);
    if (op->has_residual) sums += load_channels(residual + at, count);
    if (op->gated) sums = part == 0 ? activate(op->activation, sums) : sums * load_channels(y + at, count);
    store_channels(sums, y + at, count);
}

/* The parts' tiles follow each other. Gives the part that has this one, which then counts from that part's first. */
INLINE uint find_part(OP, uint tile_channels, uint *tile) {
    uint part = 0;
    for (; part < (op->gated ? 0 : DNK_CL_MAX_PARTS - 1); part++) {
        const uint tiles = (op->parts[part].matrix.channels + tile_channels - 1) / tile_channels;
        if (*tile < tiles) break;
        *tile -= tiles;
    }
    return part;
}
