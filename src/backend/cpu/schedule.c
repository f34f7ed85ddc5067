#include "backend/cpu/schedule.h"

#include <stdlib.h>

#include "backend/feed.h"
#include "base/size.h"
#include "platform/clock.h"

static const dnk_cpu_routine *const routines[] = {
    &dnk_cpu_activation, &dnk_cpu_attention, &dnk_cpu_cache_append, &dnk_cpu_gated_linear, &dnk_cpu_layer_norm,
    &dnk_cpu_linear,     &dnk_cpu_rms_norm,  &dnk_cpu_scale,        &dnk_cpu_soft_cap,     &dnk_cpu_split_linear,
};

typedef struct dnk_cpu_task {
    const dnk_node *node;
    const dnk_cpu_routine *routine; /* NULL: the reference kernel. */
} task;

static dnk_status prepare_task(dnk_cpu_schedule *schedule, size_t index, const dnk_node *node, dnk_error *err) {
    const dnk_cpu_routine *routine = NULL;
    for (size_t i = 0; i < DNK_COUNT_OF(routines); i++) {
        if (routines[i]->op == node->op) routine = routines[i];
    }
    schedule->tasks[index] = (task){node, routine};
    if (!routine && node->op->has_state) return dnk_fail(err, DNK_UNSUPPORTED, "the CPU has no routine for it");
    if (!routine || !routine->prepare) return DNK_OK;
    dnk_cpu_scratch needs = {0};
    DNK_TRY(routine->prepare(schedule->frame->graph, &schedule->frame->calls[index], schedule->kernels, &needs, err));
    /* Whole small pages, so that no worker's prefetcher pulls in another's lines. */
    schedule->needs.shared = dnk_max(schedule->needs.shared, dnk_round_up(needs.shared, 4096));
    schedule->needs.own = dnk_max(schedule->needs.own, dnk_round_up(needs.own, 4096));
    return DNK_OK;
}

static dnk_status prepare_tasks(dnk_frame *frame, const dnk_kernels *kernels, dnk_cpu_schedule *out, dnk_error *err) {
    *out = (dnk_cpu_schedule){.frame = frame, .kernels = kernels};
    out->tasks = calloc(frame->graph->node_count + 1, sizeof *out->tasks);
    if (!out->tasks) return dnk_fail_memory(err);
    size_t index = 0;
    for (const dnk_node *node = frame->graph->first; node; node = node->next) {
        const dnk_status status = prepare_task(out, index++, node, err);
        if (status != DNK_OK) return dnk_annotate(err, status, "%s node '%s'", node->op->name, node->name);
    }
    return DNK_OK;
}

static size_t scratch_bytes(const dnk_cpu_schedule *schedule, size_t threads) {
    return schedule->needs.shared + threads * schedule->needs.own;
}

dnk_status dnk_cpu_schedule_create(dnk_frame *frame, const dnk_kernels *kernels, size_t threads, dnk_cpu_schedule *out,
                                   dnk_error *err) {
    DNK_TRY(prepare_tasks(frame, kernels, out, err));
    DNK_TRY(dnk_pool_create(threads, &out->pool, err));
    return dnk_region_create(scratch_bytes(out, dnk_pool_size(out->pool)), "scratch", &out->scratch, err);
}

dnk_status dnk_cpu_schedule_measure(dnk_frame *frame, const dnk_kernels *kernels, size_t threads, size_t *out,
                                    dnk_error *err) {
    dnk_cpu_schedule schedule;
    const dnk_status status = prepare_tasks(frame, kernels, &schedule, err);
    *out = scratch_bytes(&schedule, threads);
    dnk_cpu_schedule_free(&schedule);
    return status;
}

void dnk_cpu_schedule_free(dnk_cpu_schedule *schedule) {
    dnk_pool_destroy(schedule->pool);
    dnk_region_free(&schedule->scratch);
    free(schedule->tasks);
    *schedule = (dnk_cpu_schedule){0};
}

typedef struct execution {
    const dnk_cpu_schedule *schedule;
    const dnk_step *step;
    size_t task; /* With `round`: the pool's current phase. */
    size_t round;
    size_t rounds;
    size_t end; /* The first task that is not run. */
    dnk_profiler profiler;
    uint64_t start; /* Of the task, if there is a profiler. */
    dnk_status status;
    dnk_error *err;
} execution;

static void work(void *argument, dnk_worker *worker) {
    const execution *e = argument;
    const dnk_cpu_schedule *schedule = e->schedule;
    uint8_t *own = schedule->scratch.data + schedule->needs.shared + worker->index * schedule->needs.own;
    const dnk_cpu_context context = {schedule->kernels, worker, schedule->scratch.data, own, e->step, e->round};
    schedule->tasks[e->task].routine->run(&context, &schedule->frame->calls[e->task]);
}

static void trace_task(const execution *e) {
    if (!e->profiler.record) return;
    const dnk_node *node = e->schedule->tasks[e->task].node;
    e->profiler.record(e->profiler.context, &(dnk_span){node->op->name, node->name, e->start, dnk_clock_ns()});
}

/* Moves to the first task from this one on that has work for the pool, running reference kernels on the way. */
static bool seek(execution *e) {
    const dnk_cpu_schedule *schedule = e->schedule;
    for (; e->status == DNK_OK && e->task < e->end; e->task++) {
        const task *t = &schedule->tasks[e->task];
        const dnk_call *call = &schedule->frame->calls[e->task];
        if (e->profiler.record) e->start = dnk_clock_ns();
        if (dnk_step_cancelled(e->step)) {
            e->status = dnk_fail(e->err, DNK_CANCELLED, "cancelled");
        } else if (!t->routine) {
            e->status = dnk_frame_run(schedule->frame, t->node, call, e->err);
            trace_task(e);
        } else {
            e->round = 0;
            e->rounds = t->routine->rounds ? t->routine->rounds(schedule->kernels, e->step, call) : 1;
            if (e->rounds > 0) return true;
        }
    }
    return false;
}

static bool advance(void *argument) {
    execution *e = argument;
    if (++e->round < e->rounds) return true;
    trace_task(e);
    e->task++;
    return seek(e);
}

dnk_status dnk_cpu_schedule_run(const dnk_cpu_schedule *schedule, const dnk_step *step, dnk_profiler profiler,
                                dnk_error *err) {
    execution e = {.schedule = schedule,
                   .step = step,
                   .end = schedule->frame->graph->node_count,
                   .profiler = profiler,
                   .err = err};
    if (seek(&e)) dnk_pool_run(schedule->pool, (dnk_job){work, advance, &e});
    return e.status;
}

dnk_status dnk_cpu_schedule_observe(const dnk_cpu_schedule *schedule, const dnk_step *step, dnk_observer observer,
                                    dnk_error *err) {
    for (size_t index = 0; index < schedule->frame->graph->node_count; index++) {
        const dnk_node *node = schedule->tasks[index].node;
        DNK_TRY(observer.see(observer.context, node, &schedule->frame->calls[index], false, err));
        execution e = {.schedule = schedule, .step = step, .task = index, .end = index + 1, .err = err};
        if (seek(&e)) dnk_pool_run(schedule->pool, (dnk_job){work, advance, &e});
        DNK_TRY(e.status);
        DNK_TRY(observer.see(observer.context, node, &schedule->frame->calls[index], true, err));
    }
    return DNK_OK;
}
