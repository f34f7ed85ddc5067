#include "platform/library.h"

#include <dlfcn.h>
#include <string.h>

dnk_status dnk_library_load(const char *name, dnk_library **out, dnk_error *err) {
    *out = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    return *out ? DNK_OK : dnk_fail(err, DNK_NOT_FOUND, "%s", dlerror());
}

bool dnk_library_function(dnk_library *library, const char *name, void *out_pointer) {
    void *address = dlsym(library, name);
    memcpy(out_pointer, &address, sizeof address);
    return address != NULL;
}
