/* Quantized activations on NEON, in pairs of records. */
#include "kernels/arm/vectors.h"

/* Bytes [at, at + 16) of a record. */
INLINE void store_pieces(uint8_t *record, size_t at, int8x16_t bytes) {
    vst1_s8((int8_t *)record + 2 * at, vget_low_s8(bytes));
    vst1_s8((int8_t *)record + 2 * at + VECTOR, vget_high_s8(bytes));
}

static void quantize_span(const float *x, size_t span, uint8_t *record) {
    dnk_span_trailer trailer = {.scale = largest_magnitude(x, span) / 127};
    const float inverse = inverse_of(trailer.scale);
    int16x8_t pairs = vdupq_n_s16(0);
    for (size_t k = 0; k < span; k += VECTOR) {
        const int8x16_t codes = round_codes(x + k, inverse);
        store_pieces(record, k, codes);
        pairs = vpadalq_s8(pairs, codes);
    }
    const int total = vaddvq_s16(pairs);
    const int even = vaddv_s16(vmovn_s32(vreinterpretq_s32_s16(pairs)));
    trailer.sum = trailer.scale * (float)total;
    trailer.byte_bias = -128 * total;
    trailer.pair_bias[0] = (int16_t)(-8 * even);
    trailer.pair_bias[1] = (int16_t)(-8 * (total - even));
    store_pieces(record, span, load_codes(&trailer));
}

void dnk_quantize_neon(const float *x, size_t depth, size_t span, uint8_t *records) {
    for (; depth >= span; depth -= span, x += span, records += DNK_ARM_TILE_ROWS * dnk_record_bytes(span)) {
        quantize_span(x, span, records);
    }
    if (depth == 0) return;
    float padded[DNK_MAX_SPAN] = {0};
    memcpy(padded, x, depth * sizeof *x);
    quantize_span(padded, span, records);
}
