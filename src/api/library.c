#include <dunnock/dunnock.h>

#include <stdlib.h>

const char *dnk_version(void) {
    return DNK_VERSION;
}

void dnk_free(void *memory) {
    free(memory);
}
