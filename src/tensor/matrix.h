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
    /* Moves the matrix's bytes to channels [first, first + count). NULL if the layout cannot. */
    void (*narrow)(dnk_matrix *matrix, size_t first, size_t count);
} dnk_layout;

struct dnk_matrix {
    const dnk_layout *layout;
    size_t channels;
    size_t depth;
    dnk_bytes data;
    dnk_dtype dtype;          /* Of `data` in the two plain layouts, or else of `scales`. */
    const dnk_format *format; /* One that holds these values exactly; NULL in the plain layouts. */
    size_t group;
    size_t stride;    /* Columns: elements from one depth to the next. N-bit codes: bytes to the next channel. */
    dnk_bytes scales; /* This and `zeros` are for a layout that keeps them apart from its codes. */
    dnk_bytes zeros;
    const void *detail; /* Whatever else a layout needs. */
};

/* Plain floats, as [channels][depth] and as [depth][stride]. The data need not be aligned. */
extern const dnk_layout dnk_layout_rows, dnk_layout_columns;

/* Int8 as [depth][stride], each times its channel's scale. It can only be read. */
extern const dnk_layout dnk_layout_scaled_columns;

static inline void dnk_matrix_read(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    matrix->layout->read(matrix, channel, first, count, out);
}

/* Fills `out`, [count][DNK_PANEL], from depth `first` on, with zeros past the matrix's edges. The count is at most
 * DNK_MAX_GROUP. */
void dnk_matrix_read_panel(const dnk_matrix *matrix, size_t panel, size_t first, size_t count, float *out);

/* A view of some channels, for a layout that has `narrow`. */
dnk_matrix dnk_matrix_narrow(const dnk_matrix *matrix, size_t first, size_t count);

/* Whether both read the same bytes in the same way. */
bool dnk_matrix_same(const dnk_matrix *a, const dnk_matrix *b);

/* Whether both hold the same values. Most that do not are told apart at once; the rest are read in full. */
bool dnk_matrix_equal(const dnk_matrix *a, const dnk_matrix *b);

#endif
