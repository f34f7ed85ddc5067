/* Where a decoder's values lie on the device: its inputs in the step buffer, its logits in a buffer of their own, and
 * the activations in an arena, which is as many buffers as the device's limit makes it. */
#ifndef DNK_BACKEND_OPENCL_PLACEMENT_H
#define DNK_BACKEND_OPENCL_PLACEMENT_H

#include "backend/opencl/routine.h"
#include "graph/decoder.h"

/* A pass gives at most this much of logits. A chunk of a large vocabulary's would take hundreds of megabytes. */
enum { DNK_CL_LOGITS_BYTES = 32 << 20 };

typedef struct dnk_cl_place {
    cl_mem buffer;
    size_t offset; /* In 4-byte elements. */
} dnk_cl_place;

typedef struct dnk_cl_placement {
    dnk_decoder decoder;
    dnk_cl_place *places; /* By value id. A constant has none until it is asked for. */
    size_t step_bytes;
} dnk_cl_placement;

/* For steps of up to `chunk` tokens. Sets the builder's `most_rows` and `step`; the builder keeps all the memory. */
dnk_status dnk_cl_placement_create(dnk_cl_builder *builder, size_t chunk, dnk_cl_placement *out, dnk_error *err);

/* Uploads a constant the first time. */
dnk_status dnk_cl_placement_find(dnk_cl_builder *builder, dnk_cl_placement *placement, const dnk_value *value,
                                 dnk_cl_place *out, dnk_error *err);

/* A buffer of zeros that the builder keeps. */
dnk_status dnk_cl_zeros(dnk_cl_builder *builder, size_t bytes, const char *purpose, cl_mem *out, dnk_error *err);

#endif
