#include "backend/opencl/pacer.h"

#include <math.h>

#include "base/size.h"

enum {
    FIRST_TIMINGS = 2,  /* A kernel's first run is often a slow one. */
    RETIME_PASSES = 16, /* Clocks follow load and heat. */
    FLUSH_PERIOD = 16,  /* Launches. The device starts on the first few while the host enqueues the rest. */
    FIRST_FLUSH = 4
};

static const double headroom = 0.9;
static const double launch_ns = 10e3;          /* Between two kernels, where neither one's timing sees it. */
static const double unknown_ns_per_work = 0.1; /* That of a slow phone. */
static const double worst_ns_per_work = 4; /* A longer time is that of a stall, which smaller pieces would not cure. */

/* Work-groups [first, first + count) on each axis. `event` may be NULL. */
static dnk_status enqueue_box(const dnk_cl_context *context, const dnk_cl_job *job, const size_t first[3],
                              const size_t count[3], cl_event *event, dnk_error *err) {
    size_t offset[3];
    size_t global[3];
    for (size_t axis = 0; axis < 3; axis++) {
        offset[axis] = first[axis] * job->local[axis];
        global[axis] = count[axis] * job->local[axis];
    }
    offset[2] += job->segment * DNK_CL_SEGMENT_STRIDE;
    const cl_int code =
        context->cl->EnqueueNDRangeKernel(context->queue, job->kernel, 3, offset, global, job->local, 0, NULL, event);
    const dnk_status status = dnk_cl_status(code, "launch it", err);
    return dnk_annotate(err, status, "kernel %s", job->name);
}

dnk_status dnk_cl_event_take(const dnk_cl_context *context, cl_event event, dnk_span *span, dnk_error *err) {
    const dnk_cl_api *cl = context->cl;
    cl_int code = cl->GetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof span->start, &span->start, NULL);
    if (code == CL_SUCCESS) {
        code = cl->GetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof span->end, &span->end, NULL);
    }
    cl->ReleaseEvent(event);
    if (span->end < span->start) span->end = span->start;
    /* A kernel that the device gave up on has no times. */
    return dnk_cl_status(code, "complete a kernel", err);
}

static dnk_status drain(dnk_cl_pacer *pacer, dnk_error *err) {
    const dnk_cl_context *context = pacer->context;
    dnk_status status = dnk_cl_status(context->cl->Finish(context->queue), "finish its work", err);
    for (dnk_cl_timing *timing = pacer->timings; timing < pacer->timings + pacer->timing_count; timing++) {
        const dnk_status taken = dnk_cl_event_take(context, timing->event, &timing->span, status ? NULL : err);
        if (status == DNK_OK) status = taken;
        if (status != DNK_OK) continue;
        timing->cost->ns_per_work = (double)(timing->span.end - timing->span.start) / timing->work;
        timing->cost->timings++;
        if (pacer->profiler->record) pacer->profiler->record(pacer->profiler->context, &timing->span);
    }
    pacer->launches = pacer->timing_count = 0;
    pacer->expected_ns = 0;
    return status;
}

dnk_status dnk_cl_pacer_finish(dnk_cl_pacer *pacer, dnk_status status, dnk_error *err) {
    /* A device that fails while it drains matters more than a cancel or a lack of memory, and less than its first
     * failure. */
    const bool lost = status == DNK_DEVICE_ERROR;
    const dnk_status drained = drain(pacer, lost ? NULL : err);
    return lost || drained == DNK_OK ? status : drained;
}

static dnk_status submit(dnk_cl_pacer *pacer, dnk_error *err) {
    DNK_TRY(drain(pacer, err));
    const bool cancelled = pacer->cancel && atomic_load_explicit(pacer->cancel, memory_order_relaxed);
    return cancelled ? dnk_fail(err, DNK_CANCELLED, "cancelled") : DNK_OK;
}

/* The largest box of at most `most` work-groups that starts at number `done`, with axis 0 counting fastest. Returns
 * the groups in it. */
static size_t next_box(const size_t groups[3], size_t done, size_t most, size_t first[3], size_t count[3]) {
    size_t size = 1;
    bool whole = true; /* The box spans each lower axis. */
    for (size_t axis = 0; axis < 3; axis++) {
        first[axis] = done % groups[axis];
        done /= groups[axis];
        count[axis] = whole ? dnk_min(groups[axis] - first[axis], most / size) : 1;
        whole = whole && count[axis] == groups[axis];
        size *= count[axis];
    }
    return size;
}

static dnk_status enqueue(dnk_cl_pacer *pacer, const dnk_cl_job *job, const size_t first[3], const size_t count[3],
                          double work, double ns, dnk_error *err) {
    const dnk_cl_context *context = pacer->context;
    dnk_cl_cost *cost = job->cost;
    const bool timed = pacer->profiler->record || cost->timings < FIRST_TIMINGS || ns > pacer->budget_ns / 8 ||
                       pacer->pass - cost->timed_in >= RETIME_PASSES;
    dnk_cl_timing *timing = &pacer->timings[pacer->timing_count];
    DNK_TRY(enqueue_box(context, job, first, count, timed ? &timing->event : NULL, err));
    if (timed) {
        *timing = (dnk_cl_timing){timing->event, cost, work, {.name = job->name, .node = job->node}};
        pacer->timing_count++;
        cost->timed_in = pacer->pass;
    }
    pacer->expected_ns += ns;
    if (++pacer->launches % FLUSH_PERIOD != FIRST_FLUSH) return DNK_OK;
    return dnk_cl_status(context->cl->Flush(context->queue), "start its work", err);
}

dnk_status dnk_cl_pacer_run(dnk_cl_pacer *pacer, const dnk_cl_job *job, dnk_error *err) {
    const size_t *groups = job->grid.groups;
    const size_t total = groups[0] * groups[1] * groups[2];
    const size_t units = pacer->context->device.compute_units; /* Fewer work-groups take no less time. */
    const double group_work = (double)dnk_max(job->grid.work, 1);
    const size_t largest = pacer->context->halves_launches ? dnk_divide_up(total, 2) : total;
    const double budget = headroom * pacer->budget_ns;
    for (size_t done = 0; done < total;) {
        const bool known = job->cost->timings > 0;
        const double rate = known ? job->cost->ns_per_work : unknown_ns_per_work;
        const double room =
            (budget - launch_ns) / (fmin(rate, job->grid.work ? worst_ns_per_work : rate) * group_work + 1e-3);
        const size_t most = room >= (double)total ? total : room > (double)units ? (size_t)room : units;
        size_t first[3];
        size_t count[3];
        const size_t size = next_box(groups, done, dnk_min(most, largest), first, count);
        const double work = (double)dnk_max(size, units) * group_work;
        /* A launch that has never been timed gets a submission to itself. */
        const double ns = known ? rate * work + launch_ns : budget;
        if (pacer->launches && (pacer->expected_ns + ns > budget || pacer->timing_count == DNK_CL_MAX_TIMED)) {
            DNK_TRY(submit(pacer, err));
            continue;
        }
        DNK_TRY(enqueue(pacer, job, first, count, work, ns, err));
        done += size;
    }
    return DNK_OK;
}
