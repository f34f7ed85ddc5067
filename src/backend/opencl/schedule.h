/* A graph compiled for the device: a flat array of launches, and the memory that they use. */
#ifndef DNK_BACKEND_OPENCL_SCHEDULE_H
#define DNK_BACKEND_OPENCL_SCHEDULE_H

#include "backend/opencl/pacer.h"
#include "backend/opencl/placement.h"

typedef struct dnk_cl_task {
    dnk_cl_launch launch; /* With no value among its arguments, and no 0 in `local`. */
    const dnk_node *node;
    cl_program program;
    cl_kernel kernel; /* NULL if each state has its own. */
    dnk_cl_cost *cost;
} dnk_cl_task;

typedef struct dnk_cl_schedule {
    dnk_cl_builder builder; /* First, so that a routine's calls find the rest. */
    dnk_cl_placement placement;
    double budget_ns;     /* Of one submission. */
    const dnk_node *node; /* Being built. */
    dnk_cl_task *tasks;
    size_t task_count, task_capacity;
    uint64_t key; /* Of the kernels, their options and their sizes. */
    dnk_map costs;
    cl_mem *kept;
    size_t kept_count, kept_capacity;
    struct {
        cl_mem buffer;
        size_t bytes;
    } scratch[DNK_CL_SCRATCH_COUNT];
} dnk_cl_schedule;

/* Names the first node that has no routine, if there is one. */
dnk_status dnk_cl_graph_accept(const dnk_graph *graph, dnk_error *err);

/* `options` has its chunk. Free the schedule after a failure too. */
dnk_status dnk_cl_schedule_create(dnk_cl_context *context, const dnk_graph *graph, const dnk_program_options *options,
                                  dnk_cl_schedule *out, dnk_error *err);
void dnk_cl_schedule_free(dnk_cl_schedule *schedule);

/* A new kernel object with the task's arguments. Thread-safe. Release it after a failure too, unless it is NULL. */
dnk_status dnk_cl_task_instantiate(const dnk_cl_context *context, const dnk_cl_task *task,
                                   const struct dnk_cl_cache *cache, cl_kernel *out, dnk_error *err);

/* False if the task does not run for that many rows. The job has the task's own kernel, and segment 0. */
bool dnk_cl_task_job(const dnk_cl_task *task, size_t rows, size_t position, dnk_cl_job *out);

#endif
