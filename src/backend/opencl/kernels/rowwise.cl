/* The ops that work on one row at a time, where fusion has left them alone. Axis 1 is the rows. */
#include "soft_cap.cl"
#include "turn.cl"

#define LANES 64

/* Axis 0 of these is the elements of a row. */

__kernel void select_rows(const __global float *x, uint x_offset, const __global int *rows, uint rows_offset,
                          __global float *y, uint y_offset, uint width) {
    const uint column = get_global_id(0);
    const uint row = get_global_id(1);
    if (column < width) y[y_offset + row * width + column] = x[x_offset + rows[rows_offset + row] * width + column];
}

__kernel void pairwise(const __global float *a, uint a_offset, const __global float *b, uint b_offset,
                       __global float *y, uint y_offset, uint width, uint multiplies) {
    if (get_global_id(0) >= width) return;
    const uint at = get_global_id(1) * width + get_global_id(0);
    y[y_offset + at] = multiplies ? a[a_offset + at] * b[b_offset + at] : a[a_offset + at] + b[b_offset + at];
}

/* x * operand or, if `caps`, x capped at it. */
__kernel void rescale(const __global float *x, uint x_offset, __global float *y, uint y_offset, uint width,
                      float operand, uint caps) {
    if (get_global_id(0) >= width) return;
    const uint at = get_global_id(1) * width + get_global_id(0);
    y[y_offset + at] = caps ? capped(x[x_offset + at], operand) : x[x_offset + at] * operand;
}

/* x * sigmoid(linear * x + cubic * x^3) or, if `linear` is 0, the exact GELU. */
__kernel void activation(const __global float *x, uint x_offset, __global float *y, uint y_offset, uint width,
                         float linear, float cubic) {
    if (get_global_id(0) >= width) return;
    const uint at = get_global_id(1) * width + get_global_id(0);
    const float value = x[x_offset + at];
    y[y_offset + at] = linear == 0 ? value / 2 * (1 + erf(value * M_SQRT1_2_F))
                                   : value / (1 + exp(fmin(-value * (linear + cubic * value * value), 80.0F)));
}

/* Whole turns come off first, in three parts of 2 pi: a GPU's own sine may be accurate only near 0. */
__kernel void rope_angles(const __global int *positions, uint positions_offset, const __global float *frequencies,
                          uint frequencies_offset, __global float *cosines, uint cosines_offset, __global float *sines,
                          uint sines_offset, uint pairs, float scale) {
    const uint pair = get_global_id(0);
    const uint row = get_global_id(1);
    if (pair >= pairs) return;
    const float angle = (float)positions[positions_offset + row] * frequencies[frequencies_offset + pair];
    const float turns = -rint(angle * (M_1_PI_F / 2));
    const float rest = fma(turns, -0x1.ee59dap-48F, fma(turns, -0x1.777a5cp-23F, fma(turns, 0x1.921fb6p+2F, angle)));
    cosines[cosines_offset + row * pairs + pair] = cos(rest) * scale;
    sines[sines_offset + row * pairs + pair] = sin(rest) * scale;
}

__kernel void rope(const __global float *x, uint x_offset, const __global float *cosines, uint cosines_offset,
                   const __global float *sines, uint sines_offset, __global float *y, uint y_offset, uint width,
                   uint size, uint pairs, uint interleaved) {
    const uint column = get_global_id(0);
    const uint row = get_global_id(1);
    if (column >= width) return;
    y[y_offset + row * width + column] =
        turned(x + x_offset + row * width + column / size * size, column % size, cosines + cosines_offset + row * pairs,
               sines + sines_offset + row * pairs, pairs, interleaved);
}

/* The sum over the work-group, for each of its items. */
static inline float sum_of_lanes(float own, __local float4 *parts) {
    ((__local float *)parts)[get_local_id(0)] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    float4 sum = 0;
    for (uint i = 0; i < LANES / 4; i++) sum += parts[i];
    return sum.x + sum.y + sum.z + sum.w;
}

/* RMSNorm or, if `centred`, LayerNorm. A work-group takes one run of `size` elements. */
__kernel __attribute__((reqd_work_group_size(LANES, 1, 1))) void
norm(const __global float *x, uint x_offset, const __global float *gain, uint gain_offset, const __global float *bias,
     uint bias_offset, __global float *y, uint y_offset, uint width, uint size, uint centred, uint biased,
     float epsilon) {
    __local float4 sums[LANES / 4], squares[LANES / 4];
    const uint lane = get_local_id(0);
    const uint start = get_global_id(1) * width + dnk_group_id(0) * size;
    x += x_offset + start;
    y += y_offset + start;

    float own = 0;
    for (uint i = lane; centred && i < size; i += LANES) own += x[i];
    const float mean = sum_of_lanes(own, sums) / size;
    own = 0;
    for (uint i = lane; i < size; i += LANES) own += (x[i] - mean) * (x[i] - mean);
    const float factor = rsqrt(sum_of_lanes(own, squares) / size + epsilon);
    for (uint i = lane; i < size; i += LANES) {
        y[i] = (x[i] - mean) * factor * gain[gain_offset + i] + (biased ? bias[bias_offset + i] : 0);
    }
}
