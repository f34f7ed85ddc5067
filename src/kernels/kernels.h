/* Micro-kernels: pure functions with no allocation, threads or state. Each instruction set fills one dnk_kernels.
 * No pointer needs more than its type's alignment unless its comment says so. A NaN in gives a NaN out. */
#ifndef DNK_KERNELS_KERNELS_H
#define DNK_KERNELS_KERNELS_H

#include "kernels/attention.h"
#include "tensor/panels.h"

/* ---- Integer matmul ----
 *
 * Activations are quantized to int8 in spans of 16, 32 or 64 depths; a span lies within one group of the weights.
 * A record is a span's codes, from -127 to 127, and then this trailer. A tile of rows is [span][tile_rows] records.
 * In a set that is `paired`, rows 2i and 2i + 1 share the room of their two records, in alternate pieces of 8 bytes. An
 * odd last row has that room too, and what fills the rest of it does not matter. */
typedef struct dnk_span_trailer {
    float scale;
    float sum;            /* scale times the total of the codes, which the weights' zero point multiplies. */
    int32_t byte_bias;    /* -128 times the total: what a dot product with bytes that are 128 too high starts at. */
    int16_t pair_bias[2]; /* -8 times the total at depths 0 and 1 modulo 4; then at depths 2 and 3. */
} dnk_span_trailer;

enum {
    DNK_MAX_SPAN = 64,
    DNK_MAX_TILE_ROWS = 8,
    DNK_STREAM_PANELS = 4,
    DNK_TILE_PANELS = 2,
    DNK_AHEAD_BYTES = 5 * 64,
    DNK_UNPACKED_BYTES = 40 * 1024 /* The most that `unpack` writes. */
};

static inline size_t dnk_record_bytes(size_t span) {
    return span + sizeof(dnk_span_trailer);
}

static inline size_t dnk_paired_offset(size_t span, size_t row) {
    return row / 2 * 2 * dnk_record_bytes(span) + row % 2 * 8;
}

/* Some panels with one format and group; see tensor/panels.h. */
typedef struct dnk_panel_set {
    const uint8_t *panels[DNK_STREAM_PANELS];
    size_t count;
    size_t group;
    size_t block_bytes;
    size_t header_bytes;
    size_t section_bytes;
    dnk_format format;
} dnk_panel_set;

/* An empty set, for panels like those of `matrix`. */
static inline dnk_panel_set dnk_panel_set_for(const dnk_matrix *matrix) {
    const dnk_panels panels = dnk_panels_measure(matrix->format, matrix->group, matrix->channels, matrix->depth);
    return (dnk_panel_set){.group = matrix->group,
                           .block_bytes = panels.block_bytes,
                           .header_bytes = panels.header_bytes,
                           .section_bytes = panels.section_bytes,
                           .format = *matrix->format};
}

/* Spans [first, first + count) of some rows, and where their products with a panel set go. */
typedef struct dnk_integer_product {
    const uint8_t *acts; /* The record of span `first` in the first row. */
    size_t rows;
    size_t span;
    size_t first; /* A multiple of group / span. */
    size_t count;
    float *out; /* Added to: [panel][row][16]. */
    size_t panel_stride;
    /* Unless NULL, `tile` may prefetch DNK_AHEAD_BYTES from here on for each span, so that the next `unpack` does not
     * wait for memory. They need not be readable. */
    const uint8_t *ahead;
} dnk_integer_product;

typedef struct dnk_integer_kernels {
    /* For up to stream_rows rows, which memory bounds: reads the packed panels directly. */
    void (*stream)(const dnk_panel_set *weights, const dnk_integer_product *product);

    /* For more rows: `unpack` rewrites the product's spans, at most unpack_depth deep, of up to tile_panels panels in
     * a layout of its own, in a buffer aligned to 64 bytes. `tile` then serves up to tile_rows rows at each call. */
    void (*unpack)(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked);
    void (*tile)(const void *unpacked, size_t panels, const dnk_integer_product *product);
    size_t unpack_depth; /* A multiple of DNK_MAX_GROUP. */
} dnk_integer_kernels;

/* ---- Float matmul, for float weights and for both products of attention ----
 *
 *     out[s * out_strip_stride + r * out_stride + i] (+)= sum over k of
 *         a[r * a_stride + k] * b[s * b_strip_stride + k * b_stride + i]
 *
 * for each strip s, row r and i under 16. Strides count elements. */
typedef struct dnk_float_product {
    size_t rows;
    size_t strips;
    size_t depth;
    const float *a;
    size_t a_stride;
    const void *b;
    size_t b_stride;
    size_t b_strip_stride;
    float *out;
    size_t out_stride;
    size_t out_strip_stride;
    bool accumulate;
} dnk_float_product;

typedef struct dnk_kernels {
    const char *name;
    uint32_t needs; /* DNK_CPU_ features. */
    size_t tile_rows;
    size_t tile_panels;
    size_t stream_rows; /* At most tile_rows. */
    bool paired;

    /* Writes the records of one row of a tile. Depths past `depth` in the last span get code 0. */
    void (*quantize)(const float *x, size_t depth, size_t span, uint8_t *records);
    dnk_integer_kernels bits_4;
    dnk_integer_kernels bits_8;
    dnk_integer_kernels any_bits; /* For the formats that are not plain. */

    void (*multiply_f16)(const dnk_float_product *product);
    void (*multiply_f32)(const dnk_float_product *product);

    /* Takes the first `count` of DNK_SCORE_BLOCK scores into the row, `count` being at least 1. They become
     * exp(score - largest) and the rest become 0, whatever they held. The `width` running sums of values, a multiple
     * of 16, are rescaled to the new largest. */
    void (*softmax)(float *scores, size_t count, dnk_softmax *row, float *sums, size_t width);

    /* out = x / sqrt(mean(x^2) + epsilon) * gain */
    void (*normalize)(const float *x, const float *gain, size_t count, float epsilon, float *out);

    /* out = x * sigmoid(linear * x + cubic * x^3) * up, which is SiLU or the tanh form of GELU. A NULL `up` is 1.
     * `out` may be `x`. */
    void (*swish)(const float *x, const float *up, size_t count, float linear, float cubic, float *out);

    /* out = cap * tanh(x / cap), for a positive cap. `out` may be `x`. */
    void (*soft_cap)(const float *x, size_t count, float cap, float *out);

    void (*narrow)(const float *x, size_t count, uint16_t *halves);

    const dnk_attention_kernels *attention;
} dnk_kernels;

/* Best first, and portable last; NULL ends the list. */
extern const dnk_kernels *const dnk_kernel_sets[];

/* Where a row's record starts among those of its tile. */
static inline size_t dnk_record_offset(const dnk_kernels *kernels, size_t span, size_t row) {
    return kernels->paired ? dnk_paired_offset(span, row) : row * dnk_record_bytes(span);
}

static inline const dnk_integer_kernels *dnk_kernels_for(const dnk_kernels *kernels, const dnk_format *format) {
    return !dnk_format_is_plain(format) ? &kernels->any_bits : format->bits == 4 ? &kernels->bits_4 : &kernels->bits_8;
}

/* The block that holds span number `index` in a format without sections, and where in it that span's codes start. */
static inline const uint8_t *dnk_span_block(const dnk_panel_set *weights, size_t panel, size_t span, size_t index) {
    return weights->panels[panel] + (index * span >> __builtin_ctzl(weights->group)) * weights->block_bytes;
}

static inline size_t dnk_span_codes(const dnk_panel_set *weights, size_t bits, size_t span, size_t index) {
    return weights->header_bytes + (index * span & (weights->group - 1)) * DNK_PANEL * bits / 8;
}

/* Where the parts of a span lie, in any format. */
typedef struct dnk_span_parts {
    const uint8_t *section; /* The header of its section or, if there are none, `block`. */
    const uint8_t *block;
    const uint8_t *codes;
} dnk_span_parts;

static inline dnk_span_parts dnk_span_find(const dnk_panel_set *weights, size_t panel, size_t span, size_t index) {
    const size_t section = index * span / DNK_SECTION;
    const uint8_t *block = dnk_span_block(weights, panel, span, index) + (section + 1) * weights->section_bytes;
    const uint8_t *header = dnk_span_block(weights, panel, DNK_SECTION, section) + section * weights->section_bytes;
    return (dnk_span_parts){weights->section_bytes ? header : block, block,
                            block + dnk_span_codes(weights, weights->format.bits, span, index)};
}

#endif
