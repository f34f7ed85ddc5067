#include "export/windows/ranges.h"

#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"

#define NARROWEST 1e-4F /* So that a tensor of zeros has a scale too. */

dnk_grid dnk_grid_u16(dnk_interval span) {
    const double scale = fmax((double)span.high - span.low, NARROWEST) / UINT16_MAX;
    return (dnk_grid){DNK_U16, (float)scale, (int32_t)lround(-span.low / scale)};
}

dnk_grid dnk_grid_symmetric(dnk_interval span, dnk_dtype dtype) {
    const int32_t zero = dtype == DNK_U8 ? DNK_U8_ZERO : DNK_U16_ZERO;
    return (dnk_grid){dtype, fmaxf(fmaxf(-span.low, span.high), NARROWEST) / (float)(zero - 1), zero};
}

void dnk_interval_include(dnk_interval *span, const float *values, size_t count) {
    dnk_interval wider = *span;
    for (size_t i = 0; i < count; i++) {
        wider.low = values[i] < wider.low ? values[i] : wider.low;
        wider.high = values[i] > wider.high ? values[i] : wider.high;
    }
    *span = wider;
}

dnk_interval *dnk_ranges_find(const dnk_ranges *ranges, const char *name) {
    return dnk_map_get(&ranges->names, dnk_str_of(name));
}

dnk_interval *dnk_ranges_add(dnk_ranges *ranges, const char *name) {
    dnk_interval *span = dnk_ranges_find(ranges, name);
    if (span) return span;
    const char *key = dnk_arena_string(&ranges->arena, dnk_str_of(name));
    span = dnk_arena_alloc(&ranges->arena, 1, sizeof *span);
    if (!key || !span || !DNK_RESERVE(ranges->spans, ranges->capacity, ranges->count + 1) ||
        !dnk_map_put(&ranges->names, dnk_str_of(key), span)) {
        return NULL;
    }
    ranges->spans[ranges->count++] = span;
    return span;
}

void dnk_ranges_free(dnk_ranges *ranges) {
    free(ranges->spans);
    dnk_map_free(&ranges->names);
    dnk_arena_free(&ranges->arena);
    *ranges = (dnk_ranges){0};
}
