/* Arithmetic on sizes. Whatever comes from a file goes through the checked forms, which return false on overflow. */
#ifndef DNK_BASE_SIZE_H
#define DNK_BASE_SIZE_H

#include <stdbool.h>
#include <stddef.h>

#define DNK_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline bool dnk_size_add(size_t a, size_t b, size_t *out) {
    return !__builtin_add_overflow(a, b, out);
}

static inline bool dnk_size_mul(size_t a, size_t b, size_t *out) {
    return !__builtin_mul_overflow(a, b, out);
}

static inline size_t dnk_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t dnk_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t dnk_divide_up(size_t value, size_t unit) {
    return value / unit + (value % unit != 0);
}

static inline size_t dnk_round_up(size_t value, size_t unit) {
    return dnk_divide_up(value, unit) * unit;
}

#endif
