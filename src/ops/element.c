#include "ops/element.h"

#include <math.h>

#include "tensor/half.h"

static int64_t truncate_real(double value) {
    if (isnan(value)) return 0;
    if (value >= 0x1p63) return INT64_MAX;
    return value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

/* An inexact result gets an odd last bit, so that rounding it again, to 16 bits, gives the nearest value. */
static float round_to_odd(double value) {
    const float near = (float)value;
    if (isnan(value) || (double)near == value) return near;
    return dnk_f32_from_bits((dnk_f32_bits(near) - (fabs((double)near) > fabs(value))) | 1U);
}

double dnk_load_real(const dnk_tensor *tensor, size_t index) {
    const uint8_t *data = tensor->data;
    float single = 0;
    double wide = 0;
    switch (tensor->dtype) {
    case DNK_F32: memcpy(&single, data + index * sizeof single, sizeof single); return single;
    case DNK_F64: memcpy(&wide, data + index * sizeof wide, sizeof wide); return wide;
    case DNK_F16: return dnk_f32_from_f16((uint16_t)dnk_integer_load(DNK_U16, data, index));
    case DNK_BF16: return dnk_f32_from_bf16((uint16_t)dnk_integer_load(DNK_U16, data, index));
    case DNK_U64: return (double)(uint64_t)dnk_integer_load(DNK_U64, data, index);
    default: return (double)dnk_integer_load(tensor->dtype, data, index);
    }
}

int64_t dnk_load_int(const dnk_tensor *tensor, size_t index) {
    if (dnk_dtype_is_float(tensor->dtype)) return truncate_real(dnk_load_real(tensor, index));
    return dnk_integer_load(tensor->dtype, tensor->data, index);
}

static void store_float(const dnk_tensor *tensor, size_t index, double value) {
    void *data = tensor->data;
    switch (tensor->dtype) {
    case DNK_F32: ((float *)data)[index] = (float)value; break;
    case DNK_F16: ((uint16_t *)data)[index] = dnk_f16_from_f32(round_to_odd(value)); break;
    case DNK_BF16: ((uint16_t *)data)[index] = dnk_bf16_from_f32(round_to_odd(value)); break;
    default: ((double *)data)[index] = value; break;
    }
}

void dnk_store_real(const dnk_tensor *tensor, size_t index, double value) {
    if (dnk_dtype_is_float(tensor->dtype)) {
        store_float(tensor, index, value);
    } else if (tensor->dtype == DNK_U64 && value >= 0x1p63) {
        ((uint64_t *)tensor->data)[index] = value >= 0x1p64 ? UINT64_MAX : (uint64_t)value;
    } else {
        dnk_store_int(tensor, index, tensor->dtype == DNK_BOOL ? value != 0 : truncate_real(value));
    }
}

void dnk_store_int(const dnk_tensor *tensor, size_t index, int64_t value) {
    void *data = tensor->data;
    switch (tensor->dtype) {
    case DNK_BOOL: ((uint8_t *)data)[index] = value != 0; break;
    case DNK_I8:
    case DNK_U8: ((uint8_t *)data)[index] = (uint8_t)value; break;
    case DNK_I16:
    case DNK_U16: ((uint16_t *)data)[index] = (uint16_t)value; break;
    case DNK_I32:
    case DNK_U32: ((uint32_t *)data)[index] = (uint32_t)value; break;
    case DNK_I64:
    case DNK_U64: ((int64_t *)data)[index] = value; break;
    case DNK_F32: ((float *)data)[index] = (float)value; break;
    default: store_float(tensor, index, (double)value); break;
    }
}
