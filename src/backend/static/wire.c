#include "backend/static/wire.h"

#include <math.h>

void dnk_wire_set(dnk_wire *wire, size_t first, size_t count, int64_t value) {
    if (!wire) return;
    const dnk_tensor *view = &wire->tensor.view;
    const size_t size = dnk_dtype_size(view->dtype);
    const float real = (float)value;
    for (size_t i = first; i < first + count; i++) {
        if (dnk_dtype_is_float(view->dtype)) {
            dnk_floats_store(view->dtype, view->data, i, 1, &real);
        } else {
            memcpy((uint8_t *)view->data + i * size, &value, size); /* The low bytes come first. */
        }
    }
}

bool dnk_wire_holds_reals(const dnk_wire *wire) {
    const dnk_dtype dtype = wire->tensor.view.dtype;
    return dnk_dtype_is_float(dtype) || (wire->scale > 0 && dtype != DNK_BOOL && dnk_dtype_size(dtype) <= 2);
}

void dnk_wire_store(dnk_wire *wire, size_t first, size_t count, const float *values) {
    const dnk_tensor *view = &wire->tensor.view;
    if (dnk_dtype_is_float(view->dtype)) {
        dnk_floats_store(view->dtype, view->data, first, count, values);
        return;
    }
    const bool wide = dnk_dtype_size(view->dtype) == 2;
    const float codes = wide ? 65536 : 256;
    const float low = view->dtype == DNK_I8 || view->dtype == DNK_I16 ? -codes / 2 : 0;
    for (size_t i = 0; i < count; i++) {
        const float exact = rintf(values[i] / wire->scale) + (float)wire->zero;
        const int32_t code = (int32_t)fminf(fmaxf(exact, low), low + codes - 1);
        if (wide) {
            ((uint16_t *)view->data)[first + i] = (uint16_t)code;
        } else {
            ((uint8_t *)view->data)[first + i] = (uint8_t)code;
        }
    }
}

void dnk_wire_load(const dnk_wire *wire, size_t first, size_t count, float *out) {
    const dnk_tensor *view = &wire->tensor.view;
    const float scale = wire->scale;
    const float zero = (float)wire->zero;
    if (dnk_dtype_is_float(view->dtype)) {
        dnk_floats_load(view->dtype, view->data, first, count, out);
    } else if (view->dtype == DNK_U16) { /* A window's logits are millions of these. */
        const uint16_t *codes = (const uint16_t *)view->data + first;
        for (size_t i = 0; i < count; i++) out[i] = scale * ((float)codes[i] - zero);
    } else {
        for (size_t i = 0; i < count; i++) {
            out[i] = scale * ((float)dnk_integer_load(view->dtype, view->data, first + i) - zero);
        }
    }
}

/* ---- Caches ---- */

/* A strip is lanes of `length` cells, and a row is one cell of each lane. */
static size_t lane_count(const dnk_strip *strip) {
    return strip->heads * (strip->transposed ? strip->head_size : 1);
}

static size_t cell_bytes(const dnk_strip *strip) {
    return dnk_dtype_size(strip->wire.tensor.view.dtype) * (strip->transposed ? 1 : strip->head_size);
}

void dnk_strip_copy(dnk_strip *to, size_t to_row, const dnk_strip *from, size_t from_row, size_t count) {
    const size_t cell = cell_bytes(to);
    const size_t lanes = count ? lane_count(to) : 0;
    for (size_t lane = 0; lane < lanes; lane++) {
        memmove((uint8_t *)to->wire.tensor.view.data + (lane * to->length + to_row) * cell,
                (const uint8_t *)from->wire.tensor.view.data + (lane * from->length + from_row) * cell, count * cell);
    }
}

void dnk_strip_fill(dnk_strip *strip, size_t row, size_t count, uint8_t byte) {
    const size_t cell = cell_bytes(strip);
    for (size_t lane = 0; count && lane < lane_count(strip); lane++) {
        memset((uint8_t *)strip->wire.tensor.view.data + (lane * strip->length + row) * cell, byte, count * cell);
    }
}

/* Of element `column` of a row's heads * head_size. */
static size_t index_of(const dnk_strip *strip, size_t row, size_t column) {
    if (strip->transposed) return column * strip->length + row;
    return (column / strip->head_size * strip->length + row) * strip->head_size + column % strip->head_size;
}

void dnk_strip_load(const dnk_strip *strip, size_t row, size_t count, float *out) {
    const size_t width = strip->heads * strip->head_size;
    const size_t run = strip->transposed ? 1 : strip->head_size;
    for (size_t i = 0; i < count * width; i += run) {
        dnk_wire_load(&strip->wire, index_of(strip, (row + i / width) % strip->length, i % width), run, out + i);
    }
}

void dnk_strip_store(dnk_strip *strip, size_t row, size_t count, const float *values) {
    const size_t width = strip->heads * strip->head_size;
    const size_t run = strip->transposed ? 1 : strip->head_size;
    for (size_t i = 0; i < count * width; i += run) {
        dnk_wire_store(&strip->wire, index_of(strip, (row + i / width) % strip->length, i % width), run, values + i);
    }
}
