/* Large zeroed regions that take real memory only where they are touched. */
#ifndef DNK_PLATFORM_MEMORY_H
#define DNK_PLATFORM_MEMORY_H

#include "base/status.h"

typedef struct dnk_region {
    uint8_t *data; /* Aligned to a page. */
    size_t size;
} dnk_region;

/* `purpose` completes the message "cannot reserve N bytes for ...". */
dnk_status dnk_region_create(size_t size, const char *purpose, dnk_region *out, dnk_error *err);

/* Accepts a zeroed region. */
void dnk_region_free(dnk_region *region);

#endif
