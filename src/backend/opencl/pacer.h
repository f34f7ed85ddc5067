/* Sends launches to the device in submissions of a bounded duration, and waits for each before it starts the next, so
 * that the screen's work gets in between. Durations are foretold from the times that the kernels last took. */
#ifndef DNK_BACKEND_OPENCL_PACER_H
#define DNK_BACKEND_OPENCL_PACER_H

#include "backend/opencl/launch.h"

enum { DNK_CL_MAX_TIMED = 128 }; /* Launches of one submission. */

/* What is known of the time that a launch takes. Like launches of different layers share one. */
typedef struct dnk_cl_cost {
    double ns_per_work;
    size_t timings;
    size_t timed_in; /* The pass of the latest. */
} dnk_cl_cost;

/* A launch, sized for one pass. */
typedef struct dnk_cl_job {
    cl_kernel kernel;
    const size_t *local;
    dnk_cl_grid grid;
    size_t segment;
    dnk_cl_cost *cost;
    const char *name;
    const char *node;
} dnk_cl_job;

typedef struct dnk_cl_timing {
    cl_event event;
    dnk_cl_cost *cost;
    double work;
    dnk_span span;
} dnk_cl_timing;

typedef struct dnk_cl_pacer {
    const dnk_cl_context *context;
    double budget_ns;
    const dnk_profiler *profiler;
    const atomic_bool *cancel; /* May be NULL. */
    size_t pass;               /* Counted from 0. */

    /* The open submission. */
    size_t launches;
    double expected_ns;
    dnk_cl_timing timings[DNK_CL_MAX_TIMED];
    size_t timing_count;
} dnk_cl_pacer;

/* Enqueues the job, in pieces if it is too long for one submission. DNK_CANCELLED between submissions. */
dnk_status dnk_cl_pacer_run(dnk_cl_pacer *pacer, const dnk_cl_job *job, dnk_error *err);

/* Ends a pass, whose `status` may be a failure: waits for the open submission, and learns from it. Returns the graver
 * of that status and its own. */
dnk_status dnk_cl_pacer_finish(dnk_cl_pacer *pacer, dnk_status status, dnk_error *err);

/* Sets the span's times from an event that is complete, and releases that. */
dnk_status dnk_cl_event_take(const dnk_cl_context *context, cl_event event, dnk_span *span, dnk_error *err);

#endif
