#include "platform/library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

dnk_status dnk_library_load(const char *name, dnk_library **out, dnk_error *err) {
    *out = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    return *out ? DNK_OK : dnk_fail(err, DNK_NOT_FOUND, "%s", dlerror());
}

dnk_status dnk_library_load_quietly(const char *name, dnk_library **out, dnk_error *err) {
    *out = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
    if (*out) return DNK_OK;
    flockfile(stdout);
    fflush(stdout);
    const int saved = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int nowhere = saved < 0 ? -1 : open("/dev/null", O_WRONLY | O_CLOEXEC);
    const bool diverted = nowhere >= 0 && dup2(nowhere, STDOUT_FILENO) >= 0;
    const dnk_status status = dnk_library_load(name, out, err);
    fflush(stdout);
    if (diverted) dup2(saved, STDOUT_FILENO);
    if (nowhere >= 0) close(nowhere);
    if (saved >= 0) close(saved);
    funlockfile(stdout);
    return status;
}

bool dnk_library_function(dnk_library *library, const char *name, void *out_pointer) {
    void *address = dlsym(library, name);
    memcpy(out_pointer, &address, sizeof address);
    return address != NULL;
}
