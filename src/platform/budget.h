/* How much more memory this process can take, by what the system says now. */
#ifndef DNK_PLATFORM_BUDGET_H
#define DNK_PLATFORM_BUDGET_H

#include <stdint.h>

typedef struct dnk_room {
    uint64_t bytes;    /* UINT64_MAX if nothing is known to bound it. */
    const char *bound; /* For messages: what sets it. */
} dnk_room;

static inline dnk_room dnk_room_least(dnk_room a, dnk_room b) {
    return b.bytes < a.bytes ? b : a;
}

typedef struct dnk_budget {
    dnk_room available;  /* Free now, with the page cache that the system would give up. */
    dnk_room obtainable; /* The same, and free swap. */
    dnk_room ceiling;    /* If every other process ended. */
    dnk_room addresses;  /* Under RLIMIT_AS, which counts what is mapped or reserved, touched or not. */
} dnk_budget;

/* Reads /proc and the memory cgroups of both versions, under `root`: "" but in tests. What cannot be read, as in a
 * sandbox, bounds nothing. */
dnk_budget dnk_budget_read(const char *root);

/* "1.25 GB", "830 MB" or "12.5 MB", whatever the locale. */
typedef struct dnk_amount {
    char text[32];
} dnk_amount;

dnk_amount dnk_amount_of(uint64_t bytes);

#endif
