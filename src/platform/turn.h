/* A lock that is granted in order of arrival. A plain mutex goes back to the thread that has just released it, so a
 * long prefill would shut every other thread out until its end. */
#ifndef DNK_PLATFORM_TURN_H
#define DNK_PLATFORM_TURN_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct dnk_turn {
    pthread_mutex_t lock; /* Guards `serving`. */
    pthread_cond_t changed;
    atomic_uint tickets; /* Handed out so far. */
    unsigned serving;
} dnk_turn;

/* False, with nothing to free, when resources run out. */
bool dnk_turn_init(dnk_turn *turn);
void dnk_turn_free(dnk_turn *turn);

void dnk_turn_take(dnk_turn *turn);
void dnk_turn_pass(dnk_turn *turn);

#endif
