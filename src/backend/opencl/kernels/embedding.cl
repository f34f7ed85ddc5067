/* Looks up rows in one buffer's channels of a matrix, in the form that a tied head multiplies. */
#define WIDTH 4
#define ANY_CODES
#include "weights.cl"

INLINE floats load_weights(__global const uint4 *weights, dnk_cl_matrix m, strip s, uint depth) {
    if (m.bits > 8) return load_floats(weights, m.bits, s, depth);
    const block b = block_at(weights, m, s, depth / 16 * 16);
    return b.scale * (byte_at(load_bytes(weights, 0, b, depth % 16 / 4), depth % 4) - b.zero) + b.offset;
}

/* A work-item for each element. An id that is in no buffer, of `count` channels in all, gives NaNs. */
__kernel void embedding(__constant dnk_cl_matrix *m, __global const uint4 *weights, uint count, uint width,
                        __global const uint *ids, uint ids_at, __global float *y, uint y_at) {
    const uint depth = get_global_id(0);
    const uint row = get_global_id(1);
    if (depth >= width) return;
    const uint id = ids[ids_at + row];
    const uint channel = id - m->first_channel;
    if (id >= count) y[y_at + row * width + depth] = NAN;
    if (channel >= m->channels) return;
    const floats four = load_weights(weights, *m, strip_at(*m, channel / WIDTH * WIDTH), depth);
    const float2 two = channel & 2 ? four.hi : four.lo;
    y[y_at + row * width + depth] = channel & 1 ? two.y : two.x;
}
