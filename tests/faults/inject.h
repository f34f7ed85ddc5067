/* Makes chosen calls fail, and counts what the process holds. */
#ifndef DNK_TESTS_INJECT_H
#define DNK_TESTS_INJECT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum inject_kind {
    INJECT_MEMORY, /* The heap, and our own arenas, mappings and threads. */
    INJECT_DISK    /* write, fsync and rename. */
} inject_kind;

typedef struct inject_plan {
    inject_kind kind;
    size_t first;     /* The call that fails, counted from 0. SIZE_MAX: none does. */
    bool lasting;     /* All later ones fail too. */
    uint64_t *places; /* Unless NULL, gets a hash of each call's nearest callers. */
    size_t capacity;
} inject_plan;

/* False where the allocator cannot be replaced. */
bool inject_works(void);

/* By default, calls fail on the thread that starts the count, whichever library makes them. After this they fail on
 * every thread, but only ours and Jansson's do, and only their blocks are counted. That spares a driver, ONNX Runtime,
 * libcurl and libmicrohttpd. Call it first. */
void inject_spare_others(void);

void inject_start(inject_plan next);

/* Returns how many calls there were. It may be repeated. */
size_t inject_stop(void);

/* The sum of the sizes that the heap has been asked for since the start. */
size_t inject_heap_bytes(void);

/* Writes the stack of the first call that failed to standard error. */
void inject_print_stack(void);

typedef struct inject_holdings {
    ptrdiff_t blocks; /* Always 0 under AddressSanitizer, which reports leaks itself. */
    ptrdiff_t mappings;
    ptrdiff_t descriptors;
    ptrdiff_t threads;
} inject_holdings;

inject_holdings inject_count_holdings(void);

#endif
