#include "platform/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "platform/clock.h"
#include "platform/cpu.h"

enum {
    LINE = 128,        /* Two cache lines, since prefetchers fetch them in pairs. */
    SPINS = 256,       /* Before each look at the clock: a few microseconds. */
    SPIN_NS = 1000000, /* Outlasts sampling between two steps; waking a sleeper costs some 50 microseconds. */
    STACK_BYTES = 1 << 20
};

typedef struct seat {
    /* Items taken from this worker's share, for even and for odd phases. One is cleared while the other is used. */
    alignas(LINE) atomic_size_t taken[2];
    alignas(LINE) dnk_worker worker;
    pthread_t thread;
} seat;

/* A job starts and ends with a barrier, so barriers are the only way in which threads wait. */
struct dnk_pool {
    alignas(LINE) atomic_size_t arrivals; /* At all barriers so far. Phase p is over once it reaches count * (p + 1). */
    atomic_size_t sleepers;
    alignas(LINE) atomic_bool stopping;
    size_t count;
    size_t started; /* Seats that have a thread, the caller's included. */
    bool crowded;   /* More threads than cores: a spinner would hold up the thread that it waits for. */
    dnk_job_fn *job;
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    seat seats[];
};

static bool reached(dnk_pool *pool, size_t target) {
    return atomic_load(&pool->arrivals) - target <= SIZE_MAX / 2 || atomic_load(&pool->stopping);
}

static void wake_sleepers(dnk_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void await(dnk_pool *pool, size_t target) {
    for (uint64_t deadline = 0; !pool->crowded;) {
        for (int spin = 0; spin < SPINS; spin++) {
            if (reached(pool, target)) return;
            dnk_cpu_relax();
        }
        const uint64_t now = dnk_clock_ns();
        if (deadline == 0) deadline = now + SPIN_NS;
        if (now >= deadline) break;
        sched_yield(); /* On a busy machine, the late thread may be waiting for this very core. */
    }
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (!reached(pool, target)) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

void dnk_worker_barrier(dnk_worker *worker) {
    dnk_pool *pool = worker->pool;
    worker->phase++;
    worker->victim = 0;
    atomic_store_explicit(&pool->seats[worker->index].taken[worker->phase & 1], 0, memory_order_relaxed);
    const size_t target = worker->phase * worker->count;
    if (atomic_fetch_add(&pool->arrivals, 1) + 1 != target) {
        await(pool, target);
    } else if (atomic_load(&pool->sleepers) > 0) {
        wake_sleepers(pool);
    }
}

bool dnk_worker_claim(dnk_worker *worker, size_t count, size_t *out_item) {
    for (; worker->victim < worker->count; worker->victim++) {
        const size_t owner = (worker->index + worker->victim) % worker->count;
        const size_t first = count * owner / worker->count;
        const size_t end = count * (owner + 1) / worker->count;
        if (first == end) continue;
        atomic_size_t *taken = &worker->pool->seats[owner].taken[worker->phase & 1];
        *out_item = first + atomic_fetch_add_explicit(taken, 1, memory_order_relaxed);
        if (*out_item < end) return true;
    }
    return false;
}

static void *serve(void *argument) {
    dnk_worker *worker = argument;
    dnk_pool *pool = worker->pool;
    for (;;) {
        dnk_worker_barrier(worker);
        if (atomic_load(&pool->stopping)) return NULL;
        pool->job(pool->context, worker);
        dnk_worker_barrier(worker);
    }
}

void dnk_pool_run(dnk_pool *pool, dnk_job_fn *job, void *context) {
    dnk_worker *worker = &pool->seats[0].worker;
    pool->job = job;
    pool->context = context;
    dnk_worker_barrier(worker);
    job(context, worker);
    dnk_worker_barrier(worker);
}

/* Returns an errno value. The threads block the host's signals, which are not theirs to handle. */
static int start_threads(dnk_pool *pool) {
    pthread_attr_t attributes;
    int cause = pthread_attr_init(&attributes);
    if (cause != 0) return cause;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < DNK_COUNT_OF(faults); i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    while (cause == 0 && pool->started < pool->count) {
        seat *next = &pool->seats[pool->started];
        cause = pthread_create(&next->thread, &attributes, serve, &next->worker);
        pool->started += cause == 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return cause;
}

dnk_status dnk_pool_create(size_t threads, dnk_pool **out, dnk_error *err) {
    *out = NULL;
    const size_t cores = dnk_cpu_cores();
    if (threads == 0) threads = dnk_min(cores, DNK_MAX_THREADS);
    if (threads > DNK_MAX_THREADS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu threads are over the limit of %d", threads, DNK_MAX_THREADS);
    }
    void *memory = NULL;
    const size_t size = sizeof(dnk_pool) + threads * sizeof(seat);
    if (posix_memalign(&memory, LINE, size) != 0) return dnk_fail_memory(err);
    dnk_pool *pool = memset(memory, 0, size);
    pool->count = threads;
    pool->started = 1;
    pool->crowded = threads > cores;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (size_t i = 0; i < threads; i++)
        pool->seats[i].worker = (dnk_worker){.pool = pool, .index = i, .count = threads};

    const int cause = start_threads(pool);
    if (cause != 0) {
        dnk_pool_destroy(pool);
        return dnk_fail(err, DNK_OUT_OF_MEMORY, "cannot start %zu threads: %s", threads, strerror(cause));
    }
    *out = pool;
    return DNK_OK;
}

void dnk_pool_destroy(dnk_pool *pool) {
    if (!pool) return;
    atomic_store(&pool->stopping, true);
    wake_sleepers(pool);
    for (size_t i = 1; i < pool->started; i++) pthread_join(pool->seats[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

size_t dnk_pool_size(const dnk_pool *pool) {
    return pool->count;
}
