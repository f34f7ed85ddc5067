#include "backend/cpu/cache.h"

#include <stdlib.h>

#include "backend/backend.h"
#include "backend/cpu/cache_q8.h"
#include "base/size.h"
#include "ops/model.h"

/* A ring has a page to spare, so that the oldest row and the newest, which different workers may hold, share none. */
static dnk_cpu_slot measure(dnk_slot shape, dnk_dtype dtype, size_t capacity, size_t chunk) {
    dnk_cpu_slot slot = {.heads = shape.heads, .head_size = shape.head_size, .window = shape.window, .dtype = dtype};
    slot.width = dnk_round_up(slot.head_size, DNK_PANEL);
    const size_t column = DNK_SCORE_BLOCK * dnk_dtype_size(dtype);
    slot.key_bytes = dtype == DNK_I8 ? dnk_coded_page_bytes(slot.width) : column * slot.head_size;
    slot.page_bytes = slot.key_bytes + (dtype == DNK_I8 ? slot.key_bytes : column * slot.width);
    slot.page_count = dnk_divide_up(capacity, DNK_SCORE_BLOCK);
    if (slot.window > 0 && slot.window < capacity) {
        slot.page_count =
            dnk_min(slot.page_count, dnk_divide_up(dnk_ring_rows(slot.window, chunk), DNK_SCORE_BLOCK) + 1);
    }
    return slot;
}

/* A slot gets codes only if every node that uses it suits them. `slots` are `count` of the graph's, from `first`. */
static void choose_types(const dnk_graph *graph, dnk_dtype dtype, size_t first, size_t count, dnk_cpu_slot *slots) {
    for (size_t i = 0; i < count; i++) slots[i].dtype = dtype;
    for (const dnk_node *node = graph->first; node && dtype == DNK_I8; node = node->next) {
        const bool appends = node->op == &dnk_op_cache_append;
        if (!appends && node->op != &dnk_op_attention) continue;
        const size_t slot =
            appends ? ((const dnk_append_attrs *)node->attrs)->slot : ((const dnk_attention_attrs *)node->attrs)->slot;
        if (slot < first || slot - first >= count) continue;
        if (appends || !dnk_cpu_suits_q8(graph, node)) slots[slot - first].dtype = DNK_F16;
    }
}

/* Fills such slots, and adds their bytes. False if the sum overflows. */
static bool lay_out_slots(const dnk_graph *graph, dnk_dtype dtype, size_t capacity, size_t chunk, size_t first,
                          size_t count, dnk_cpu_slot *slots, size_t *total) {
    choose_types(graph, dtype, first, count, slots);
    for (size_t i = 0; i < count; i++) {
        dnk_cpu_slot *slot = &slots[i];
        *slot = measure(graph->slots[first + i], slot->dtype, capacity, chunk);
        size_t bytes = 0;
        if (!dnk_size_mul(slot->page_count, slot->heads * slot->page_bytes, &bytes) ||
            !dnk_size_add(*total, bytes, total)) {
            return false;
        }
    }
    return true;
}

/* A cache with no pages yet, and the bytes that it needs. NULL if there is no memory for it, or could be none. */
static dnk_cpu_cache *lay_out(const dnk_graph *graph, dnk_dtype dtype, size_t capacity, size_t chunk,
                              size_t *out_bytes) {
    dnk_cpu_cache *cache = calloc(1, sizeof *cache + graph->slot_count * sizeof *cache->slots);
    *out_bytes = 0;
    if (cache && lay_out_slots(graph, dtype, capacity, chunk, 0, graph->slot_count, cache->slots, out_bytes)) {
        return cache;
    }
    free(cache);
    return NULL;
}

/* It allocates nothing, since a failure would pass for a context that does not fit. */
size_t dnk_cpu_cache_bytes(const dnk_graph *graph, dnk_dtype dtype, size_t tokens, size_t chunk) {
    dnk_cpu_slot slots[128];
    size_t bytes = 0;
    for (size_t first = 0; first < graph->slot_count; first += DNK_COUNT_OF(slots)) {
        const size_t count = dnk_min(DNK_COUNT_OF(slots), graph->slot_count - first);
        if (!lay_out_slots(graph, dtype, tokens, chunk, first, count, slots, &bytes)) return SIZE_MAX;
    }
    return bytes;
}

dnk_status dnk_cpu_cache_note(const dnk_graph *graph, dnk_dtype dtype, dnk_buffer *notes, dnk_error *err) {
    if (!notes) return DNK_OK;
    size_t bytes = 0;
    dnk_cpu_cache *cache = lay_out(graph, dtype, 0, 0, &bytes);
    if (!cache) return dnk_fail_memory(err);
    size_t others = 0;
    for (size_t i = 0; i < graph->slot_count; i++) others += cache->slots[i].dtype != dtype;
    free(cache);
    if (others == 0 || dnk_buffer_printf(notes,
                                         "%zu of %zu layers keep an f16 KV cache: their keys and queries are too large "
                                         "for q8, or their attention runs as primitives\n",
                                         others, graph->slot_count)) {
        return DNK_OK;
    }
    return dnk_fail_memory(err);
}

dnk_status dnk_cpu_cache_create(const dnk_graph *graph, dnk_dtype dtype, size_t capacity, size_t chunk,
                                dnk_cpu_cache **out, dnk_error *err) {
    *out = NULL;
    size_t bytes = 0;
    dnk_cpu_cache *cache = lay_out(graph, dtype, capacity, chunk, &bytes);
    if (!cache) return dnk_fail_memory(err);
    const dnk_status status =
        dnk_region_create(bytes, "the KV cache; a shorter context needs less", &cache->memory, err);
    if (status != DNK_OK) {
        free(cache);
        return status;
    }
    uint8_t *next = cache->memory.data;
    for (dnk_cpu_slot *slot = cache->slots; slot < cache->slots + graph->slot_count; slot++) {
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

/* Where a float key and value start in their page, in elements. */
static size_t first_of_key(const dnk_cpu_slot *slot, size_t position) {
    return position % DNK_SCORE_BLOCK / DNK_PANEL * slot->head_size * DNK_PANEL + position % DNK_PANEL;
}

static size_t first_of_value(const dnk_cpu_slot *slot, size_t position) {
    return position % DNK_SCORE_BLOCK * slot->width;
}

void dnk_cpu_store_key(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                       const float *key) {
    if (slot->dtype == DNK_I8) {
        dnk_cpu_q8_store_key(slot, kernels, head, position, key);
        return;
    }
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
    if (slot->dtype == DNK_I8) {
        dnk_cpu_q8_store_value(slot, kernels, head, position, value);
        return;
    }
    void *values = dnk_cpu_values(slot, head, position);
    if (slot->dtype == DNK_F32) {
        memcpy((float *)values + first_of_value(slot, position), value, slot->head_size * sizeof *value);
    } else {
        kernels->narrow(value, slot->head_size, (uint16_t *)values + first_of_value(slot, position));
    }
}

void dnk_cpu_load_key(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position, float *out) {
    if (slot->dtype == DNK_I8) {
        dnk_cpu_q8_load(slot, kernels, head, position, DNK_CODED_KEY, out);
        return;
    }
    const uint8_t *keys = dnk_cpu_keys(slot, head, position);
    const size_t first = first_of_key(slot, position);
    for (size_t i = 0; i < slot->head_size; i++) dnk_floats_load(slot->dtype, keys, first + i * DNK_PANEL, 1, &out[i]);
}

void dnk_cpu_load_value(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                        float *out) {
    if (slot->dtype == DNK_I8) {
        dnk_cpu_q8_load(slot, kernels, head, position, DNK_CODED_VALUE, out);
        return;
    }
    dnk_floats_load(slot->dtype, dnk_cpu_values(slot, head, position), first_of_value(slot, position), slot->head_size,
                    out);
}
