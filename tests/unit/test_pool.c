#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/size.h"
#include "platform/cpu.h"
#include "platform/pool.h"
#include "support/check.h"

enum { MOST_ITEMS = 41, PHASES = 60, JOBS = 3 };

/* The arrays are plain memory, so only the pool orders the accesses to them. */
typedef struct ledger {
    size_t threads;
    unsigned claims[PHASES][MOST_ITEMS];
    unsigned visits[DNK_MAX_THREADS];
    atomic_uint faults;
} ledger;

static size_t items_in(size_t phase) {
    return phase * 7 % (MOST_ITEMS + 1);
}

static void claim_and_audit(void *context, dnk_worker *worker) {
    ledger *book = context;
    book->faults += worker->count != book->threads;
    const unsigned round = ++book->visits[worker->index];
    for (size_t phase = 0; phase < PHASES; phase++) {
        /* In some phases a worker claims nothing, so the others must take its share. */
        const bool idle = worker->count > 1 && phase % (worker->count + 1) == worker->index;
        for (size_t item = 0; !idle && dnk_worker_claim(worker, items_in(phase), &item);) {
            if (item < items_in(phase)) book->claims[phase][item]++;
            book->faults += item >= items_in(phase);
        }
        dnk_worker_barrier(worker);
        for (size_t item = 0; item < items_in(phase); item++) book->faults += book->claims[phase][item] != round;
    }
}

static void check_claims(size_t threads) {
    dnk_pool *pool = NULL;
    assert_ok(dnk_pool_create(threads, &pool, &test_error));
    assert_int_equal(dnk_pool_size(pool), threads);
    ledger book = {.threads = threads};
    for (int job = 0; job < JOBS; job++) {
        dnk_pool_run(pool, claim_and_audit, &book);
        if (job == 0) usleep(3000); /* The workers stop spinning, and sleep. */
    }
    dnk_pool_destroy(pool);
    assert_int_equal(book.faults, 0);
    for (size_t i = 0; i < threads; i++) assert_int_equal(book.visits[i], JOBS);
}

TEST(every_item_is_claimed_once) {
    for (size_t threads = 1; threads <= 9; threads++) check_claims(threads);
}

TEST(more_threads_than_cores) {
    check_claims(dnk_min(2 * dnk_cpu_cores() + 13, DNK_MAX_THREADS));
}

static void take_turns_at_being_late(void *context, dnk_worker *worker) {
    size_t *counter = context;
    for (size_t phase = 0; phase < 2 * worker->count; phase++) {
        if (phase % worker->count == worker->index) {
            usleep(3000);
            *counter += *counter == phase;
        }
        dnk_worker_barrier(worker);
    }
}

TEST(a_barrier_wakes_those_who_fell_asleep) {
    dnk_pool *pool = NULL;
    size_t counter = 0;
    assert_ok(dnk_pool_create(2, &pool, &test_error));
    dnk_pool_run(pool, take_turns_at_being_late, &counter);
    assert_int_equal(counter, 4);
    dnk_pool_destroy(pool);
}

static void note_whether_interrupts_are_blocked(void *context, dnk_worker *worker) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    ((int *)context)[worker->index] = sigismember(&blocked, SIGINT);
}

TEST(only_the_callers_thread_takes_signals) {
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    dnk_pool *pool = NULL;
    int blocked[2] = {-1, -1};
    assert_ok(dnk_pool_create(2, &pool, &test_error));
    dnk_pool_run(pool, note_whether_interrupts_are_blocked, blocked);
    require(blocked[0] == 0 && blocked[1] == 1);
    dnk_pool_destroy(pool);
}

TEST(the_default_is_a_thread_for_each_core_and_there_is_a_limit) {
    dnk_pool *pool = NULL;
    assert_ok(dnk_pool_create(0, &pool, &test_error));
    assert_int_equal(dnk_pool_size(pool), dnk_min(dnk_cpu_cores(), DNK_MAX_THREADS));
    dnk_pool_destroy(pool);
    assert_fails(dnk_pool_create(DNK_MAX_THREADS + 1, &pool, &test_error), DNK_LIMIT_EXCEEDED, "257 threads");
    assert_null(pool);
    dnk_pool_destroy(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_is_claimed_once),
        cmocka_unit_test(more_threads_than_cores),
        cmocka_unit_test(a_barrier_wakes_those_who_fell_asleep),
        cmocka_unit_test(only_the_callers_thread_takes_signals),
        cmocka_unit_test(the_default_is_a_thread_for_each_core_and_there_is_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
