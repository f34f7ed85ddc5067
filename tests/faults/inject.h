/* Makes chosen calls fail, and counts what the process holds. Only the thread that starts the count is affected. */
#ifndef DNK_TESTS_INJECT_H
#define DNK_TESTS_INJECT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum inject_kind {
    INJECT_MEMORY, /* The heap, for libc and other libraries too; and our own arenas, mappings and threads. */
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

void inject_start(inject_plan next);

/* Returns how many calls there were. It may be repeated. */
size_t inject_stop(void);

/* Writes the stack of the first call that failed to standard error. */
void inject_print_stack(void);

typedef struct inject_holdings {
    ptrdiff_t blocks; /* Always 0 under AddressSanitizer, which reports leaks itself. */
    ptrdiff_t mappings;
    ptrdiff_t descriptors;
} inject_holdings;

inject_holdings inject_count_holdings(void);

#endif
