/* How the CPU runs one op: in one round or more, each a phase of the pool in which workers call `run` and claim items.
 * An op with no routine runs its reference kernel on one thread. */
#ifndef DNK_BACKEND_CPU_ROUTINE_H
#define DNK_BACKEND_CPU_ROUTINE_H

#include "backend/backend.h"
#include "kernels/kernels.h"
#include "ops/model.h"
#include "platform/pool.h"

/* What a worker has at hand. Scratch is aligned to 64 bytes, and keeps nothing from one node to the next. */
typedef struct dnk_cpu_context {
    const dnk_kernels *kernels;
    dnk_worker *worker;
    uint8_t *shared; /* Scratch that all workers see. */
    uint8_t *own;
    const dnk_step *step; /* Its states are those of backend/cpu/cache.h. */
    size_t round;
} dnk_cpu_context;

typedef struct dnk_cpu_scratch {
    size_t shared;
    size_t own;
} dnk_cpu_scratch;

typedef struct dnk_cpu_routine {
    const dnk_op *op;
    /* Refuses what the routine cannot run, and gives the scratch that it needs. May be NULL. */
    dnk_status (*prepare)(const dnk_graph *graph, const dnk_call *call, const dnk_kernels *kernels,
                          dnk_cpu_scratch *out, dnk_error *err);
    void (*run)(const dnk_cpu_context *context, const dnk_call *call);
    /* NULL: one. */
    size_t (*rounds)(const dnk_kernels *kernels, const dnk_step *step, const dnk_call *call);
} dnk_cpu_routine;

extern const dnk_cpu_routine dnk_cpu_linear, dnk_cpu_gated_linear, dnk_cpu_split_linear, dnk_cpu_attention,
    dnk_cpu_cache_append, dnk_cpu_rms_norm, dnk_cpu_layer_norm, dnk_cpu_activation, dnk_cpu_scale, dnk_cpu_soft_cap;

/* out = activation(x) * up. A NULL `up` is 1, and `out` may be `x`. */
void dnk_cpu_activate(const dnk_kernels *kernels, int64_t kind, const float *x, const float *up, size_t count,
                      float *out);

#endif
