/* What is slow to find out about a device, kept under the cache folder: programs, tuning and verdicts. An entry is
 * for one device and driver. One that is missing or damaged is simply not found, and one that cannot be written is
 * not kept. */
#ifndef DNK_BACKEND_OPENCL_STORE_H
#define DNK_BACKEND_OPENCL_STORE_H

#include "backend/opencl/context.h"

/* For a small result of a fixed size, such as a tuning run's. `question` says all else that it depends on; the variant
 * and the kernels' text are added to that. Check what comes back before it sizes or indexes anything. */
bool dnk_cl_recall(const dnk_cl_context *context, const char *question, void *answer, size_t size);
void dnk_cl_remember(const dnk_cl_context *context, const char *question, const void *answer, size_t size);

/* Appends the entry to `out`. `kind` starts the file's name. */
bool dnk_cl_store_read(const dnk_cl_context *context, const char *kind, uint64_t key, dnk_buffer *out);
void dnk_cl_store_write(const dnk_cl_context *context, const char *kind, uint64_t key, dnk_bytes contents);

#endif
