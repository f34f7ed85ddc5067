/* Large zeroed regions that take real memory only where they are touched. */
#ifndef DNK_PLATFORM_MEMORY_H
#define DNK_PLATFORM_MEMORY_H

#include "base/bytes.h"
#include "base/status.h"

typedef struct dnk_region {
    uint8_t *data; /* Aligned to a page. */
    size_t size;
} dnk_region;

/* `purpose` completes the message "cannot reserve N bytes for ...". */
dnk_status dnk_region_create(size_t size, const char *purpose, dnk_region *out, dnk_error *err);

/* If `part` lies in the region, gives its whole pages back to the system. Their contents are lost. */
void dnk_region_discard(const dnk_region *region, dnk_bytes part);

/* Accepts a zeroed region. */
void dnk_region_free(dnk_region *region);

/* Gives the heap's free pages back to the system, after work that made and freed many small objects. */
void dnk_heap_trim(void);

#endif
