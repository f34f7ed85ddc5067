/* One sequence's keys and values on the device, written in place and never moved. kernels/attention.h draws them. */
#ifndef DNK_BACKEND_OPENCL_CACHE_H
#define DNK_BACKEND_OPENCL_CACHE_H

#include "backend/opencl/launch.h"

typedef struct dnk_cl_cache dnk_cl_cache;

/* The rows of a slot in a state of this capacity: whole pages, for every position or for a ring. */
size_t dnk_cl_cache_rows(dnk_slot slot, size_t chunk, size_t capacity);

/* These two may be called while a step runs, so they build no program. The context and the graph outlive the cache. */
dnk_status dnk_cl_cache_create(const dnk_cl_context *context, const dnk_graph *graph, dnk_dtype kv, size_t chunk,
                               size_t capacity, dnk_cl_cache **out, dnk_error *err);
void dnk_cl_cache_destroy(dnk_cl_cache *cache);

/* Four arguments: the buffer of a slot's keys and their offset in elements, and the same of its values. */
dnk_cl_state_fn dnk_cl_keys, dnk_cl_keys_offset, dnk_cl_values, dnk_cl_values_offset;
#define DNK_CL_CACHE_ARGS(slot) \
    dnk_cl_of_state(dnk_cl_keys, slot), dnk_cl_of_state(dnk_cl_keys_offset, slot), \
        dnk_cl_of_state(dnk_cl_values, slot), dnk_cl_of_state(dnk_cl_values_offset, slot)

/* As dnk_backend.read_cache and write_cache. They ignore rows->state, and leave the queue idle. */
dnk_status dnk_cl_cache_read(const dnk_cl_cache *cache, const dnk_cache_rows *rows, dnk_error *err);
dnk_status dnk_cl_cache_write(dnk_cl_cache *cache, const dnk_cache_rows *rows, dnk_error *err);

#endif
