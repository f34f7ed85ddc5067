#include "platform/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "platform/clock.h"
#include "platform/cpu.h"

enum {
    LINE = 128,      /* Two cache lines, since prefetchers fetch them in pairs. */
    SPINS = 128,     /* Between looks at the clock. */
    SPIN_NS = 500000 /* Outlasts the sampling between two steps, and most items of a prefill. */
};

/* The state is one word: the phase's number, two flags, and a count of the workers inside. A worker may enter only
 * while another is inside, and the last to leave ends the phase. */
enum { INSIDE = (1 << 12) - 1, DONE = 1 << 12, STOPPING = 1 << 13, PHASE_SHIFT = 14 };

typedef struct seat {
    alignas(LINE) atomic_size_t taken; /* Items of this worker's share, in this phase. */
    alignas(LINE) dnk_worker worker;
    uint64_t phase; /* The last that it entered. */
    pthread_t thread;
} seat;

struct dnk_pool {
    alignas(LINE) _Atomic uint64_t state;
    alignas(LINE) dnk_job job;
    size_t count;
    size_t started; /* Seats that have a thread, the caller's included. */
    size_t surplus; /* Threads beyond the cores. That many are left asleep, as they could only get in the way. */

    /* Changed under the lock. */
    atomic_size_t helpers_asleep;
    atomic_bool caller_asleep;
    size_t running; /* Helpers that have begun to run. */
    size_t summons; /* Helpers that were called, and have not yet woken. */
    pthread_mutex_t lock;
    pthread_cond_t helper_wanted;
    pthread_cond_t caller_wanted;
    seat seats[];
};

/* ---- Waiting ---- */

/* The caller leaves when the job is done; a helper, when the pool stops. */
static bool is_over(const seat *me, uint64_t state) {
    return state & (me->worker.index == 0 ? DONE : STOPPING);
}

static bool has_news(const seat *me, uint64_t state) {
    return is_over(me, state) || ((state & INSIDE) && state >> PHASE_SHIFT != me->phase);
}

/* A sleeper counts itself before it looks at the state, and `publish` does the reverse, so one sees the other. */
static void doze(dnk_pool *pool, const seat *me) {
    pthread_mutex_lock(&pool->lock);
    if (me->worker.index == 0) {
        atomic_store(&pool->caller_asleep, true);
        if (!has_news(me, atomic_load(&pool->state))) pthread_cond_wait(&pool->caller_wanted, &pool->lock);
        atomic_store(&pool->caller_asleep, false);
    } else {
        atomic_fetch_add(&pool->helpers_asleep, 1);
        if (has_news(me, atomic_load(&pool->state))) {
            atomic_fetch_sub(&pool->helpers_asleep, 1);
        } else {
            while (pool->summons == 0) pthread_cond_wait(&pool->helper_wanted, &pool->lock);
            pool->summons--;
        }
    }
    pthread_mutex_unlock(&pool->lock);
}

static uint64_t await_news(dnk_pool *pool, const seat *me) {
    for (uint64_t deadline = 0;;) {
        for (int spin = 0; spin < SPINS; spin++) {
            const uint64_t state = atomic_load(&pool->state);
            if (has_news(me, state)) return state;
            dnk_cpu_relax();
        }
        const uint64_t now = dnk_clock_ns();
        if (deadline == 0) deadline = now + SPIN_NS;
        if (now < deadline) continue;
        doze(pool, me);
        deadline = 0;
    }
}

static void publish(dnk_pool *pool, uint64_t state) {
    atomic_store(&pool->state, state);
    const size_t stay_asleep = state & STOPPING ? 0 : state & DONE ? SIZE_MAX : pool->surplus;
    if (atomic_load(&pool->helpers_asleep) <= stay_asleep && !atomic_load(&pool->caller_asleep)) return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_signal(&pool->caller_wanted);
    for (; atomic_load(&pool->helpers_asleep) > stay_asleep; pool->summons++) {
        atomic_fetch_sub(&pool->helpers_asleep, 1);
        pthread_cond_signal(&pool->helper_wanted);
    }
    pthread_mutex_unlock(&pool->lock);
}

/* ---- Working ---- */

/* Starts the next phase, with its opener inside. */
static void open_phase(dnk_pool *pool, seat *me) {
    for (size_t i = 0; i < pool->count; i++) atomic_store_explicit(&pool->seats[i].taken, 0, memory_order_relaxed);
    me->phase = (atomic_load(&pool->state) >> PHASE_SHIFT) + 1;
    publish(pool, me->phase << PHASE_SHIFT | 1);
}

/* From inside a phase: goes on for as long as this worker is the last to leave. */
static void work(dnk_pool *pool, seat *me) {
    const dnk_job job = pool->job;
    for (;; open_phase(pool, me)) {
        me->worker.victim = 0;
        job.work(job.context, &me->worker);
        if ((atomic_fetch_sub(&pool->state, 1) & INSIDE) > 1) return;
        if (!job.advance || !job.advance(job.context)) break;
    }
    publish(pool, me->phase << PHASE_SHIFT | DONE);
}

static void serve(seat *me) {
    dnk_pool *pool = me->worker.pool;
    for (uint64_t state = await_news(pool, me); !is_over(me, state); state = await_news(pool, me)) {
        if (!atomic_compare_exchange_weak(&pool->state, &state, state + 1)) continue;
        me->phase = state >> PHASE_SHIFT;
        work(pool, me);
    }
}

static void *help(void *argument) {
    dnk_pool *pool = ((seat *)argument)->worker.pool;
    pthread_mutex_lock(&pool->lock);
    pool->running++;
    pthread_cond_signal(&pool->caller_wanted);
    pthread_mutex_unlock(&pool->lock);
    serve(argument);
    return NULL;
}

void dnk_pool_run(dnk_pool *pool, dnk_job job) {
    pool->job = job;
    open_phase(pool, pool->seats);
    work(pool, pool->seats);
    serve(pool->seats);
}

bool dnk_worker_claim(dnk_worker *worker, size_t count, size_t *out_item) {
    const size_t workers = worker->pool->count;
    for (; worker->victim < workers; worker->victim++) {
        const size_t owner = (worker->index + worker->victim) % workers;
        const size_t first = count * owner / workers;
        const size_t end = count * (owner + 1) / workers;
        if (first == end) continue;
        *out_item = first + atomic_fetch_add_explicit(&worker->pool->seats[owner].taken, 1, memory_order_relaxed);
        if (*out_item < end) return true;
    }
    return false;
}

/* ---- Lifetime ---- */

/* Returns an errno value. The threads block the host's signals, which are not theirs to handle. */
static int start_threads(dnk_pool *pool) {
    pthread_attr_t attributes;
    int cause = pthread_attr_init(&attributes);
    if (cause != 0) return cause;
    pthread_attr_setstacksize(&attributes, DNK_WORKER_STACK_BYTES);
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < DNK_COUNT_OF(faults); i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    while (cause == 0 && pool->started < pool->count) {
        seat *next = &pool->seats[pool->started];
        cause = pthread_create(&next->thread, &attributes, help, next);
        pool->started += cause == 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return cause;
}

dnk_status dnk_pool_create(size_t threads, dnk_pool **out, dnk_error *err) {
    *out = NULL;
    const size_t cores = dnk_cpu_cores();
    if (threads == 0) threads = dnk_min(dnk_cpu_fast_cores(), DNK_MAX_THREADS);
    if (threads > DNK_MAX_THREADS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu threads are over the limit of %d", threads, DNK_MAX_THREADS);
    }
    void *memory = NULL;
    const size_t size = sizeof(dnk_pool) + threads * sizeof(seat);
    if (posix_memalign(&memory, LINE, size) != 0) return dnk_fail_memory(err);
    dnk_pool *pool = memset(memory, 0, size);
    pool->count = threads;
    pool->started = 1;
    pool->surplus = threads - dnk_min(threads, cores);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->helper_wanted, NULL);
    pthread_cond_init(&pool->caller_wanted, NULL);
    for (size_t i = 0; i < threads; i++) pool->seats[i].worker = (dnk_worker){.pool = pool, .index = i};

    const int cause = start_threads(pool);
    if (cause != 0) {
        dnk_pool_destroy(pool);
        return dnk_fail(err, DNK_OUT_OF_MEMORY, "cannot start %zu threads: %s", threads, strerror(cause));
    }
    /* No job waits for a helper, so without this the cost of starting one could fall in a later step. */
    pthread_mutex_lock(&pool->lock);
    while (pool->running + 1 < threads) pthread_cond_wait(&pool->caller_wanted, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    *out = pool;
    return DNK_OK;
}

void dnk_pool_destroy(dnk_pool *pool) {
    if (!pool) return;
    publish(pool, STOPPING);
    for (size_t i = 1; i < pool->started; i++) pthread_join(pool->seats[i].thread, NULL);
    pthread_cond_destroy(&pool->helper_wanted);
    pthread_cond_destroy(&pool->caller_wanted);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

size_t dnk_pool_size(const dnk_pool *pool) {
    return pool->count;
}
