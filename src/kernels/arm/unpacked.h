/* The unpacked weights of the Arm tiles.
 *
 * A tile is made of cells, each 2 rows by 4 channels in two vectors of sums. The cell has one of two forms:
 *
 *                 sums                                   weights of a step
 *     rows        [2 rows][4 channels]                   [2 quads][4 channels][4 depths]
 *     squares     [2 pairs][2 rows][2 channels]          [4 channels][8 depths]
 *
 * After a preface come the spans of channels 0 to 7, and then those of 8 to 15. A span is, in vectors, scales [2 cells]
 * [2], biases [2][2] and perhaps offsets [2][2], all laid out as the sums are; then weights [span / 8][2 cells][2].
 *
 * Weights are signed bytes. Those of plain 4-bit formats are 8 * (code - zero point), with an eighth of the scale, and
 * so need no offset.
 *
 * Converting a sum to a float takes two turns of a vector pipe. Instead, a sum starts at the bits of FLOAT_BASE. It
 * stays within 2^22 of that, and so is already the float FLOAT_BASE + sum. A bias is -FLOAT_BASE * scale, exactly, so
 * one fused multiply-add gives sum * scale with one rounding. */
#ifndef DNK_KERNELS_ARM_UNPACKED_H
#define DNK_KERNELS_ARM_UNPACKED_H

#include "kernels/arm/vectors.h"

#define FLOAT_BASE 0x1.8p23F
enum { FLOAT_BASE_BITS = 0x4B400000 };

enum { CELLS = 2, PART = 2 * CELLS * VECTOR, SCALES = 0, BIASES = PART, OFFSETS = 2 * PART };

typedef struct preface {
    _Alignas(PART) bool has_offsets;
} preface;

INLINE size_t header_bytes(bool has_offsets) {
    return OFFSETS + has_offsets * PART;
}

INLINE size_t unpacked_bytes(size_t span, bool has_offsets) {
    return header_bytes(has_offsets) + span / STEP * PART;
}

/* Turns a cell's rows into its form, or back. */
INLINE void arrange(float32x4_t cell[2], bool squares) {
    if (!squares) return;
    const float64x2_t first = vreinterpretq_f64_f32(cell[0]);
    const float64x2_t second = vreinterpretq_f64_f32(cell[1]);
    cell[0] = vreinterpretq_f32_f64(vzip1q_f64(first, second));
    cell[1] = vreinterpretq_f32_f64(vzip2q_f64(first, second));
}

#endif
