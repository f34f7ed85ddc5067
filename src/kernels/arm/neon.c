/* Integer products on plain NEON. Two products of bytes fit 16 bits, since 2 * 128 * 127 < 2^15, so every second
 * multiply is followed by a widening addition. Out-of-order cores run that on a pipe that cannot multiply. */
#include "kernels/arm/stream.h"
#include "kernels/arm/strips.h"
#include "kernels/arm/tile.h"

enum { AT_ONCE = 2 }; /* Rows. */

INLINE dots add_dots(dots sums, int8x16_t first, int8x16_t second, int8x16_t codes, size_t half) {
    const int32x4_t quads = vreinterpretq_s32_s8(codes);
    const int8x16_t a = vreinterpretq_s8_s32(half ? vdupq_laneq_s32(quads, 2) : vdupq_laneq_s32(quads, 0));
    const int8x16_t b = vreinterpretq_s8_s32(half ? vdupq_laneq_s32(quads, 3) : vdupq_laneq_s32(quads, 1));
    const int16x8_t low = vmlal_s8(vmull_s8(vget_low_s8(first), vget_low_s8(a)), vget_low_s8(second), vget_low_s8(b));
    const int16x8_t high = vmlal_high_s8(vmull_high_s8(first, a), second, b);
    return (dots){vpadalq_s16(sums.first, low), vpadalq_s16(sums.second, high)};
}

INLINE int32x4_t finish_dots(dots sums) {
    return vpaddq_s32(sums.first, sums.second);
}

INLINE tile_traits traits(void) {
    return (tile_traits){.pairs = 1, .spread = true};
}

INLINE void add_cell(dots cell[2], int8x16_t first, int8x16_t second, int8x16_t acts) {
    UNROLL for (size_t row = 0; row < 2; row++) cell[row] = add_dots(cell[row], first, second, acts, row);
}

static void stream_neon(const dnk_panel_set *weights, const dnk_integer_product *product) {
    stream(weights, product, AT_ONCE);
}

/* Weights of 7 bits are signed bytes too. */
INLINE dots add_mixed(dots sums, int8x16_t first, int8x16_t second, int8x16_t codes, size_t half) {
    return add_dots(sums, first, second, codes, half);
}

INLINE int32_t mix_excess(const dnk_page_weights *weights) {
    (void)weights;
    return 0;
}

static void score(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                  float *scores) {
    score_page(queries, rows, width, keys, scores, AT_ONCE);
}

static void mix(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values, float *sums) {
    mix_page(weights, rows, width, values, sums, AT_ONCE);
}

static const dnk_attention_kernels attention = {.hadamard = dnk_hadamard_neon,
                                                .quantize = dnk_quantize_vector_neon,
                                                .score = score,
                                                .weigh = dnk_weigh_7_neon,
                                                .mix = mix};

const dnk_kernels dnk_kernels_neon = {
    .name = "neon",
    .tile_rows = DNK_ARM_TILE_ROWS,
    .tile_panels = 1,
    .stream_rows = AT_ONCE,
    .paired = true,
    .quantize = dnk_quantize_neon,
    .bits_4 = {stream_neon, dnk_unpack_rows_neon, tile, DNK_ARM_UNPACK_DEPTH_4},
    .bits_8 = {stream_neon, dnk_unpack_rows_neon, tile, DNK_ARM_UNPACK_DEPTH},
    .any_bits = {stream_neon, dnk_unpack_rows_neon, tile, DNK_ARM_UNPACK_DEPTH},
    .multiply_f16 = dnk_multiply_f16_neon,
    .multiply_f32 = dnk_multiply_f32_neon,
    .softmax = dnk_softmax_neon,
    .normalize = dnk_normalize_neon,
    .swish = dnk_swish_neon,
    .soft_cap = dnk_soft_cap_neon,
    .narrow = dnk_narrow_neon,
    .attention = &attention,
};
