#include "base/map.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct dnk_map_entry {
    dnk_str key;
    uint64_t hash;
    void *value; /* NULL marks a free entry. */
} entry;

uint64_t dnk_hash(const void *data, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(data, size, seed);
}

/* The entry that holds `key`, or the free one where it belongs. At most half of the entries are in use. */
static entry *find(const dnk_map *map, dnk_str key, uint64_t hash) {
    for (size_t index = (size_t)hash;; index++) {
        entry *slot = &map->entries[index & (map->capacity - 1)];
        if (!slot->value || (slot->hash == hash && dnk_str_equal(slot->key, key))) return slot;
    }
}

static bool grow(dnk_map *map) {
    dnk_map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    grown.entries = calloc(grown.capacity, sizeof *grown.entries);
    if (!grown.entries) return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const entry *old = &map->entries[i];
        if (old->value) *find(&grown, old->key, old->hash) = *old;
    }
    free(map->entries);
    *map = grown;
    return true;
}

void *dnk_map_get(const dnk_map *map, dnk_str key) {
    return map->count ? find(map, key, dnk_hash(key.data, key.size, 0))->value : NULL;
}

bool dnk_map_put(dnk_map *map, dnk_str key, void *value) {
    if (map->count >= map->capacity / 2 && !grow(map)) return false;
    const uint64_t hash = dnk_hash(key.data, key.size, 0);
    entry *slot = find(map, key, hash);
    map->count += slot->value == NULL;
    *slot = (entry){key, hash, value};
    return true;
}

void dnk_map_free(dnk_map *map) {
    free(map->entries);
    *map = (dnk_map){0};
}
