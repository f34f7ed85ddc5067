#ifndef DNK_PLATFORM_CLOCK_H
#define DNK_PLATFORM_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Nanoseconds from an arbitrary start. Never goes back. */
static inline uint64_t dnk_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

#endif
