/* Weight formats. A quantized one gives each group of weights of one channel a scale and, perhaps, a zero point:
 *
 *     weight = scale * (code - zero * zero_step)
 *
 * Codes are signed, from -2^(bits-1) up to 2^(bits-1) - 1. The zero point is a signed byte, and zero * zero_step lies
 * in the range of the codes: kernels rely on that. That is all there is to a *plain* format, of 4 or 8 bits.
 *
 * The others hold what GGUF files bring. They have one size of group, no zero point, and any of these:
 *
 *     2, 3, 5 or 6 bits
 *     an offset      weight = scale * level + offset, where a level is the code counted from the lowest
 *     a table        weight = scale * table[level]
 *     sections       a group's scale and offset are signed bytes, times those of its section of 256 depths */
#ifndef DNK_TENSOR_FORMAT_H
#define DNK_TENSOR_FORMAT_H

#include "tensor/dtype.h"

enum {
    DNK_PANEL = 16, /* Channels that are quantized, stored and multiplied together. */
    DNK_MIN_GROUP = 16,
    DNK_MAX_GROUP = 256,
    DNK_SECTION = 256
};

/* The two levels of a block's scales or offsets. */
typedef struct dnk_factors {
    float section[DNK_PANEL];
    int8_t group[DNK_PANEL];
} dnk_factors;

/* One group of each of a panel's channels. Members that the format does not have are never read, but for `zeros`. */
typedef struct dnk_block {
    float scales[DNK_PANEL];
    float offsets[DNK_PANEL];
    dnk_factors scale_factors; /* In a format with sections: their products are the above. */
    dnk_factors offset_factors;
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
    bool has_offsets;
    bool has_sections;
    const int8_t *table; /* [16] */
} dnk_format;

static inline bool dnk_format_is_plain(const dnk_format *format) {
    return (format->bits == 4 || format->bits == 8) && !format->has_offsets && !format->has_sections && !format->table;
}

/* The level of code 0. */
static inline int dnk_format_middle(const dnk_format *format) {
    return 1 << (format->bits - 1);
}

/* What the scale multiplies, if there is no zero point or offset. */
static inline int dnk_code_value(const dnk_format *format, int code) {
    return format->table ? format->table[code + dnk_format_middle(format)] : code;
}

/* The bits of a plain format that has room for this one's values: 4 or 8, or 0 for floats. */
static inline size_t dnk_format_plain_bits(const dnk_format *format) {
    return format->bits == 0 ? 0 : format->bits <= 4 && !format->table ? 4 : 8;
}

/* The weights at depths [first, first + count) of one lane of a block. */
void dnk_block_read(const dnk_format *format, const dnk_block *block, size_t lane, size_t first, size_t count,
                    float *out);

extern const dnk_format dnk_format_e0m4, dnk_format_q4, dnk_format_q8, dnk_format_f16, dnk_format_f32;

/* The same codes with F32 scales, for weights that arrive quantized and must keep their values. */
extern const dnk_format dnk_format_q4_wide, dnk_format_q8_wide;

/* Named after the GGUF types that they hold. Q8_0 is q8. */
extern const dnk_format dnk_format_q4_0, dnk_format_q4_1, dnk_format_q5_0, dnk_format_q5_1, dnk_format_q2_k,
    dnk_format_q3_k, dnk_format_q4_k, dnk_format_q5_k, dnk_format_q6_k, dnk_format_iq4_nl, dnk_format_iq4_xs;

/* NULL ends the list. */
extern const dnk_format *const dnk_formats[];

const dnk_format *dnk_format_find(dnk_str name);

/* A power of two from DNK_MIN_GROUP to DNK_MAX_GROUP. */
bool dnk_group_is_valid(size_t group);

/* Such a group for a plain format, 0 for a float one, and the format's own for the rest. */
bool dnk_format_takes_group(const dnk_format *format, size_t group);

#endif
