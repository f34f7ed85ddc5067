/* The tensor types of GGUF files. A quantized matrix is [channels][depth / block] blocks, and each type has a format
 * of ours that holds its values exactly. */
#ifndef DNK_TENSOR_GGML_H
#define DNK_TENSOR_GGML_H

#include "tensor/matrix.h"

typedef struct dnk_ggml_type {
    const char *name; /* "Q4_K" */
    size_t block;     /* Elements in a block; 1 for plain numbers. */
    size_t block_bytes;
    const dnk_format *format; /* NULL for plain numbers, and for a type that is not supported. */
    size_t group;
    /* Fills one lane of `out` with group number `index` of a block. */
    void (*read)(const uint8_t *block, size_t index, size_t lane, dnk_block *out);
    dnk_dtype dtype; /* Of plain numbers. */
    bool supported;  /* F32, F16, BF16 and every type that has a format. */
} dnk_ggml_type;

/* The type that GGUF gives this number. NULL if there is none. */
const dnk_ggml_type *dnk_ggml_type_find(uint32_t number);

/* A matrix over `data`, which need not be aligned. The type is supported, `depth` is a multiple of its block, and the
 * data is exactly as large as those imply. Its layout has `narrow`. */
dnk_matrix dnk_ggml_matrix(const dnk_ggml_type *type, size_t channels, size_t depth, dnk_bytes data);

#endif
