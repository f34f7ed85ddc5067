/* The ranges that calibration finds for activations, and the integer grids that cover them. */
#ifndef DNK_EXPORT_WINDOWS_RANGES_H
#define DNK_EXPORT_WINDOWS_RANGES_H

#include "base/arena.h"
#include "base/map.h"
#include "tensor/dtype.h"

/* It always includes 0. */
typedef struct dnk_interval {
    float low, high;
} dnk_interval;

/* value = scale * (code - zero). A scale of 0 is no grid. */
typedef struct dnk_grid {
    dnk_dtype dtype;
    float scale;
    int32_t zero;
} dnk_grid;

dnk_grid dnk_grid_u16(dnk_interval span);

/* U8 or U16, with its zero at the middle code, as the NPU wants for the second operand of a MatMul. */
enum { DNK_U8_ZERO = 128, DNK_U16_ZERO = 32768 };
dnk_grid dnk_grid_symmetric(dnk_interval span, dnk_dtype dtype);

/* Widens a span to hold `count` values. */
void dnk_interval_include(dnk_interval *span, const float *values, size_t count);

/* Spans by name, in the order in which they were first asked for. It starts zeroed. */
typedef struct dnk_ranges {
    dnk_interval **spans;
    size_t count, capacity;
    dnk_map names;
    dnk_arena arena;
} dnk_ranges;

/* Adds an empty span if the name is new. NULL when memory runs out. */
dnk_interval *dnk_ranges_add(dnk_ranges *ranges, const char *name);

/* NULL if there is none. */
dnk_interval *dnk_ranges_find(const dnk_ranges *ranges, const char *name);

void dnk_ranges_free(dnk_ranges *ranges);

#endif
