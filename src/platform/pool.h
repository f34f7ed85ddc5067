/* A pool of lasting threads that share a job, phase by phase.
 *
 * A phase ends when its work is done, not when every thread has seen it. So a thread that the system has put aside,
 * as happens on a busy phone, holds the others up only while it has an item in hand. Waiting spins briefly, then
 * sleeps. */
#ifndef DNK_PLATFORM_POOL_H
#define DNK_PLATFORM_POOL_H

#include "base/status.h"

enum { DNK_MAX_THREADS = 256, DNK_WORKER_STACK_BYTES = 1 << 20 };

typedef struct dnk_pool dnk_pool;

/* A thread's handle within a job. The caller of dnk_pool_run is number 0. */
typedef struct dnk_worker {
    dnk_pool *pool;
    size_t index;
    size_t victim; /* Shares of this phase's items found empty. */
} dnk_worker;

typedef struct dnk_job {
    /* Called once in a phase by each worker that turns up in time, and by one at least. It claims items until none
     * is left. */
    void (*work)(void *context, dnk_worker *worker);
    /* Called after each phase by any one worker, while no other is in the job. Returns whether a phase follows.
     * NULL for a job of one phase. */
    bool (*advance)(void *context);
    void *context;
} dnk_job;

/* `threads` counts the caller; 0 is one for each fast core that the process may use. */
dnk_status dnk_pool_create(size_t threads, dnk_pool **out, dnk_error *err);
void dnk_pool_destroy(dnk_pool *pool);
size_t dnk_pool_size(const dnk_pool *pool);

/* Returns when the job is done. Each phase sees all writes of the earlier ones. One call at a time. Allocates
 * nothing. */
void dnk_pool_run(dnk_pool *pool, dnk_job job);

/* Hands out each of `count` items to one worker; false when none is left. A worker gets its own share in order, which
 * keeps its reads sequential, and then helps with the others', because cores are unequal. One count for each phase. */
bool dnk_worker_claim(dnk_worker *worker, size_t count, size_t *out_item);

#endif
