/* Weight matrices on the device. Each is there once, however many nodes read it, in the layout of tensor/panels.h. */
#ifndef DNK_BACKEND_OPENCL_WEIGHTS_H
#define DNK_BACKEND_OPENCL_WEIGHTS_H

#include "backend/opencl/kernels/linear.h"
#include "backend/opencl/routine.h"

/* Some whole panels. */
typedef struct dnk_cl_shard {
    cl_mem buffer;
    cl_mem image; /* A view of it, if the variant has images and the matrix has codes. */
} dnk_cl_shard;

typedef struct dnk_cl_weights {
    dnk_matrix matrix;     /* As the device has it. */
    size_t shard_channels; /* Of each shard but the last. */
    dnk_cl_shard *shards;
} dnk_cl_weights;

/* Puts the matrix on the device, unless it is there. The result lasts as long as the program. */
dnk_status dnk_cl_weights_get(dnk_cl_builder *builder, const dnk_matrix *matrix, const dnk_cl_weights **out,
                              dnk_error *err);

static inline const dnk_cl_shard *dnk_cl_shard_at(const dnk_cl_weights *weights, size_t channel) {
    return &weights->shards[channel / weights->shard_channels];
}

/* The channels from `first`, which starts a panel, to the end of its shard. */
dnk_cl_matrix dnk_cl_weights_from(const dnk_cl_weights *weights, size_t first);

/* A buffer with a copy of a struct of kernels/linear.h, which the program releases. */
dnk_status dnk_cl_description_create(dnk_cl_builder *builder, const void *description, size_t size, cl_mem *out,
                                     dnk_error *err);

#endif
