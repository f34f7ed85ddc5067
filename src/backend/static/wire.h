/* Tensors that the host fills or reads, in whatever type the graph has them. */
#ifndef DNK_BACKEND_STATIC_WIRE_H
#define DNK_BACKEND_STATIC_WIRE_H

#include "backend/static/ort/ort.h"

typedef struct dnk_wire {
    dnk_ort_tensor tensor;
    float scale; /* Of integers that stand for reals: value = scale * (code - zero). 0 if there is none. */
    int32_t zero;
} dnk_wire;

/* Sets elements [first, first + count) to a whole number. Does nothing to NULL, a role that no graph has. */
void dnk_wire_set(dnk_wire *wire, size_t first, size_t count, int64_t value);

/* Whether the next two can be used: the elements are floats, or integers of 8 or 16 bits with a scale. */
bool dnk_wire_holds_reals(const dnk_wire *wire);

/* Codes are rounded to nearest, and saturate. */
void dnk_wire_store(dnk_wire *wire, size_t first, size_t count, const float *values);
void dnk_wire_load(const dnk_wire *wire, size_t first, size_t count, float *out);

/* ---- Caches ---- */

enum { DNK_KEYS, DNK_VALUES, DNK_SIDES };

/* One layer's keys or values: [heads][length][head_size] or, if transposed, [heads][head_size][length]. */
typedef struct dnk_strip {
    dnk_wire wire;
    size_t heads;
    size_t length;
    size_t head_size;
    bool transposed;
} dnk_strip;

/* Copies `count` rows of every head between strips that differ at most in length. They may be one, and overlap. */
void dnk_strip_copy(dnk_strip *to, size_t to_row, const dnk_strip *from, size_t from_row, size_t count);
void dnk_strip_fill(dnk_strip *strip, size_t row, size_t count, uint8_t byte);

/* To and from F32 [count][heads * head_size]. The wire holds reals. After the last row comes the first. */
void dnk_strip_load(const dnk_strip *strip, size_t row, size_t count, float *out);
void dnk_strip_store(dnk_strip *strip, size_t row, size_t count, const float *values);

#endif
