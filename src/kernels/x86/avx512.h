/* The AVX-512 kernels, which use F, BW, DQ, VL and VNNI. */
#ifndef DNK_KERNELS_X86_AVX512_H
#define DNK_KERNELS_X86_AVX512_H

#include "kernels/kernels.h"

extern const dnk_kernels dnk_kernels_avx512;
extern const dnk_attention_kernels dnk_attention_avx512;

enum {
    DNK_AVX512_TILE_ROWS = 6,
    /* What is unpacked fits a 48 KiB first-level cache, beside one tile of activations. */
    DNK_AVX512_UNPACK_DEPTH_4 = 1024,
    DNK_AVX512_UNPACK_DEPTH_8 = 768
};

void dnk_quantize_avx512(const float *x, size_t depth, size_t span, uint8_t *records);
void dnk_stream_4_avx512(const dnk_panel_set *weights, const dnk_integer_product *product);
void dnk_stream_8_avx512(const dnk_panel_set *weights, const dnk_integer_product *product);
void dnk_stream_any_avx512(const dnk_panel_set *weights, const dnk_integer_product *product);
void dnk_unpack_4_avx512(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked);
void dnk_unpack_8_avx512(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked);
void dnk_unpack_any_avx512(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked);
void dnk_tile_4_avx512(const void *unpacked, size_t panels, const dnk_integer_product *product);
void dnk_tile_8_avx512(const void *unpacked, size_t panels, const dnk_integer_product *product);

#endif
