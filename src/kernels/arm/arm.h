/* The kernel sets for 64-bit Arm. They differ only in their integer products: neon.c, dotprod.c and i8mm.c each supply
 * an instruction to the loops of stream.h, tile.h and strips.h. Every other file is built for plain Armv8-A.
 *
 * All three keep records in pairs, so a vector of activations is 8 depths of one row and then the same of the next. */
#ifndef DNK_KERNELS_ARM_ARM_H
#define DNK_KERNELS_ARM_ARM_H

#include "kernels/kernels.h"

extern const dnk_kernels dnk_kernels_neon, dnk_kernels_dotprod, dnk_kernels_i8mm;

/* What is unpacked takes about two thirds of a 32 KiB first-level cache. */
enum { DNK_ARM_TILE_ROWS = 6, DNK_ARM_UNPACK_DEPTH_4 = 1024, DNK_ARM_UNPACK_DEPTH = 768 };

void dnk_quantize_neon(const float *x, size_t depth, size_t span, uint8_t *records);
void dnk_unpack_rows_neon(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked);
void dnk_unpack_squares_neon(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked);

void dnk_multiply_f16_neon(const dnk_float_product *product);
void dnk_multiply_f32_neon(const dnk_float_product *product);
void dnk_softmax_neon(float *scores, size_t count, dnk_softmax *row, float *sums, size_t width);
void dnk_normalize_neon(const float *x, const float *gain, size_t count, float epsilon, float *out);
void dnk_swish_neon(const float *x, const float *up, size_t count, float linear, float cubic, float *out);
void dnk_soft_cap_neon(const float *x, size_t count, float cap, float *out);
void dnk_narrow_neon(const float *x, size_t count, uint16_t *halves);

void dnk_hadamard_neon(float *x, size_t count);
void dnk_quantize_vector_neon(const float *x, size_t width, dnk_coded_role role, dnk_coded_vector *out);

/* The weights' codes reach 127 or 255. */
void dnk_weigh_7_neon(float *scores, size_t rows, const dnk_coded_page *values, dnk_softmax *softmax,
                      dnk_page_weights *out);
void dnk_weigh_8_neon(float *scores, size_t rows, const dnk_coded_page *values, dnk_softmax *softmax,
                      dnk_page_weights *out);

/* i8mm uses these too: they read weights, keys and values as they lie, 4 depths to a lane, and smmla takes 8. */
enum { DNK_DOTPROD_STREAM_ROWS = 4 };
void dnk_stream_dotprod(const dnk_panel_set *weights, const dnk_integer_product *product);
extern const dnk_attention_kernels dnk_attention_dotprod;

#endif
