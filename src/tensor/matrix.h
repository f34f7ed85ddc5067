/* A weight matrix, [channels][depth], in whatever layout its file has. Nothing is copied to make one. */
#ifndef DNK_TENSOR_MATRIX_H
#define DNK_TENSOR_MATRIX_H

#include "tensor/format.h"

enum { DNK_MAX_MATRIX_SIDE = 1 << 21 };

typedef struct dnk_matrix dnk_matrix;

typedef struct dnk_layout {
    /* The values of one channel at depths [first, first + count). */
    void (*read)(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out);
    /* For a quantized matrix: group number `index` of the channels of `panel`, with zeros past either edge. */
    void (*read_block)(const dnk_matrix *matrix, size_t panel, size_t index, dnk_block *out);
} dnk_layout;

struct dnk_matrix {
    const dnk_layout *layout;
    size_t channels;
    size_t depth;
    dnk_bytes data;
    dnk_dtype dtype;          /* Of `data`, in the two plain layouts. */
    const dnk_format *format; /* One that holds these values exactly; NULL in the plain layouts. */
    size_t group;
    const void *detail; /* Whatever else a layout needs. */
};

/* Plain floats, as [channels][depth] and as [depth][channels]. The data need not be aligned. */
extern const dnk_layout dnk_layout_rows, dnk_layout_columns;

static inline void dnk_matrix_read(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    matrix->layout->read(matrix, channel, first, count, out);
}

#endif
