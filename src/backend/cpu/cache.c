#include "backend/cpu/cache.h"

#include <stdlib.h>

#include "backend/backend.h"
#include "base/size.h"
#include "ops/model.h"

static dnk_cpu_slot measure(dnk_slot shape, dnk_dtype dtype, size_t capacity, size_t chunk) {
    dnk_cpu_slot slot = {.heads = shape.heads, .head_size = shape.head_size, .window = shape.window, .dtype = dtype};
    slot.value_width = dnk_round_up(slot.head_size, DNK_PANEL);
    slot.page_bytes = DNK_SCORE_BLOCK * (slot.head_size + slot.value_width) * dnk_dtype_size(dtype);
    slot.page_count = dnk_divide_up(capacity, DNK_SCORE_BLOCK);
    if (slot.window > 0 && slot.window < capacity) {
        slot.page_count = dnk_min(slot.page_count, dnk_divide_up(dnk_ring_rows(slot.window, chunk), DNK_SCORE_BLOCK));
    }
    return slot;
}

size_t dnk_cpu_cache_bytes(const dnk_graph *graph, dnk_dtype dtype, size_t tokens, size_t chunk) {
    size_t total = 0;
    for (size_t i = 0; i < graph->slot_count; i++) {
        const dnk_cpu_slot slot = measure(graph->slots[i], dtype, tokens, chunk);
        size_t bytes = 0;
        if (!dnk_size_mul(slot.page_count, slot.heads * slot.page_bytes, &bytes) ||
            !dnk_size_add(total, bytes, &total)) {
            return SIZE_MAX;
        }
    }
    return total;
}

dnk_status dnk_cpu_cache_create(const dnk_graph *graph, dnk_dtype dtype, size_t capacity, size_t chunk,
                                dnk_cpu_cache **out, dnk_error *err) {
    *out = NULL;
    const size_t bytes = dnk_cpu_cache_bytes(graph, dtype, capacity, chunk);
    if (bytes == SIZE_MAX) return dnk_fail_memory(err);
    dnk_cpu_cache *cache = calloc(1, sizeof *cache + graph->slot_count * sizeof *cache->slots);
    if (!cache) return dnk_fail_memory(err);
    const dnk_status status =
        dnk_region_create(bytes, "the KV cache; a shorter context needs less", &cache->memory, err);
    if (status != DNK_OK) {
        free(cache);
        return status;
    }
    uint8_t *next = cache->memory.data;
    for (size_t i = 0; i < graph->slot_count; i++) {
        dnk_cpu_slot *slot = &cache->slots[i];
        *slot = measure(graph->slots[i], dtype, capacity, chunk);
        slot->pages = next;
        next += slot->page_count * slot->heads * slot->page_bytes;
    }
    *out = cache;
    return DNK_OK;
}

void dnk_cpu_cache_destroy(dnk_cpu_cache *cache) {
    if (cache) dnk_region_free(&cache->memory);
    free(cache);
}

uint8_t *dnk_cpu_keys(const dnk_cpu_slot *slot, size_t head, size_t position) {
    return slot->pages + (position / DNK_SCORE_BLOCK % slot->page_count * slot->heads + head) * slot->page_bytes;
}

uint8_t *dnk_cpu_values(const dnk_cpu_slot *slot, size_t head, size_t position) {
    return dnk_cpu_keys(slot, head, position) + DNK_SCORE_BLOCK * slot->head_size * dnk_dtype_size(slot->dtype);
}

/* Where a key and a value start in their page, in elements. */
static size_t first_of_key(const dnk_cpu_slot *slot, size_t position) {
    return position % DNK_SCORE_BLOCK / DNK_PANEL * slot->head_size * DNK_PANEL + position % DNK_PANEL;
}

static size_t first_of_value(const dnk_cpu_slot *slot, size_t position) {
    return position % DNK_SCORE_BLOCK * slot->value_width;
}

void dnk_cpu_store_key(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                       const float *key) {
    const size_t size = slot->head_size;
    const size_t first = first_of_key(slot, position);
    void *keys = dnk_cpu_keys(slot, head, position);
    if (slot->dtype == DNK_F32) {
        for (size_t i = 0; i < size; i++) ((float *)keys)[first + i * DNK_PANEL] = key[i];
        return;
    }
    uint16_t halves[DNK_MAX_HEAD_SIZE];
    kernels->narrow(key, size, halves);
    for (size_t i = 0; i < size; i++) ((uint16_t *)keys)[first + i * DNK_PANEL] = halves[i];
}

void dnk_cpu_store_value(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                         const float *value) {
    void *values = dnk_cpu_values(slot, head, position);
    if (slot->dtype == DNK_F32) {
        memcpy((float *)values + first_of_value(slot, position), value, slot->head_size * sizeof *value);
    } else {
        kernels->narrow(value, slot->head_size, (uint16_t *)values + first_of_value(slot, position));
    }
}

void dnk_cpu_load_key(const dnk_cpu_slot *slot, size_t head, size_t position, float *out) {
    const uint8_t *keys = dnk_cpu_keys(slot, head, position);
    const size_t first = first_of_key(slot, position);
    for (size_t i = 0; i < slot->head_size; i++) dnk_floats_load(slot->dtype, keys, first + i * DNK_PANEL, 1, &out[i]);
}

void dnk_cpu_load_value(const dnk_cpu_slot *slot, size_t head, size_t position, float *out) {
    dnk_floats_load(slot->dtype, dnk_cpu_values(slot, head, position), first_of_value(slot, position), slot->head_size,
                    out);
}
