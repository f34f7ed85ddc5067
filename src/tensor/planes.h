/* Finds single codes in the runs and planes of tensor/panels.h. */
#ifndef DNK_TENSOR_PLANES_H
#define DNK_TENSOR_PLANES_H

#include "tensor/panels.h"

/* Where the bits of one code lie in a plane of a run. */
typedef struct dnk_bit_field {
    size_t byte;
    size_t shift;
} dnk_bit_field;

static inline dnk_bit_field dnk_plane_field(size_t plane_bits, size_t lane, size_t depth) {
    const size_t quad = depth % DNK_RUN / 4;
    if (plane_bits == 1) return (dnk_bit_field){lane % 8 * 4 + depth % 4, quad + lane / 8 * 4};
    return (dnk_bit_field){quad * plane_bits / 8 * 64 + lane * 4 + depth % 4, quad * plane_bits % 8};
}

static inline int dnk_plane_load(const uint8_t *plane, size_t plane_bits, size_t lane, size_t depth) {
    const dnk_bit_field f = dnk_plane_field(plane_bits, lane, depth);
    return plane[f.byte] >> f.shift & ((1 << plane_bits) - 1);
}

/* `depth` counts from the run at `codes`. */
static inline int8_t dnk_run_code(size_t bits, const uint8_t *codes, size_t lane, size_t depth) {
    const uint8_t *run = codes + depth / DNK_RUN * (DNK_RUN * DNK_PANEL / 8) * bits;
    if (bits == 8) return (int8_t)dnk_plane_load(run, 8, lane, depth);
    const size_t low = dnk_low_bits(bits);
    int level = dnk_plane_load(run, low, lane, depth);
    if (bits > low) level |= dnk_plane_load(run + DNK_RUN * DNK_PANEL / 8 * low, bits - low, lane, depth) << low;
    return (int8_t)(level - (1 << bits) / 2);
}

#endif
