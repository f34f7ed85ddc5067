#include "backend/opencl/cache.h"

#include <stdlib.h>

#include "backend/opencl/kernels/attention.h"
#include "base/size.h"

/* The keys of one slot, or its values. As many of these as fit share a buffer. */
typedef struct part {
    cl_mem buffer;
    size_t offset; /* In elements. */
    bool owns_buffer;
} part;

struct dnk_cl_cache {
    const dnk_cl_context *context;
    const dnk_graph *graph;
    dnk_dtype dtype;
    size_t chunk;
    size_t capacity;
    part parts[]; /* [slots][keys, values] */
};

/* In the pages of all heads for one run of positions. */
static size_t page_elements(dnk_slot slot) {
    return slot.heads * DNK_CL_PAGE * dnk_cl_head_depth((unsigned)slot.head_size);
}

size_t dnk_cl_cache_rows(dnk_slot slot, size_t chunk, size_t capacity) {
    const bool local = slot.window && slot.window < capacity;
    return dnk_round_up(local ? dnk_min(dnk_ring_rows(slot.window, chunk), capacity) : capacity, DNK_CL_PAGE);
}

static size_t page_count(const dnk_cl_cache *cache, dnk_slot slot) {
    return dnk_cl_cache_rows(slot, cache->chunk, cache->capacity) / DNK_CL_PAGE;
}

static dnk_status place_parts(dnk_cl_cache *cache, dnk_error *err) {
    const size_t element = dnk_dtype_size(cache->dtype);
    const size_t room = cache->context->device.max_allocation / element;
    const size_t count = 2 * cache->graph->slot_count;
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t used = 0;
        for (; end < count; end++) {
            const size_t page = page_elements(cache->graph->slots[end / 2]);
            const size_t pages = page_count(cache, cache->graph->slots[end / 2]);
            if (pages > room / page) {
                return dnk_fail(err, DNK_LIMIT_EXCEEDED,
                                "one layer's keys for %zu tokens exceed the device's largest allocation; a context of "
                                "%zu fits",
                                cache->capacity, room / page * DNK_CL_PAGE);
            }
            if (pages * page > room - used) break;
            cache->parts[end].offset = used;
            used += pages * page;
        }
        cl_mem buffer = NULL;
        DNK_TRY(dnk_cl_buffer_create(cache->context, used * element, "the KV cache; a shorter context needs less",
                                     &buffer, err));
        cache->parts[first].owns_buffer = true;
        for (size_t i = first; i < end; i++) cache->parts[i].buffer = buffer;
    }
    return DNK_OK;
}

dnk_status dnk_cl_cache_create(const dnk_cl_context *context, const dnk_graph *graph, dnk_dtype kv, size_t chunk,
                               size_t capacity, dnk_cl_cache **out, dnk_error *err) {
    *out = NULL;
    dnk_cl_cache *cache = calloc(1, sizeof *cache + 2 * graph->slot_count * sizeof *cache->parts);
    if (!cache) return dnk_fail_memory(err);
    *cache = (dnk_cl_cache){context, graph, kv, chunk, capacity};
    const dnk_status status = place_parts(cache, err);
    if (status == DNK_OK) {
        *out = cache;
    } else {
        dnk_cl_cache_destroy(cache);
    }
    return status;
}

void dnk_cl_cache_destroy(dnk_cl_cache *cache) {
    for (size_t i = 0; cache && i < 2 * cache->graph->slot_count; i++) {
        if (cache->parts[i].owns_buffer) dnk_cl_release(cache->context, cache->parts[i].buffer);
    }
    free(cache);
}

dnk_cl_arg dnk_cl_keys(const dnk_cl_cache *cache, size_t slot) {
    return dnk_cl_memory(cache->parts[2 * slot].buffer);
}

dnk_cl_arg dnk_cl_keys_offset(const dnk_cl_cache *cache, size_t slot) {
    return dnk_cl_uint(cache->parts[2 * slot].offset);
}

dnk_cl_arg dnk_cl_values(const dnk_cl_cache *cache, size_t slot) {
    return dnk_cl_memory(cache->parts[2 * slot + 1].buffer);
}

dnk_cl_arg dnk_cl_values_offset(const dnk_cl_cache *cache, size_t slot) {
    return dnk_cl_uint(cache->parts[2 * slot + 1].offset);
}

/* ---- Rows to and from the host ---- */

/* `pages` starts with the page of the first row. A write also sets the zeros that pad a head. */
static void convert(const dnk_cl_cache *cache, const dnk_cache_rows *rows, bool values, bool write, void *pages) {
    const dnk_slot slot = cache->graph->slots[rows->layer];
    const unsigned depth = dnk_cl_head_depth((unsigned)slot.head_size);
    float *next = values ? rows->values : rows->keys;
    for (size_t row = 0; row < rows->count; row++) {
        const unsigned position = (unsigned)(rows->position % DNK_CL_PAGE + row);
        for (unsigned head = 0; head < slot.heads; head++, next += slot.head_size) {
            size_t at = dnk_cl_page_start((unsigned)slot.heads, depth, head, position);
            at += position % DNK_CL_PAGE * (values ? depth : 1);
            for (size_t i = 0; i < depth; i++, at += values ? 1 : DNK_CL_PAGE) {
                if (write) {
                    dnk_floats_store(cache->dtype, pages, at, 1, i < slot.head_size ? &next[i] : &(float){0});
                } else if (i < slot.head_size) {
                    dnk_floats_load(cache->dtype, pages, at, 1, &next[i]);
                }
            }
        }
    }
}

/* Here the position is a row, and the rows do not pass the end of the ring. */
static dnk_status transfer_run(const dnk_cl_cache *cache, const dnk_cache_rows *rows, bool values, bool write,
                               dnk_error *err) {
    const dnk_cl_context *context = cache->context;
    const part *place = &cache->parts[2 * rows->layer + values];
    const size_t element = dnk_dtype_size(cache->dtype);
    const size_t page = page_elements(cache->graph->slots[rows->layer]) * element;
    const size_t first = rows->position / DNK_CL_PAGE;
    const size_t count = dnk_divide_up(rows->position + rows->count, DNK_CL_PAGE) - first;
    cl_int code = CL_SUCCESS;
    void *pages = context->cl->EnqueueMapBuffer(
        context->queue, place->buffer, CL_TRUE, write ? CL_MAP_READ | CL_MAP_WRITE : CL_MAP_READ,
        place->offset * element + first * page, count * page, 0, NULL, NULL, &code);
    DNK_TRY(dnk_cl_status(code, "map the KV cache", err));
    convert(cache, rows, values, write, pages);
    code = context->cl->EnqueueUnmapMemObject(context->queue, place->buffer, pages, 0, NULL, NULL);
    return dnk_cl_status(code == CL_SUCCESS ? context->cl->Finish(context->queue) : code, "unmap the KV cache", err);
}

static dnk_status transfer(const dnk_cl_cache *cache, const dnk_cache_rows *rows, bool write, dnk_error *err) {
    const dnk_slot slot = cache->graph->slots[rows->layer];
    const size_t ring = page_count(cache, slot) * DNK_CL_PAGE;
    const size_t width = slot.heads * slot.head_size;
    for (size_t done = 0; done < rows->count;) {
        const size_t row = (rows->position + done) % ring;
        const dnk_cache_rows run = {.layer = rows->layer,
                                    .position = row,
                                    .count = dnk_min(rows->count - done, ring - row),
                                    .keys = rows->keys + done * width,
                                    .values = rows->values + done * width};
        DNK_TRY(transfer_run(cache, &run, false, write, err));
        DNK_TRY(transfer_run(cache, &run, true, write, err));
        done += run.count;
    }
    return DNK_OK;
}

dnk_status dnk_cl_cache_read(const dnk_cl_cache *cache, const dnk_cache_rows *rows, dnk_error *err) {
    return transfer(cache, rows, false, err);
}

dnk_status dnk_cl_cache_write(dnk_cl_cache *cache, const dnk_cache_rows *rows, dnk_error *err) {
    return transfer(cache, rows, true, err);
}
