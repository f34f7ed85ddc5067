#include "platform/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/size.h"

dnk_status dnk_region_create(size_t size, const char *purpose, dnk_region *out, dnk_error *err) {
    *out = (dnk_region){0};
    size = dnk_max(size, 1);
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return dnk_fail(err, DNK_OUT_OF_MEMORY, "cannot reserve %zu bytes for %s", size, purpose);
    *out = (dnk_region){data, size};
    return DNK_OK;
}

void dnk_region_discard(const dnk_region *region, dnk_bytes part) {
    if (!dnk_bytes_contain((dnk_bytes){region->data, region->size}, part)) return;
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t offset = (size_t)(part.data - region->data);
    const size_t first = dnk_round_up(offset, page);
    const size_t end = (offset + part.size) / page * page;
    if (first < end) madvise(region->data + first, end - first, MADV_DONTNEED);
}

void dnk_heap_trim(void) {
#if defined(__GLIBC__) /* Bionic's allocators do so by themselves. */
    malloc_trim(0);
#endif
}

void dnk_region_free(dnk_region *region) {
    if (region->data) munmap(region->data, region->size);
    *region = (dnk_region){0};
}
