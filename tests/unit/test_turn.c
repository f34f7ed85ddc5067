#include <sched.h>

#include "platform/turn.h"
#include "support/check.h"

enum { WAITERS = 4 };

static dnk_turn turn;
static unsigned served;

static void *wait_for_turn(void *out_place) {
    dnk_turn_take(&turn);
    *(unsigned *)out_place = served++;
    dnk_turn_pass(&turn);
    return NULL;
}

TEST(waiters_go_in_order_and_before_the_holder_goes_again) {
    require(dnk_turn_init(&turn));
    dnk_turn_take(&turn);
    pthread_t threads[WAITERS];
    unsigned places[WAITERS];
    for (unsigned i = 0; i < WAITERS; i++) {
        require(pthread_create(&threads[i], NULL, wait_for_turn, &places[i]) == 0);
        while (turn.tickets < i + 2) sched_yield();
    }
    assert_int_equal(served, 0);
    dnk_turn_pass(&turn);
    dnk_turn_take(&turn);
    assert_int_equal(served, WAITERS);
    dnk_turn_pass(&turn);
    for (unsigned i = 0; i < WAITERS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(places[i], i);
    }
    dnk_turn_free(&turn);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(waiters_go_in_order_and_before_the_holder_goes_again)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
