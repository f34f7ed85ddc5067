#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/size.h"
#include "platform/cpu.h"
#include "platform/pool.h"
#include "support/check.h"

enum { MOST_ITEMS = 41, PHASES = 60, JOBS = 3 };

/* Plain memory, so only the pool orders the accesses to it. */
typedef struct ledger {
    size_t phase;
    unsigned round;
    unsigned claims[PHASES][MOST_ITEMS + 1];
    unsigned faults;
} ledger;

static size_t items_in(size_t phase) {
    return phase * 7 % (MOST_ITEMS + 1);
}

static void claim(void *context, dnk_worker *worker) {
    ledger *book = context;
    for (size_t item = 0; dnk_worker_claim(worker, items_in(book->phase), &item);) {
        book->claims[book->phase][dnk_min(item, MOST_ITEMS)]++;
        if (item == 3 && book->phase % 8 == 0) usleep(1000); /* Others turn up, finish and fall asleep. */
    }
}

static bool audit(void *context) {
    ledger *book = context;
    for (size_t item = 0; item <= MOST_ITEMS; item++) {
        book->faults += book->claims[book->phase][item] != (item < items_in(book->phase) ? book->round : 0);
    }
    return ++book->phase < PHASES;
}

static void check_claims(size_t threads) {
    dnk_pool *pool = NULL;
    assert_ok(dnk_pool_create(threads, &pool, &test_error));
    assert_int_equal(dnk_pool_size(pool), threads);
    ledger book = {0};
    for (book.round = 1; book.round <= JOBS; book.round++) {
        book.phase = 0;
        dnk_pool_run(pool, (dnk_job){claim, audit, &book});
        assert_int_equal(book.phase, PHASES);
        if (book.round == 1) usleep(3000); /* The workers stop spinning, and sleep. */
    }
    dnk_pool_destroy(pool);
    assert_int_equal(book.faults, 0);
}

TEST(every_item_is_claimed_once) {
    for (size_t threads = 1; threads <= 9; threads++) check_claims(threads);
}

TEST(more_threads_than_cores) {
    check_claims(dnk_min(2 * dnk_cpu_cores() + 13, DNK_MAX_THREADS));
}

typedef struct meeting {
    atomic_int present;
    size_t late; /* The worker that stays on, long enough for the other to fall asleep. */
    int blocks_interrupts[2];
} meeting;

static void meet(void *context, dnk_worker *worker) {
    meeting *m = context;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    m->blocks_interrupts[worker->index] = sigismember(&blocked, SIGINT);
    m->present++;
    while (m->present < 2) usleep(100);
    if (worker->index == m->late) usleep(3000);
}

static bool meet_again(void *context) {
    meeting *m = context;
    m->present = 0;
    m->late = 1 - m->late;
    return m->late == 1;
}

/* Each phase waits for both workers, so a lost wake-up would hang. */
TEST(sleepers_wake_and_only_the_caller_takes_signals) {
    if (dnk_cpu_cores() < 2) skip();
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    dnk_pool *pool = NULL;
    assert_ok(dnk_pool_create(2, &pool, &test_error));
    for (int job = 0; job < JOBS; job++) {
        meeting m = {.blocks_interrupts = {-1, -1}};
        usleep(3000);
        dnk_pool_run(pool, (dnk_job){meet, meet_again, &m});
        require(m.blocks_interrupts[0] == 0 && m.blocks_interrupts[1] == 1);
    }
    dnk_pool_destroy(pool);
}

TEST(the_default_is_a_thread_for_each_fast_core_and_there_is_a_limit) {
    dnk_pool *pool = NULL;
    assert_ok(dnk_pool_create(0, &pool, &test_error));
    assert_int_equal(dnk_pool_size(pool), dnk_min(dnk_cpu_fast_cores(), DNK_MAX_THREADS));
    dnk_pool_destroy(pool);
    assert_fails(dnk_pool_create(DNK_MAX_THREADS + 1, &pool, &test_error), DNK_LIMIT_EXCEEDED, "257 threads");
    assert_null(pool);
    dnk_pool_destroy(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_is_claimed_once),
        cmocka_unit_test(more_threads_than_cores),
        cmocka_unit_test(sleepers_wake_and_only_the_caller_takes_signals),
        cmocka_unit_test(the_default_is_a_thread_for_each_fast_core_and_there_is_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
