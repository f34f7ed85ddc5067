/* The CPU's KV cache: one region for a sequence, written in place and never moved.
 *
 *     slot    [position / 64, modulo page_count][head] pages
 *     page    keys    [4 strips of 16 positions][head_size][16]
 *             values  [64 positions][width]
 *
 * Float keys lie transposed, so both products of attention are the float matmul kernel, with no sums across lanes.
 * In a slot of type I8, which is the q8 format, keys and values are each a dnk_coded_page.
 * A slot fills from its start, so the memory in use follows the length and not the capacity.
 * One with a window is a ring. */
#ifndef DNK_BACKEND_CPU_CACHE_H
#define DNK_BACKEND_CPU_CACHE_H

#include "base/buffer.h"
#include "graph/graph.h"
#include "kernels/kernels.h"
#include "platform/memory.h"

typedef struct dnk_cpu_slot {
    uint8_t *pages;
    size_t heads;
    size_t head_size;
    size_t width; /* head_size, rounded up to 16. */
    size_t window;
    size_t key_bytes; /* Of a page. */
    size_t page_bytes;
    size_t page_count; /* Of each head. */
    dnk_dtype dtype;
} dnk_cpu_slot;

typedef struct dnk_cpu_cache {
    dnk_region memory;
    dnk_cpu_slot slots[];
} dnk_cpu_cache;

/* What a cache of `tokens` positions takes, if a step has `chunk` at most. SIZE_MAX if that cannot be had. */
size_t dnk_cpu_cache_bytes(const dnk_graph *graph, dnk_dtype dtype, size_t tokens, size_t chunk);

/* Under I8, a slot gets F16 if CacheAppend uses it or if it fails dnk_cpu_suits_q8. This adds a line that says so to
 * `notes`, which may be NULL. */
dnk_status dnk_cpu_cache_note(const dnk_graph *graph, dnk_dtype dtype, dnk_buffer *notes, dnk_error *err);

dnk_status dnk_cpu_cache_create(const dnk_graph *graph, dnk_dtype dtype, size_t capacity, size_t chunk,
                                dnk_cpu_cache **out, dnk_error *err);
void dnk_cpu_cache_destroy(dnk_cpu_cache *cache);

/* The keys and the values of the page that holds `position`. */
static inline void *dnk_cpu_keys(const dnk_cpu_slot *slot, size_t head, size_t position) {
    size_t page = position / DNK_SCORE_BLOCK;
    if (page >= slot->page_count) page %= slot->page_count; /* Only a ring pays for the division. */
    return slot->pages + (page * slot->heads + head) * slot->page_bytes;
}

static inline void *dnk_cpu_values(const dnk_cpu_slot *slot, size_t head, size_t position) {
    return (uint8_t *)dnk_cpu_keys(slot, head, position) + slot->key_bytes;
}

/* One head's key or value at one position. In q8, the key is stored first. */
void dnk_cpu_store_key(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                       const float *key);
void dnk_cpu_store_value(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                         const float *value);
void dnk_cpu_load_key(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position, float *out);
void dnk_cpu_load_value(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position, float *out);

#endif
