/* The AVX2 kernels, which also use FMA and F16C. */
#ifndef DNK_KERNELS_X86_AVX2_H
#define DNK_KERNELS_X86_AVX2_H

#include "kernels/kernels.h"

extern const dnk_kernels dnk_kernels_avx2, dnk_kernels_avx_vnni;
extern const dnk_attention_kernels dnk_attention_avx2;

/* These run once for each vector and not for each page, so wider sets use them too. The codes take their whole range.
 */
void dnk_hadamard_avx2(float *x, size_t count);
void dnk_quantize_whole_avx2(const float *x, size_t width, dnk_coded_vector *out);

enum { DNK_AVX2_TILE_ROWS = 6, DNK_AVX2_STREAM_ROWS = 4 };

void dnk_quantize_avx2(const float *x, size_t depth, size_t span, uint8_t *records);
void dnk_stream_4_avx2(const dnk_panel_set *weights, const dnk_integer_product *product);
void dnk_stream_8_avx2(const dnk_panel_set *weights, const dnk_integer_product *product);
void dnk_stream_any_avx2(const dnk_panel_set *weights, const dnk_integer_product *product);
void dnk_unpack_avx2(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked);
void dnk_tile_avx2(const void *unpacked, size_t panels, const dnk_integer_product *product);

/* These need AVX-VNNI too. */
void dnk_stream_vnni(const dnk_panel_set *weights, const dnk_integer_product *product);
void dnk_unpack_vnni(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked);
void dnk_tile_vnni(const void *unpacked, size_t panels, const dnk_integer_product *product);

#endif
