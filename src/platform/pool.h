/* A pool of lasting threads that all run the same job. Waiting spins briefly, then sleeps. */
#ifndef DNK_PLATFORM_POOL_H
#define DNK_PLATFORM_POOL_H

#include "base/status.h"

enum { DNK_MAX_THREADS = 256 };

typedef struct dnk_pool dnk_pool;

/* A thread's handle within a job. The caller of dnk_pool_run is number 0. */
typedef struct dnk_worker {
    dnk_pool *pool;
    size_t index;
    size_t count;
    size_t phase;  /* Barriers passed. */
    size_t victim; /* Shares of this phase's items found empty. */
} dnk_worker;

typedef void dnk_job_fn(void *context, dnk_worker *worker);

/* `threads` counts the caller; 0 is one for each core that the process may use. */
dnk_status dnk_pool_create(size_t threads, dnk_pool **out, dnk_error *err);
void dnk_pool_destroy(dnk_pool *pool);
size_t dnk_pool_size(const dnk_pool *pool);

/* Runs `job` on every thread, and returns when all are done. One call at a time. Allocates nothing. */
void dnk_pool_run(dnk_pool *pool, dnk_job_fn *job, void *context);

/* Ends a phase of the job: returns once every worker has called it, with all their writes visible. */
void dnk_worker_barrier(dnk_worker *worker);

/* Hands out each of `count` items to one worker; false when none is left. A worker gets its own share in order, which
 * keeps its reads sequential, and then helps with the others', because cores are unequal. One count for each phase. */
bool dnk_worker_claim(dnk_worker *worker, size_t count, size_t *out_item);

#endif
