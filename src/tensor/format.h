/* Weight formats. A quantized one gives each group of weights of one channel a scale and, perhaps, a zero point:
 *
 *     weight = scale * (code - zero * zero_step)
 *
 * Codes are signed, from -2^(bits-1) up to 2^(bits-1) - 1. The zero point is a signed byte, and zero * zero_step lies
 * in the range of the codes: kernels rely on that. */
#ifndef DNK_TENSOR_FORMAT_H
#define DNK_TENSOR_FORMAT_H

#include "tensor/dtype.h"

enum {
    DNK_PANEL = 16, /* Channels that are quantized, stored and multiplied together. */
    DNK_MIN_GROUP = 16,
    DNK_MAX_GROUP = 256
};

/* One group of each of a panel's channels. */
typedef struct dnk_block {
    float scales[DNK_PANEL];
    int8_t zeros[DNK_PANEL];
    int8_t codes[DNK_MAX_GROUP][DNK_PANEL];
} dnk_block;

/* Chooses a block for the finite `weights`, [group][DNK_PANEL]. `importance`, [group], weighs the squared error at
 * each depth. Scales come out exact in the format's scale type, or infinite if that cannot hold them. */
typedef void dnk_quantizer(const float *weights, const float *importance, size_t group, dnk_block *out);

typedef struct dnk_format {
    const char *name;
    size_t bits;             /* Of a code; 0 for a float format. */
    dnk_dtype dtype;         /* Of the scales, or of a float format's weights: F16 or F32. */
    float zero_step;         /* 0 if no zero point is stored. */
    size_t default_group;    /* 0 for a float format. */
    dnk_quantizer *quantize; /* NULL for a float format, and for one that only holds what others quantized. */
    bool weighs;             /* Its quantizer heeds the importance. */
} dnk_format;

extern const dnk_format dnk_format_e0m4, dnk_format_q4, dnk_format_q8, dnk_format_f16, dnk_format_f32;

/* The same codes with F32 scales, for weights that arrive quantized and must keep their values. */
extern const dnk_format dnk_format_q4_wide, dnk_format_q8_wide;

/* NULL ends the list. */
extern const dnk_format *const dnk_formats[];

const dnk_format *dnk_format_find(dnk_str name);

/* A power of two from DNK_MIN_GROUP to DNK_MAX_GROUP. */
bool dnk_group_is_valid(size_t group);

#endif
