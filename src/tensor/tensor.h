/* A dense array with known sizes, outermost axis first. It does not own its data. */
#ifndef DNK_TENSOR_TENSOR_H
#define DNK_TENSOR_TENSOR_H

#include "tensor/dtype.h"

enum { DNK_MAX_RANK = 8 };

typedef struct dnk_tensor {
    dnk_dtype dtype;
    size_t rank;
    size_t dims[DNK_MAX_RANK];
    void *data;
    const struct dnk_matrix *matrix; /* Set, in place of `data`, for a weight matrix. */
} dnk_tensor;

static inline size_t dnk_tensor_count(const dnk_tensor *tensor) {
    size_t count = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) count *= tensor->dims[axis];
    return count;
}

static inline size_t dnk_tensor_bytes(const dnk_tensor *tensor) {
    return dnk_tensor_count(tensor) * dnk_dtype_size(tensor->dtype);
}

/* Model-level ops see a tensor as rows: the last axis is the width, and the others count the rows. */
static inline size_t dnk_tensor_width(const dnk_tensor *tensor) {
    return tensor->rank ? tensor->dims[tensor->rank - 1] : 1;
}

static inline size_t dnk_tensor_rows(const dnk_tensor *tensor) {
    size_t rows = 1;
    for (size_t axis = 0; axis + 1 < tensor->rank; axis++) rows *= tensor->dims[axis];
    return rows;
}

/* For F32 tensors. */
static inline float *dnk_tensor_row(const dnk_tensor *tensor, size_t row) {
    return (float *)tensor->data + row * dnk_tensor_width(tensor);
}

#endif
