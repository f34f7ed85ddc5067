/* Tiles with smmla, which takes 8 depths of 2 channels and of 2 rows. */
#include "kernels/arm/tile.h"
#include "platform/cpu.h"

INLINE tile_traits traits(void) {
    return (tile_traits){.pairs = MOST_PAIRS, .squares = true};
}

INLINE void add_cell(dots cell[2], int8x16_t first, int8x16_t second, int8x16_t acts) {
    cell[0].first = vmmlaq_s32(cell[0].first, acts, first);
    cell[1].first = vmmlaq_s32(cell[1].first, acts, second);
}

const dnk_kernels dnk_kernels_i8mm = {
    .name = "i8mm",
    .needs = DNK_CPU_DOTPROD | DNK_CPU_I8MM,
    .tile_rows = DNK_ARM_TILE_ROWS,
    .tile_panels = 1,
    .stream_rows = DNK_DOTPROD_STREAM_ROWS,
    .paired = true,
    .quantize = dnk_quantize_neon,
    .bits_4 = {dnk_stream_dotprod, dnk_unpack_squares_neon, tile, DNK_ARM_UNPACK_DEPTH_4},
    .bits_8 = {dnk_stream_dotprod, dnk_unpack_squares_neon, tile, DNK_ARM_UNPACK_DEPTH},
    .any_bits = {dnk_stream_dotprod, dnk_unpack_squares_neon, tile, DNK_ARM_UNPACK_DEPTH},
    .multiply_f16 = dnk_multiply_f16_neon,
    .multiply_f32 = dnk_multiply_f32_neon,
    .softmax = dnk_softmax_neon,
    .normalize = dnk_normalize_neon,
    .swish = dnk_swish_neon,
    .soft_cap = dnk_soft_cap_neon,
    .narrow = dnk_narrow_neon,
    .attention = &dnk_attention_dotprod,
};
