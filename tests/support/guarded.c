#include "support/guarded.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/size.h"
#include "support/check.h"

/* Before a buffer lie this record and then a margin. */
typedef struct mapping {
    uint8_t *start;
    size_t size;
} mapping;

enum { MARGIN = 128, PREFIX = sizeof(mapping) + MARGIN };

void *guarded_create(size_t size) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t usable = dnk_round_up(PREFIX + size, page);
    const mapping whole = {mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                           usable + page};
    require(whole.start != MAP_FAILED);
    require(mprotect(whole.start + usable, page, PROT_NONE) == 0);
    uint8_t *buffer = whole.start + usable - size;
    memcpy(buffer - PREFIX, &whole, sizeof whole);
    memset(buffer - MARGIN, GUARDED_FILL, MARGIN + size);
    return buffer;
}

void *guarded_copy(const void *data, size_t size) {
    return memcpy(guarded_create(size), data, size);
}

void guarded_free(void *buffer) {
    mapping whole;
    assert_untouched((uint8_t *)buffer - MARGIN, MARGIN);
    memcpy(&whole, (uint8_t *)buffer - PREFIX, sizeof whole);
    require(munmap(whole.start, whole.size) == 0);
}

void assert_untouched(const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) require(((const uint8_t *)data)[i] == GUARDED_FILL);
}
