/* Unpacks a slice of a panel for the Arm tiles. */
#include "kernels/arm/codes.h"
#include "kernels/arm/unpacked.h"

_Static_assert(sizeof(preface) + DNK_ARM_UNPACK_DEPTH_4 / 16 * 2 * 4 * PART <= DNK_UNPACKED_BYTES, "short spans fit");
_Static_assert(sizeof(preface) + DNK_ARM_UNPACK_DEPTH / 16 * 2 * 5 * PART <= DNK_UNPACKED_BYTES, "with offsets too");

typedef struct target {
    uint8_t *span;     /* Of channels 0 to 7. */
    size_t half_bytes; /* From there to the span of the others. */
    bool has_offsets;
    bool squares;
} target;

INLINE void *place(target to, size_t at, size_t quarter) {
    return to.span + quarter / CELLS * to.half_bytes + at + quarter % CELLS * 2 * VECTOR;
}

INLINE void store_factors(target to, size_t at, size_t quarter, float32x4_t factors) {
    float32x4_t cell[2] = {factors, factors};
    arrange(cell, to.squares);
    float *out = place(to, at, quarter);
    vst1q_f32(out, cell[0]);
    vst1q_f32(out + 4, cell[1]);
}

INLINE void store_step(target to, size_t step, size_t quarter, int8x16_t first, int8x16_t second) {
    const int32x4_t quads[2] = {vreinterpretq_s32_s8(first), vreinterpretq_s32_s8(second)};
    int32_t *out = place(to, header_bytes(to.has_offsets) + step * PART, quarter);
    vst1q_s32(out, to.squares ? vzip1q_s32(quads[0], quads[1]) : quads[0]);
    vst1q_s32(out + 4, to.squares ? vzip2q_s32(quads[0], quads[1]) : quads[1]);
}

/* What to add to 8 * level, in each of a channel's four bytes. Zero points count eighths. */
INLINE int8x16_t fold_zeros(const dnk_panel_set *weights, dnk_span_parts at, size_t quarter) {
    static const uint8_t channels[VECTOR] = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3};
    if (weights->format.zero_step == 0) return vdupq_n_s8(-64);
    const uint8x16_t lanes = vaddq_u8(vld1q_u8(channels), vdupq_n_u8((uint8_t)(4 * quarter)));
    return vqsubq_s8(vdupq_n_s8(-64), vqtbl1q_s8(load_codes(find_zeros(weights, at)), lanes));
}

INLINE int8x16_t add_wrapping(int8x16_t a, int8x16_t b, int shift) {
    return vreinterpretq_s8_u8((vreinterpretq_u8_s8(a) << (uint8_t)shift) + vreinterpretq_u8_s8(b));
}

INLINE void unpack_span(const dnk_panel_set *weights, coding c, dnk_span_parts at, size_t span, target to) {
    const bool folds = c.plain && c.bits == 4;
    header h;
    load_header(weights, c, at, &h);
    int8x16_t rises[QUARTERS];
    UNROLL for (size_t q = 0; q < QUARTERS; q++) {
        /* For an exact bias, a scale needs its two lowest bits clear. Only F32 scales have them. */
        const uint32x4_t bits = vreinterpretq_u32_f32(folds ? vmulq_n_f32(h.scales[q], 0.125F) : h.scales[q]);
        const float32x4_t scales = vreinterpretq_f32_u32(vbicq_u32(bits, vdupq_n_u32(3)));
        store_factors(to, SCALES, q, scales);
        store_factors(to, BIASES, q, vmulq_n_f32(scales, -FLOAT_BASE));
        if (to.has_offsets) store_factors(to, OFFSETS, q, h.offsets[q]);
        rises[q] = folds ? fold_zeros(weights, at, q) : vdupq_n_s8((int8_t)(to.has_offsets ? 0 : -excess_of(c)));
    }
    const int8x16_t table = load_table(weights, c);
    const uint8_t *run = at.codes;
    ROLLED for (size_t step = 0; step < span / STEP; step += 2, run += 32 * c.bits) {
        UNROLL for (size_t q = 0; q < QUARTERS; q++) {
            int8x16_t quads[4];
            UNROLL for (size_t i = 0; i < 4; i++) {
                quads[i] = load_quad(c, table, run, i, q);
                if (excess_of(c)) quads[i] = add_wrapping(quads[i], rises[q], folds ? 3 : 0);
            }
            store_step(to, step, q, quads[0], quads[1]);
            store_step(to, step + 1, q, quads[2], quads[3]);
        }
    }
}

INLINE void unpack_spans(const dnk_panel_set *shared, const dnk_integer_product *product, coding c, bool squares,
                         preface *unpacked) {
    const dnk_panel_set weights = *shared; /* The stores cannot change copies. */
    const dnk_integer_product p = *product;
    const bool has_offsets = c.plain ? c.bits == 8 && weights.format.zero_step != 0 : weights.format.has_offsets;
    const size_t bytes = unpacked_bytes(p.span, has_offsets);
    unpacked->has_offsets = has_offsets;
    target to = {(uint8_t *)(unpacked + 1), p.count * bytes, has_offsets, squares};
    for (size_t i = 0; i < p.count; i++, to.span += bytes) {
        unpack_span(&weights, c, find_span(&weights, c, 0, p.span, p.first + i), p.span, to);
    }
}

INLINE void unpack(const dnk_panel_set *weights, const dnk_integer_product *p, bool squares, void *unpacked) {
    const dnk_format *format = &weights->format;
    if (dnk_format_is_plain(format) && format->bits == 4) {
        unpack_spans(weights, p, (coding){4, true, false}, squares, unpacked);
        return;
    }
    switch (format->table ? 0 : format->bits) {
    case 2: unpack_spans(weights, p, (coding){2, false, false}, squares, unpacked); break;
    case 3: unpack_spans(weights, p, (coding){3, false, false}, squares, unpacked); break;
    case 4: unpack_spans(weights, p, (coding){4, false, false}, squares, unpacked); break;
    case 5: unpack_spans(weights, p, (coding){5, false, false}, squares, unpacked); break;
    case 6: unpack_spans(weights, p, (coding){6, false, false}, squares, unpacked); break;
    case 8: unpack_spans(weights, p, (coding){8, true, false}, squares, unpacked); break;
    default: unpack_spans(weights, p, (coding){4, false, true}, squares, unpacked); break;
    }
}

void dnk_unpack_rows_neon(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    unpack(weights, product, false, unpacked);
}

void dnk_unpack_squares_neon(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    unpack(weights, product, true, unpacked);
}
