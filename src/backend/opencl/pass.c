#include "backend/opencl/pass.h"

#include "backend/feed.h"

typedef struct pass {
    const dnk_cl_schedule *schedule;
    dnk_cl_pacer *pacer;
    dnk_cl_step *head;
    const dnk_cl_state *states[DNK_CL_MAX_SEGMENTS];
    size_t segment_count;

    /* What is left of the step. */
    const dnk_segment *segment;
    const dnk_segment *end;
    size_t token;
    float *logits;
} pass;

static int32_t *port(const pass *p, const dnk_value *input) {
    return (int32_t *)p->head + p->schedule->placement.places[input->id].offset;
}

/* Takes as many tokens as fit. */
static void fill(pass *p) {
    const dnk_decoder *decoder = &p->schedule->placement.decoder;
    const size_t *most = p->schedule->builder.most_rows;
    unsigned rows = 0;
    unsigned wanted = 0;
    p->segment_count = 0;
    while (p->segment < p->end && rows < most[DNK_CL_NEW] && wanted < most[DNK_CL_WANTED]) {
        const dnk_segment *segment = p->segment;
        const size_t position = segment->position + p->token;
        if (rows == 0 || p->token == 0) {
            if (p->segment_count == DNK_CL_MAX_SEGMENTS) break;
            p->states[p->segment_count] = (const dnk_cl_state *)segment->state;
            p->head->segments[p->segment_count++] = (dnk_cl_segment){rows, 0, (unsigned)position};
        }
        p->head->segments[p->segment_count - 1].count++;
        port(p, decoder->tokens)[rows] = segment->tokens[p->token];
        port(p, decoder->positions)[rows] = (int32_t)position;
        if (segment->count - p->token <= segment->wanted) port(p, decoder->rows)[wanted++] = (int32_t)rows;
        rows++;
        if (++p->token == segment->count) {
            p->segment++;
            p->token = 0;
        }
    }
    p->head->rows[DNK_CL_NEW] = rows;
    p->head->rows[DNK_CL_WANTED] = wanted;
}

/* Runs tasks [first, end), which are all for one segment at a time. */
static dnk_status run_segments(const pass *p, size_t first, size_t end, dnk_error *err) {
    for (size_t number = 0; number < p->segment_count; number++) {
        const dnk_cl_segment *segment = &p->head->segments[number];
        for (size_t i = first; i < end; i++) {
            dnk_cl_job job;
            if (!dnk_cl_task_job(&p->schedule->tasks[i], segment->count, segment->position, &job)) continue;
            if (!job.kernel) job.kernel = p->states[number]->kernels[i];
            job.segment = number;
            DNK_TRY(dnk_cl_pacer_run(p->pacer, &job, err));
        }
    }
    return DNK_OK;
}

static dnk_status run_tasks(const pass *p, dnk_error *err) {
    const dnk_cl_task *tasks = p->schedule->tasks;
    const size_t count = p->schedule->task_count;
    for (size_t i = 0, end = 0; i < count; i = end) {
        end = i + 1;
        dnk_cl_job job;
        if (tasks[i].launch.rows == DNK_CL_SEGMENT) {
            while (end < count && tasks[end].launch.rows == DNK_CL_SEGMENT && tasks[end].node == tasks[i].node) end++;
            DNK_TRY(run_segments(p, i, end, err));
        } else if (dnk_cl_task_job(&tasks[i], p->head->rows[tasks[i].launch.rows], 0, &job)) {
            DNK_TRY(dnk_cl_pacer_run(p->pacer, &job, err));
        }
    }
    return DNK_OK;
}

static dnk_status enqueue(pass *p, dnk_error *err) {
    const dnk_cl_context *context = p->schedule->builder.context;
    const dnk_cl_placement *placement = &p->schedule->placement;
    cl_int code = context->cl->EnqueueWriteBuffer(context->queue, p->schedule->builder.step, CL_FALSE, 0,
                                                  placement->step_bytes, p->head, 0, NULL, NULL);
    DNK_TRY(dnk_cl_status(code, "write a step", err));
    DNK_TRY(run_tasks(p, err));
    const size_t count = p->head->rows[DNK_CL_WANTED] * placement->decoder.vocabulary;
    if (count == 0) return DNK_OK;
    code = context->cl->EnqueueReadBuffer(context->queue, placement->places[placement->decoder.logits->id].buffer,
                                          CL_TRUE, 0, count * sizeof(float), p->logits, 0, NULL, NULL);
    p->logits += count;
    return dnk_cl_status(code, "read the logits", err);
}

dnk_status dnk_cl_passes_run(const dnk_cl_schedule *schedule, dnk_cl_pacer *pacer, dnk_cl_step *staging,
                             const dnk_step *step, dnk_error *err) {
    pass p = {.schedule = schedule,
              .pacer = pacer,
              .head = staging,
              .segment = step->segments,
              .end = step->segments + step->segment_count,
              .logits = step->logits};
    pacer->cancel = step->cancel;
    for (; p.segment < p.end; pacer->pass++) {
        if (dnk_step_cancelled(step)) return dnk_fail(err, DNK_CANCELLED, "cancelled");
        fill(&p);
        DNK_TRY(dnk_cl_pacer_finish(pacer, enqueue(&p, err), err));
    }
    return DNK_OK;
}
