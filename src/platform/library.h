/* Shared libraries that are loaded at run time, so that nobody needs them who does not use them. */
#ifndef DNK_PLATFORM_LIBRARY_H
#define DNK_PLATFORM_LIBRARY_H

#include "base/status.h"

typedef struct dnk_library dnk_library;

/* `name` is a path, or a file name for the system's loader to find. The library stays loaded, since drivers keep
 * threads and exit handlers. DNK_NOT_FOUND comes with the loader's reason. */
dnk_status dnk_library_load(const char *name, dnk_library **out, dnk_error *err);

/* The same, for a library that prints as it loads. Meanwhile standard output leads nowhere, and other threads wait
 * for the `stdout` stream. */
dnk_status dnk_library_load_quietly(const char *name, dnk_library **out, dnk_error *err);

/* Stores the function's address in the function pointer at `out_pointer`. If there is none, stores NULL and returns
 * false. */
bool dnk_library_function(dnk_library *library, const char *name, void *out_pointer);

#endif
