/* One sequence's keys and values on the device. */
#ifndef DNK_BACKEND_OPENCL_CACHE_H
#define DNK_BACKEND_OPENCL_CACHE_H

#include "backend/opencl/launch.h"

typedef struct dnk_cl_cache dnk_cl_cache;

/* These two may be called while a step runs, so they build no program. The context and the graph outlive the cache. */
dnk_status dnk_cl_cache_create(const dnk_cl_context *context, const dnk_graph *graph, dnk_dtype kv, size_t capacity,
                               dnk_cl_cache **out, dnk_error *err);
void dnk_cl_cache_destroy(dnk_cl_cache *cache);

/* As dnk_backend.read_cache and write_cache. They ignore rows->state, and leave the queue idle. */
dnk_status dnk_cl_cache_read(const dnk_cl_cache *cache, const dnk_cache_rows *rows, dnk_error *err);
dnk_status dnk_cl_cache_write(dnk_cl_cache *cache, const dnk_cache_rows *rows, dnk_error *err);

#endif
