/* Integer products with sdot, which takes 4 depths of 4 channels and of one row. */
#include "kernels/arm/stream.h"
#include "kernels/arm/strips.h"
#include "kernels/arm/tile.h"
#include "platform/cpu.h"

INLINE dots add_dots(dots sums, int8x16_t first, int8x16_t second, int8x16_t codes, size_t half) {
    sums.first = half ? vdotq_laneq_s32(vdotq_laneq_s32(sums.first, first, codes, 2), second, codes, 3)
                      : vdotq_laneq_s32(vdotq_laneq_s32(sums.first, first, codes, 0), second, codes, 1);
    return sums;
}

INLINE int32x4_t finish_dots(dots sums) {
    return sums.first;
}

INLINE tile_traits traits(void) {
    return (tile_traits){.pairs = MOST_PAIRS};
}

INLINE void add_cell(dots cell[2], int8x16_t first, int8x16_t second, int8x16_t acts) {
    UNROLL for (size_t row = 0; row < 2; row++) cell[row] = add_dots(cell[row], first, second, acts, row);
}

void dnk_stream_dotprod(const dnk_panel_set *weights, const dnk_integer_product *product) {
    stream(weights, product, DNK_DOTPROD_STREAM_ROWS);
}

/* The weights are unsigned, and no instruction here mixes signs. So the values become unsigned, and 128 too high. */
INLINE dots add_mixed(dots sums, int8x16_t first, int8x16_t second, int8x16_t codes, size_t half) {
    const uint8x16_t a = veorq_u8(vreinterpretq_u8_s8(first), vdupq_n_u8(0x80));
    const uint8x16_t b = veorq_u8(vreinterpretq_u8_s8(second), vdupq_n_u8(0x80));
    const uint8x16_t weights = vreinterpretq_u8_s8(codes);
    const uint32x4_t before = vreinterpretq_u32_s32(sums.first);
    sums.first = vreinterpretq_s32_u32(half ? vdotq_laneq_u32(vdotq_laneq_u32(before, a, weights, 2), b, weights, 3)
                                            : vdotq_laneq_u32(vdotq_laneq_u32(before, a, weights, 0), b, weights, 1));
    return sums;
}

INLINE int32_t mix_excess(const dnk_page_weights *weights) {
    uint32x4_t sums = vdupq_n_u32(0);
    UNROLL for (size_t i = 0; i < DNK_SCORE_BLOCK; i += VECTOR) {
        sums = vdotq_u32(sums, vld1q_u8(weights->codes + i), vdupq_n_u8(0x80));
    }
    return (int32_t)vaddvq_u32(sums);
}

static void score(const dnk_coded_vector *queries, size_t rows, size_t width, const dnk_coded_page *keys,
                  float *scores) {
    score_page(queries, rows, width, keys, scores, STRIP_ROWS);
}

static void mix(const dnk_page_weights *weights, size_t rows, size_t width, const dnk_coded_page *values, float *sums) {
    mix_page(weights, rows, width, values, sums, STRIP_ROWS);
}

const dnk_attention_kernels dnk_attention_dotprod = {.hadamard = dnk_hadamard_neon,
                                                     .quantize = dnk_quantize_vector_neon,
                                                     .score = score,
                                                     .weigh = dnk_weigh_8_neon,
                                                     .mix = mix};

const dnk_kernels dnk_kernels_dotprod = {
    .name = "dotprod",
    .needs = DNK_CPU_DOTPROD,
    .tile_rows = DNK_ARM_TILE_ROWS,
    .tile_panels = 1,
    .stream_rows = DNK_DOTPROD_STREAM_ROWS,
    .paired = true,
    .quantize = dnk_quantize_neon,
    .bits_4 = {dnk_stream_dotprod, dnk_unpack_rows_neon, tile, DNK_ARM_UNPACK_DEPTH_4},
    .bits_8 = {dnk_stream_dotprod, dnk_unpack_rows_neon, tile, DNK_ARM_UNPACK_DEPTH},
    .any_bits = {dnk_stream_dotprod, dnk_unpack_rows_neon, tile, DNK_ARM_UNPACK_DEPTH},
    .multiply_f16 = dnk_multiply_f16_neon,
    .multiply_f32 = dnk_multiply_f32_neon,
    .softmax = dnk_softmax_neon,
    .normalize = dnk_normalize_neon,
    .swish = dnk_swish_neon,
    .soft_cap = dnk_soft_cap_neon,
    .narrow = dnk_narrow_neon,
    .attention = &dnk_attention_dotprod,
};
