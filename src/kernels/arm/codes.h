/* Reading packed weights on NEON. A panel is four quarters of 4 channels. */
#ifndef DNK_KERNELS_ARM_CODES_H
#define DNK_KERNELS_ARM_CODES_H

#include "kernels/arm/vectors.h"

/* What the compiler should know of a format as constants. */
typedef struct coding {
    size_t bits;
    bool plain;
    bool table;
} coding;

/* By how much what load_quad gives exceeds what the scale multiplies. */
INLINE int excess_of(coding c) {
    return c.bits == 8 || c.table ? 0 : 1 << (c.bits - 1);
}

INLINE dnk_span_parts find_span(const dnk_panel_set *weights, coding c, size_t panel, size_t span, size_t index) {
    if (!c.plain) return dnk_span_find(weights, panel, span, index);
    const uint8_t *block = dnk_span_block(weights, panel, span, index);
    return (dnk_span_parts){block, block, block + dnk_span_codes(weights, c.bits, span, index)};
}

/* ---- Headers ---- */

/* A quarter of 16 signed bytes. */
INLINE float32x4_t load_bytes(const uint8_t *at, size_t quarter) {
    const int16x8_t words = quarter / 2 ? vmovl_high_s8(load_codes(at)) : vmovl_s8(vget_low_s8(load_codes(at)));
    return vcvtq_f32_s32(quarter % 2 ? vmovl_high_s16(words) : vmovl_s16(vget_low_s16(words)));
}

/* Part 0 of a header is its scales, and part 1 its offsets. */
INLINE void load_part(const dnk_panel_set *weights, coding c, dnk_span_parts at, size_t part, float32x4_t *out) {
    if (c.plain && weights->format.dtype == DNK_F32) {
        UNROLL for (size_t q = 0; q < QUARTERS; q++) out[q] = load_floats(at.block + q * VECTOR);
        return;
    }
    UNROLL for (size_t q = 0; q < QUARTERS; q++) out[q] = load_halves(at.section + (2 * part + q / 2) * VECTOR, q % 2);
    if (c.plain || !weights->section_bytes) return;
    UNROLL for (size_t q = 0; q < QUARTERS; q++) out[q] = vmulq_f32(out[q], load_bytes(at.block + part * VECTOR, q));
}

INLINE const uint8_t *find_zeros(const dnk_panel_set *weights, dnk_span_parts at) {
    return at.block + weights->header_bytes - DNK_PANEL;
}

/* A weight is scale * (what load_quad gives) + offset. */
typedef struct header {
    float32x4_t scales[QUARTERS];
    float32x4_t offsets[QUARTERS];
} header;

INLINE void load_header(const dnk_panel_set *weights, coding c, dnk_span_parts at, header *h) {
    const float32x4_t fall = vdupq_n_f32((float)-excess_of(c));
    load_part(weights, c, at, 0, h->scales);
    if (!c.plain && weights->format.has_offsets) {
        load_part(weights, c, at, 1, h->offsets);
    } else if (c.plain && weights->format.zero_step != 0) {
        UNROLL for (size_t q = 0; q < QUARTERS; q++) {
            const float32x4_t zeros = load_bytes(find_zeros(weights, at), q);
            h->offsets[q] = vmulq_f32(h->scales[q], vfmaq_n_f32(fall, zeros, -weights->format.zero_step));
        }
    } else {
        UNROLL for (size_t q = 0; q < QUARTERS; q++) h->offsets[q] = vmulq_f32(h->scales[q], fall);
    }
}

/* ---- Codes ---- */

/* `count` bits of each byte, moved from bit `from` to bit `to`. */
INLINE uint8x16_t move_bits(const uint8_t *at, size_t count, size_t from, size_t to) {
    const uint8x16_t bytes = vld1q_u8(at);
    const uint8x16_t moved = from > to ? bytes >> (uint8_t)(from - to) : bytes << (uint8_t)(to - from);
    return to == 0 && from + count == 8 ? moved : vandq_u8(moved, vdupq_n_u8((uint8_t)(((1 << count) - 1) << to)));
}

INLINE int8x16_t load_table(const dnk_panel_set *weights, coding c) {
    return c.table ? load_codes(weights->format.table) : vdupq_n_s8(0);
}

/* Depths 4 * quad to 4 * quad + 3 of a run, for a quarter's channels: signed bytes, a table's values, or levels. */
INLINE int8x16_t load_quad(coding c, int8x16_t table, const uint8_t *run, size_t quad, size_t quarter) {
    if (c.bits == 8) return load_codes(run + 64 * quad + quarter * VECTOR);
    const size_t low = dnk_low_bits(c.bits);
    const uint8_t *high = run + 32 * low;
    uint8x16_t levels = move_bits(run + quad * low / 8 * 64 + quarter * VECTOR, low, quad * low % 8, 0);
    if (c.bits == low + 1) levels |= move_bits(high + quarter % 2 * VECTOR, 1, quad + quarter / 2 * 4, low);
    if (c.bits == low + 2) levels |= move_bits(high + quarter * VECTOR, 2, 2 * quad, low);
    return c.table ? vqtbl1q_s8(table, levels) : vreinterpretq_s8_u8(levels);
}

#endif
