#include "api/sized.h"

#include <string.h>

#include "base/size.h"

enum { SMALLEST = 2 * sizeof(uint32_t), LARGEST = 4096 };

static size_t size_of(const void *theirs) {
    return *(const uint32_t *)theirs;
}

dnk_status dnk_sized_check(const void *theirs, const char *name, dnk_error *err) {
    if (!theirs) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the %s is NULL", name);
    if (size_of(theirs) < SMALLEST || size_of(theirs) > LARGEST || size_of(theirs) % sizeof(uint32_t) != 0) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "struct_size is %zu; set it to sizeof(%s)", size_of(theirs), name);
    }
    return DNK_OK;
}

dnk_status dnk_sized_read(const void *theirs, void *ours, size_t our_size, const char *name, dnk_error *err) {
    memset(ours, 0, our_size);
    if (!theirs) return DNK_OK;
    DNK_TRY(dnk_sized_check(theirs, name, err));
    for (size_t i = our_size; i < size_of(theirs); i++) {
        if (((const unsigned char *)theirs)[i] != 0) {
            return dnk_fail(err, DNK_UNSUPPORTED, "the %s sets a field that is newer than this library", name);
        }
    }
    memcpy(ours, theirs, dnk_min(our_size, size_of(theirs)));
    return DNK_OK;
}

void dnk_sized_write(void *theirs, const void *ours, size_t our_size) {
    const size_t skip = sizeof(uint32_t);
    memcpy((char *)theirs + skip, (const char *)ours + skip, dnk_min(our_size, size_of(theirs)) - skip);
}
