#ifndef DNK_COMMON_CLOCK_H
#define DNK_COMMON_CLOCK_H

#include <time.h>

/* Seconds since some fixed moment. */
static inline double dnk_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
