/* Element types. All data is little-endian. */
#ifndef DNK_TENSOR_DTYPE_H
#define DNK_TENSOR_DTYPE_H

#include "base/bytes.h"

typedef enum dnk_dtype {
    DNK_F32,
    DNK_F16,
    DNK_BF16,
    DNK_F64,
    DNK_I8,
    DNK_I16,
    DNK_I32,
    DNK_I64,
    DNK_U8,
    DNK_U16,
    DNK_U32,
    DNK_U64,
    DNK_BOOL,
    DNK_DTYPE_COUNT
} dnk_dtype;

/* Names are those of safetensors: "F32", "BF16", "BOOL". */
const char *dnk_dtype_name(dnk_dtype dtype);
bool dnk_dtype_find(dnk_str name, dnk_dtype *out);

size_t dnk_dtype_size(dnk_dtype dtype);

static inline bool dnk_dtype_is_float(dnk_dtype dtype) {
    return dtype <= DNK_F64;
}

/* Convert `count` elements of a float type, from index `first` of `data`, which need not be aligned. */
void dnk_floats_load(dnk_dtype dtype, const void *data, size_t first, size_t count, float *out);
void dnk_floats_store(dnk_dtype dtype, void *data, size_t first, size_t count, const float *values);

/* Element `index` of integer or bool data, which need not be aligned. A bool is 0 or 1, and a U64 keeps its bits. */
int64_t dnk_integer_load(dnk_dtype dtype, const void *data, size_t index);

#endif
