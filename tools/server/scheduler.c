#include "server/scheduler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/clock.h"
#include "server/slot.h"

enum { MAX_UNREAD_BYTES = 2 << 20 };

/* The answer is the scheduler thread's from the time the job is queued. The lock guards the rest. */
struct dnk_server_job {
    dnk_server_scheduler *scheduler;
    dnk_server_answer answer;
    dnk_server_job *next;  /* In the queue. */
    dnk_server_slot *slot; /* While it runs. */
    dnk_server_text output;
    dnk_server_problem problem;
    bool abandoned;
    bool ended;
    pthread_cond_t changed;
};

struct dnk_server_scheduler {
    const dnk_server_model *model;
    const dnk_server_options *options;
    pthread_t thread;

    /* The thread's own. Others may only cancel a slot's sequence. */
    dnk_server_slot *slots;
    dnk_reply **batch;
    dnk_server_text written;
    size_t prefill_turn;
    bool batches;

    pthread_mutex_t lock;
    pthread_cond_t has_work;
    dnk_server_job **jobs; /* One for each slot, or NULL. Only the thread changes them. */
    dnk_server_job *queue;
    size_t active, waiting;
    bool stopping;
};

/* ---- With the lock held ---- */

static void leave_queue(dnk_server_scheduler *scheduler, const dnk_server_job *job) {
    dnk_server_job **link = &scheduler->queue;
    while (*link && *link != job) link = &(*link)->next;
    if (*link) *link = job->next;
    scheduler->waiting--;
}

static void end_job(dnk_server_scheduler *scheduler, dnk_server_job *job) {
    if (job->slot) {
        dnk_server_slot_release(job->slot);
        scheduler->jobs[job->slot - scheduler->slots] = NULL;
        scheduler->active--;
        job->slot = NULL;
    } else {
        leave_queue(scheduler, job);
    }
    job->ended = true;
    pthread_cond_signal(&job->changed);
}

static void blame_stopping(dnk_server_problem *problem) {
    dnk_server_problem_set(problem, 503, "shutting_down", NULL, "the server is shutting down");
}

static void end_unwanted(dnk_server_scheduler *scheduler, dnk_server_job *job) {
    blame_stopping(&job->problem); /* Or else its client has left, and nobody reads this. */
    end_job(scheduler, job);
}

static void rearrange(dnk_server_scheduler *scheduler) {
    for (size_t i = 0; i < scheduler->options->slots; i++) {
        dnk_server_job *job = scheduler->jobs[i];
        if (job && (job->abandoned || scheduler->stopping)) end_unwanted(scheduler, job);
    }
    while (scheduler->stopping && scheduler->queue) end_unwanted(scheduler, scheduler->queue);
    for (dnk_server_job *job = scheduler->queue; job; job = scheduler->queue) {
        job->slot = dnk_server_slot_take(scheduler->slots, scheduler->options->slots, job->answer.request);
        if (!job->slot) break;
        leave_queue(scheduler, job);
        scheduler->jobs[job->slot - scheduler->slots] = job;
        scheduler->active++;
    }
}

/* ---- The thread ---- */

/* A call is cancelled only for a job that the next round ends. */
static void fail(dnk_server_scheduler *scheduler, dnk_server_job *job, dnk_status status, const dnk_error *err) {
    if (status == DNK_CANCELLED) return;
    scheduler->options->note(err->message);
    pthread_mutex_lock(&scheduler->lock);
    dnk_server_check(status, err, NULL, &job->problem);
    end_job(scheduler, job);
    pthread_mutex_unlock(&scheduler->lock);
}

static void deliver(dnk_server_scheduler *scheduler, dnk_server_job *job, bool is_last) {
    const dnk_server_text *written = &scheduler->written;
    pthread_mutex_lock(&scheduler->lock);
    if (job->output.size > MAX_UNREAD_BYTES) {
        dnk_server_problem_set(&job->problem, 408, "slow_reader", NULL, "the client is over %d MiB behind the reply",
                               MAX_UNREAD_BYTES >> 20);
    } else {
        if (!written->failed) dnk_server_text_add(&job->output, written->data, written->size);
        if (written->failed || job->output.failed) (void)dnk_server_fail_memory(&job->problem);
    }
    if (is_last || job->problem.status) {
        end_job(scheduler, job);
    } else {
        pthread_cond_signal(&job->changed);
    }
    pthread_mutex_unlock(&scheduler->lock);
}

static void advance(dnk_server_scheduler *scheduler, dnk_server_job *job) {
    dnk_error err;
    dnk_piece piece;
    const dnk_status status = dnk_server_slot_next(job->slot, &piece, &err);
    if (status != DNK_OK) {
        fail(scheduler, job, status, &err);
        return;
    }
    dnk_server_text *written = &scheduler->written;
    const bool is_last = piece.finish != DNK_FINISH_NONE;
    written->size = 0;
    dnk_server_answer_add(&job->answer, &piece, &job->slot->tally, written);
    if (is_last || written->size || written->failed) deliver(scheduler, job, is_last);
    if (is_last || written->failed) dnk_server_text_free(written);
}

/* Prompts take turns, so that a short one does not wait for the end of a long one. */
static void prefill(dnk_server_scheduler *scheduler) {
    const size_t slots = scheduler->options->slots;
    for (size_t tried = 0; tried < slots; tried++) {
        scheduler->prefill_turn = (scheduler->prefill_turn + 1) % slots;
        dnk_server_job *job = scheduler->jobs[scheduler->prefill_turn];
        if (!job || job->slot->reply) continue;
        dnk_error err;
        const dnk_status status = dnk_server_slot_prefill(job->slot, scheduler->model->info.chunk, &err);
        if (status != DNK_OK) {
            fail(scheduler, job, status, &err);
        } else if (job->slot->reply) {
            advance(scheduler, job); /* The first token needs no step. */
        }
        return;
    }
}

/* A batch's first reply keeps the logits of all until it ends. With the oldest first, there is only one such buffer. */
static size_t gather(dnk_server_scheduler *scheduler) {
    const dnk_server_slot *oldest = NULL;
    size_t count = 0;
    for (size_t i = 0; i < scheduler->options->slots; i++) {
        const dnk_server_slot *slot = &scheduler->slots[i];
        if (!slot->reply) continue;
        scheduler->batch[count++] = slot->reply;
        if (oldest && oldest->first_token_at <= slot->first_token_at) continue;
        oldest = slot;
        scheduler->batch[count - 1] = scheduler->batch[0];
        scheduler->batch[0] = slot->reply;
    }
    return count;
}

/* After any failure of the batch each reply runs its own step, which reports a fault that lasts. */
static void decode(dnk_server_scheduler *scheduler) {
    const size_t slots = scheduler->options->slots, count = gather(scheduler);
    dnk_error err;
    if (count > 1 && scheduler->batches && dnk_reply_batch(scheduler->batch, count, &err) == DNK_UNSUPPORTED) {
        char line[sizeof err.message + 64];
        snprintf(line, sizeof line, "replies are decoded one at a time: %s", err.message);
        scheduler->options->note(line);
        scheduler->batches = false;
    }
    for (size_t i = 0; i < slots; i++) {
        if (scheduler->slots[i].reply) advance(scheduler, scheduler->jobs[i]);
    }
}

/* Returns false once there will be none. */
static bool await_work(dnk_server_scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    for (rearrange(scheduler); !scheduler->active && !scheduler->stopping; rearrange(scheduler)) {
        pthread_cond_wait(&scheduler->has_work, &scheduler->lock);
    }
    const bool has_work = scheduler->active > 0;
    pthread_mutex_unlock(&scheduler->lock);
    return has_work;
}

static void *run(void *scheduler) {
    while (await_work(scheduler)) {
        prefill(scheduler);
        decode(scheduler);
    }
    return NULL;
}

/* ---- Other threads ---- */

dnk_status dnk_server_scheduler_create(const dnk_server_model *model, const dnk_server_options *options,
                                       dnk_server_scheduler **out, dnk_error *err) {
    *out = NULL;
    snprintf(err->message, sizeof err->message, "out of memory");
    dnk_server_scheduler *scheduler = calloc(1, sizeof *scheduler);
    if (!scheduler) return DNK_OUT_OF_MEMORY;
    *scheduler = (dnk_server_scheduler){.model = model,
                                        .options = options,
                                        .slots = calloc(options->slots, sizeof *scheduler->slots),
                                        .batch = calloc(options->slots, sizeof *scheduler->batch),
                                        .jobs = calloc(options->slots, sizeof *scheduler->jobs),
                                        .batches = true};
    pthread_mutex_init(&scheduler->lock, NULL);
    pthread_cond_init(&scheduler->has_work, NULL);
    dnk_status status = scheduler->slots && scheduler->batch && scheduler->jobs ? DNK_OK : DNK_OUT_OF_MEMORY;
    for (size_t i = 0; status == DNK_OK && i < options->slots; i++) {
        status = dnk_server_slot_open(&scheduler->slots[i], model, err);
    }
    const int failure = status == DNK_OK ? pthread_create(&scheduler->thread, NULL, run, scheduler) : 0;
    if (failure) {
        snprintf(err->message, sizeof err->message, "cannot start a thread: %s", strerror(failure));
        status = DNK_OUT_OF_MEMORY;
    }
    if (status == DNK_OK) {
        *out = scheduler;
    } else {
        dnk_server_scheduler_destroy(scheduler);
    }
    return status;
}

void dnk_server_scheduler_stop(dnk_server_scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    scheduler->stopping = true;
    for (size_t i = 0; i < scheduler->options->slots; i++) dnk_sequence_cancel(scheduler->slots[i].sequence);
    pthread_cond_signal(&scheduler->has_work);
    pthread_mutex_unlock(&scheduler->lock);
    pthread_join(scheduler->thread, NULL);
}

void dnk_server_scheduler_destroy(dnk_server_scheduler *scheduler) {
    if (!scheduler) return;
    for (size_t i = 0; scheduler->slots && i < scheduler->options->slots; i++) {
        dnk_server_slot_close(&scheduler->slots[i]);
    }
    pthread_cond_destroy(&scheduler->has_work);
    pthread_mutex_destroy(&scheduler->lock);
    dnk_server_text_free(&scheduler->written);
    free(scheduler->slots);
    free(scheduler->batch);
    free(scheduler->jobs);
    free(scheduler);
}

void dnk_server_scheduler_count(dnk_server_scheduler *scheduler, size_t *out_active, size_t *out_waiting) {
    pthread_mutex_lock(&scheduler->lock);
    *out_active = scheduler->active;
    *out_waiting = scheduler->waiting;
    pthread_mutex_unlock(&scheduler->lock);
}

static bool enqueue(dnk_server_scheduler *scheduler, dnk_server_job *job, dnk_server_problem *problem) {
    const dnk_server_options *options = scheduler->options;
    pthread_mutex_lock(&scheduler->lock);
    const bool has_room = scheduler->active + scheduler->waiting < (size_t)options->slots + options->queue;
    const bool accepted = has_room && !scheduler->stopping;
    if (accepted) {
        dnk_server_job **link = &scheduler->queue;
        while (*link) link = &(*link)->next;
        *link = job;
        job->ended = false;
        scheduler->waiting++;
        pthread_cond_signal(&scheduler->has_work);
    } else if (has_room) {
        blame_stopping(problem);
    } else {
        dnk_server_problem_set(problem, 429, "queue_full", NULL, "every slot is busy, and %u requests wait (--queue)",
                               options->queue);
    }
    pthread_mutex_unlock(&scheduler->lock);
    return accepted;
}

dnk_server_job *dnk_server_job_create(dnk_server_scheduler *scheduler, const dnk_server_request *request,
                                      dnk_server_problem *problem) {
    dnk_server_job *job = calloc(1, sizeof *job);
    if (job) {
        job->scheduler = scheduler;
        job->ended = true;
        dnk_server_condition_init(&job->changed);
        dnk_server_answer_start(&job->answer, scheduler->model, request, &job->output);
    }
    if (job && !job->output.failed ? enqueue(scheduler, job, problem) : dnk_server_fail_memory(problem)) return job;
    dnk_server_job_destroy(job);
    return NULL;
}

bool dnk_server_job_take(dnk_server_job *job, double seconds, dnk_server_text *out, dnk_server_problem *problem) {
    pthread_mutex_t *lock = &job->scheduler->lock;
    const double deadline = dnk_now() + seconds;
    pthread_mutex_lock(lock);
    while (!job->ended && !job->output.size && dnk_server_wait_until(&job->changed, lock, deadline) == 0) continue;
    const dnk_server_text spare = {.data = out->data, .capacity = out->capacity};
    *out = job->output;
    out->failed = false; /* The job's problem says so. */
    job->output = spare;
    const bool ended = job->ended;
    if (ended) *problem = job->problem;
    pthread_mutex_unlock(lock);
    return ended;
}

void dnk_server_job_destroy(dnk_server_job *job) {
    if (!job) return;
    dnk_server_scheduler *scheduler = job->scheduler;
    pthread_mutex_lock(&scheduler->lock);
    job->abandoned = true;
    if (job->slot) {
        dnk_sequence_cancel(job->slot->sequence);
    } else if (!job->ended) {
        end_job(scheduler, job);
    }
    while (!job->ended) pthread_cond_wait(&job->changed, &scheduler->lock);
    pthread_mutex_unlock(&scheduler->lock);
    pthread_cond_destroy(&job->changed);
    dnk_server_answer_free(&job->answer);
    dnk_server_text_free(&job->output);
    free(job);
}
