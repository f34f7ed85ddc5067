/* A hash map from byte strings to pointers. A zeroed map is empty. Keys are borrowed, and must outlive it. */
#ifndef DNK_BASE_MAP_H
#define DNK_BASE_MAP_H

#include "base/bytes.h"

typedef struct dnk_map {
    struct dnk_map_entry *entries;
    size_t count;
    size_t capacity;
} dnk_map;

/* NULL if the key is absent. */
void *dnk_map_get(const dnk_map *map, dnk_str key);

/* Adds or replaces; `value` is not NULL. False when memory runs out. */
bool dnk_map_put(dnk_map *map, dnk_str key, void *value);

void dnk_map_free(dnk_map *map);

uint64_t dnk_hash(const void *data, size_t size, uint64_t seed);

#endif
