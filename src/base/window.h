/* The arithmetic of local attention. The reference kernel has its own, since it judges the back ends. */
#ifndef DNK_BASE_WINDOW_H
#define DNK_BASE_WINDOW_H

#include <stddef.h>

/* The first position that the token at `position` sees. A window of 0 is all of them. */
static inline size_t dnk_window_start(size_t window, size_t position) {
    return window && position >= window ? position + 1 - window : 0;
}

#endif
