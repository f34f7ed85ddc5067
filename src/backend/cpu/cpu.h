#ifndef DNK_BACKEND_CPU_CPU_H
#define DNK_BACKEND_CPU_CPU_H

#include "backend/backend.h"

extern const dnk_backend dnk_backend_cpu;

#endif
