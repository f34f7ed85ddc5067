/* Runs a step as passes over a schedule. A pass writes the step buffer, enqueues the launches and reads the logits.
 * One is enough, unless the step has more rows, wanted rows or segments than the device's buffers hold. */
#ifndef DNK_BACKEND_OPENCL_PASS_H
#define DNK_BACKEND_OPENCL_PASS_H

#include "backend/opencl/schedule.h"

/* What a dnk_state is here. */
typedef struct dnk_cl_state {
    const dnk_cl_schedule *schedule;
    struct dnk_cl_cache *cache;
    cl_kernel kernels[]; /* By task, for those that have none of their own. */
} dnk_cl_state;

/* `staging` has the placement's step_bytes. Leaves the queue idle, after a failure too. */
dnk_status dnk_cl_passes_run(const dnk_cl_schedule *schedule, dnk_cl_pacer *pacer, dnk_cl_step *staging,
                             const dnk_step *step, dnk_error *err);

#endif
