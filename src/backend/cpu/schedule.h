/* A frame compiled for the CPU: a flat array of nodes with their routines, which the pool runs as one job. */
#ifndef DNK_BACKEND_CPU_SCHEDULE_H
#define DNK_BACKEND_CPU_SCHEDULE_H

#include "backend/cpu/routine.h"
#include "backend/frame.h"

typedef struct dnk_cpu_schedule {
    dnk_frame *frame;
    const dnk_kernels *kernels;
    dnk_pool *pool;
    struct dnk_cpu_task *tasks;
    dnk_cpu_scratch needs;
    dnk_region scratch;
} dnk_cpu_schedule;

/* The frame outlives the schedule. Free the schedule after a failure too. */
dnk_status dnk_cpu_schedule_create(dnk_frame *frame, const dnk_kernels *kernels, size_t threads, dnk_cpu_schedule *out,
                                   dnk_error *err);
void dnk_cpu_schedule_free(dnk_cpu_schedule *schedule);

/* The scratch that such a schedule would have, with `threads` resolved. Starts none. */
dnk_status dnk_cpu_schedule_measure(dnk_frame *frame, const dnk_kernels *kernels, size_t threads, size_t *out,
                                    dnk_error *err);

/* The frame is bound. Looks at the step's cancel flag before each node. */
dnk_status dnk_cpu_schedule_run(const dnk_cpu_schedule *schedule, const dnk_step *step, dnk_profiler profiler,
                                dnk_error *err);

/* The same, with a pause around each node. */
dnk_status dnk_cpu_schedule_observe(const dnk_cpu_schedule *schedule, const dnk_step *step, dnk_observer observer,
                                    dnk_error *err);

#endif
