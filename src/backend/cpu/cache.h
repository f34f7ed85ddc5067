/* The CPU's KV cache: one region for a sequence, written in place and never moved.
 *
 *     slot    [position / 64, modulo page_count][head] pages
 *     page    keys    [4 strips of 16 positions][head_size][16]
 *             values  [64 positions][head_size, rounded up to 16]
 *
 * Keys lie transposed, so both products of attention are the float matmul kernel, with no sums across lanes.
 * A slot fills from its start, so the memory in use follows the length and not the capacity.
 * One with a window is a ring. */
#ifndef DNK_BACKEND_CPU_CACHE_H
#define DNK_BACKEND_CPU_CACHE_H

#include "graph/graph.h"
#include "kernels/kernels.h"
#include "platform/memory.h"

typedef struct dnk_cpu_slot {
    uint8_t *pages;
    size_t heads;
    size_t head_size;
    size_t value_width; /* head_size, rounded up. */
    size_t window;
    size_t page_bytes;
    size_t page_count; /* Of each head. */
    dnk_dtype dtype;
} dnk_cpu_slot;

typedef struct dnk_cpu_cache {
    dnk_region memory;
    dnk_cpu_slot slots[];
} dnk_cpu_cache;

/* What a cache of `tokens` positions takes, if a step has `chunk` at most. SIZE_MAX if that overflows. */
size_t dnk_cpu_cache_bytes(const dnk_graph *graph, dnk_dtype dtype, size_t tokens, size_t chunk);

dnk_status dnk_cpu_cache_create(const dnk_graph *graph, dnk_dtype dtype, size_t capacity, size_t chunk,
                                dnk_cpu_cache **out, dnk_error *err);
void dnk_cpu_cache_destroy(dnk_cpu_cache *cache);

/* The keys and the values of the page that holds `position`. */
uint8_t *dnk_cpu_keys(const dnk_cpu_slot *slot, size_t head, size_t position);
uint8_t *dnk_cpu_values(const dnk_cpu_slot *slot, size_t head, size_t position);

/* One head's key or value at one position. */
void dnk_cpu_store_key(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                       const float *key);
void dnk_cpu_store_value(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                         const float *value);
void dnk_cpu_load_key(const dnk_cpu_slot *slot, size_t head, size_t position, float *out);
void dnk_cpu_load_value(const dnk_cpu_slot *slot, size_t head, size_t position, float *out);

#endif
