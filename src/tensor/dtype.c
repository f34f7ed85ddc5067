#include "tensor/dtype.h"

#include "tensor/half.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[DNK_DTYPE_COUNT] = {
    [DNK_F32] = {"F32", 4},   [DNK_F16] = {"F16", 2}, [DNK_BF16] = {"BF16", 2}, [DNK_F64] = {"F64", 8},
    [DNK_I8] = {"I8", 1},     [DNK_I16] = {"I16", 2}, [DNK_I32] = {"I32", 4},   [DNK_I64] = {"I64", 8},
    [DNK_U8] = {"U8", 1},     [DNK_U16] = {"U16", 2}, [DNK_U32] = {"U32", 4},   [DNK_U64] = {"U64", 8},
    [DNK_BOOL] = {"BOOL", 1},
};

const char *dnk_dtype_name(dnk_dtype dtype) {
    return dtypes[dtype].name;
}

bool dnk_dtype_find(dnk_str name, dnk_dtype *out) {
    for (int dtype = 0; dtype < DNK_DTYPE_COUNT; dtype++) {
        if (!dnk_str_is(name, dtypes[dtype].name)) continue;
        *out = (dnk_dtype)dtype;
        return true;
    }
    return false;
}

size_t dnk_dtype_size(dnk_dtype dtype) {
    return dtypes[dtype].size;
}

static uint16_t load_16(const uint8_t *bytes, size_t index) {
    uint16_t bits;
    memcpy(&bits, bytes + index * sizeof bits, sizeof bits);
    return bits;
}

void dnk_floats_load(dnk_dtype dtype, const void *data, size_t first, size_t count, float *out) {
    const uint8_t *bytes = (const uint8_t *)data + first * dnk_dtype_size(dtype);
    if (dtype == DNK_F32) {
        memcpy(out, bytes, count * sizeof *out);
    } else if (dtype == DNK_BF16) {
        for (size_t i = 0; i < count; i++) out[i] = dnk_f32_from_bf16(load_16(bytes, i));
    } else if (dtype == DNK_F16) {
        for (size_t i = 0; i < count; i++) out[i] = dnk_f32_from_f16(load_16(bytes, i));
    } else {
        for (size_t i = 0; i < count; i++) {
            double wide;
            memcpy(&wide, bytes + i * sizeof wide, sizeof wide);
            out[i] = (float)wide;
        }
    }
}

void dnk_floats_store(dnk_dtype dtype, void *data, size_t first, size_t count, const float *values) {
    uint8_t *bytes = (uint8_t *)data + first * dnk_dtype_size(dtype);
    if (dtype == DNK_F32) {
        memcpy(bytes, values, count * sizeof *values);
    } else if (dtype == DNK_F64) {
        for (size_t i = 0; i < count; i++) {
            const double wide = values[i];
            memcpy(bytes + i * sizeof wide, &wide, sizeof wide);
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            const uint16_t bits = dtype == DNK_F16 ? dnk_f16_from_f32(values[i]) : dnk_bf16_from_f32(values[i]);
            memcpy(bytes + i * sizeof bits, &bits, sizeof bits);
        }
    }
}

int64_t dnk_integer_load(dnk_dtype dtype, const void *data, size_t index) {
    const uint8_t *bytes = data;
    uint16_t half = 0;
    uint32_t word = 0;
    int64_t whole = 0;
    switch (dtype) {
    case DNK_BOOL: return bytes[index] != 0;
    case DNK_I8: return (int8_t)bytes[index];
    case DNK_U8: return bytes[index];
    case DNK_I16:
    case DNK_U16:
        memcpy(&half, bytes + index * sizeof half, sizeof half);
        return dtype == DNK_I16 ? (int16_t)half : half;
    case DNK_I32:
    case DNK_U32:
        memcpy(&word, bytes + index * sizeof word, sizeof word);
        return dtype == DNK_I32 ? (int64_t)(int32_t)word : (int64_t)word;
    default: memcpy(&whole, bytes + index * sizeof whole, sizeof whole); return whole;
    }
}
