#ifndef DNK_SERVER_CLOCK_H
#define DNK_SERVER_CLOCK_H

#include <pthread.h>
#include <time.h>

#include "common/clock.h"

/* A condition variable on dnk_now's clock, so that setting the date disturbs no wait. */
static inline void dnk_server_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* Returns 0 if it was woken before the deadline. */
static inline int dnk_server_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    const time_t seconds = (time_t)deadline;
    const struct timespec until = {.tv_sec = seconds, .tv_nsec = (long)((deadline - (double)seconds) * 1e9)};
    return pthread_cond_timedwait(condition, lock, &until);
}

#endif
