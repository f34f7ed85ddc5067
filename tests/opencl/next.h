#ifndef DNK_TESTS_OPENCL_NEXT_H
#define DNK_TESTS_OPENCL_NEXT_H

#include <dlfcn.h>

#include "backend/opencl/api.h"

/* The runtime's own function of that name. */
#define NEXT(name) (__extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name))

#endif
