/* One element of a tensor of any type. */
#ifndef DNK_OPS_ELEMENT_H
#define DNK_OPS_ELEMENT_H

#include "tensor/tensor.h"

/* A bool reads as 0 or 1. As an integer, a U64 keeps its bits, and a float is truncated and saturates; NaN is 0.
 * The data need not be aligned. */
double dnk_load_real(const dnk_tensor *tensor, size_t index);
int64_t dnk_load_int(const dnk_tensor *tensor, size_t index);

/* A float type gets the nearest value, and a bool whether the value is not 0. An integer type keeps the low bits,
 * of a real's truncation. */
void dnk_store_real(const dnk_tensor *tensor, size_t index, double value);
void dnk_store_int(const dnk_tensor *tensor, size_t index, int64_t value);

/* Where element `index` starts. */
static inline uint8_t *dnk_element_at(const dnk_tensor *tensor, size_t index) {
    return (uint8_t *)tensor->data + index * dnk_dtype_size(tensor->dtype);
}

#endif
