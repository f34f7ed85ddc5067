#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>

#include "base/fuzzing.h"
#include "base/size.h"

enum { BLOCK_BYTES = DNK_OR_FUZZING(32 * 1024, 0) };

typedef struct dnk_arena_block {
    struct dnk_arena_block *next;
    size_t used;
    size_t capacity;
    alignas(max_align_t) unsigned char data[];
} block;

static block *add_block(dnk_arena *arena, size_t size) {
    /* A large request gets a block of its own, behind the one that small requests are filling. */
    const bool alone = size > BLOCK_BYTES / 4;
    const size_t capacity = alone ? size : BLOCK_BYTES;
    block *fresh = calloc(1, sizeof *fresh + capacity);
    if (!fresh) return NULL;
    block **link = alone && arena->blocks ? &arena->blocks->next : &arena->blocks;
    fresh->capacity = capacity;
    fresh->next = *link;
    *link = fresh;
    arena->total += capacity;
    return fresh;
}

void *dnk_arena_alloc(dnk_arena *arena, size_t count, size_t item_size) {
    size_t size = 0;
    if (!dnk_size_mul(count, item_size, &size) || size > PTRDIFF_MAX / 2) return NULL;
    size = dnk_round_up(size, alignof(max_align_t));
    block *home = arena->blocks;
    if (!home || home->capacity - home->used < size) home = add_block(arena, size);
    if (!home) return NULL;
    void *memory = home->data + home->used;
    home->used += size;
    return memory;
}

void *dnk_arena_copy(dnk_arena *arena, const void *items, size_t count, size_t item_size) {
    void *copy = dnk_arena_alloc(arena, count, item_size);
    if (copy && count > 0) memcpy(copy, items, count * item_size);
    return copy;
}

char *dnk_arena_string(dnk_arena *arena, dnk_str text) {
    char *copy = dnk_arena_alloc(arena, text.size + 1, 1);
    if (copy && text.size > 0) memcpy(copy, text.data, text.size);
    return copy;
}

void dnk_arena_free(dnk_arena *arena) {
    while (arena->blocks) {
        block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->total = 0;
}
