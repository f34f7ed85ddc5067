/* Many small allocations that are freed together. A zeroed dnk_arena is ready to use. */
#ifndef DNK_BASE_ARENA_H
#define DNK_BASE_ARENA_H

#include "base/bytes.h"

typedef struct dnk_arena {
    struct dnk_arena_block *blocks;
    size_t total; /* Bytes taken from the system, for budgets. */
} dnk_arena;

/* Zeroed and aligned for any scalar. NULL only when memory runs out or the size overflows, even for a count of 0. */
void *dnk_arena_alloc(dnk_arena *arena, size_t count, size_t item_size);
void *dnk_arena_copy(dnk_arena *arena, const void *items, size_t count, size_t item_size);

/* A copy that ends in a NUL. */
char *dnk_arena_string(dnk_arena *arena, dnk_str text);

/* Frees everything, and leaves the arena ready to use. */
void dnk_arena_free(dnk_arena *arena);

#endif
