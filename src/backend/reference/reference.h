#ifndef DNK_BACKEND_REFERENCE_REFERENCE_H
#define DNK_BACKEND_REFERENCE_REFERENCE_H

#include "backend/backend.h"

/* Runs each op's reference kernel, on one thread. Slow; it judges the other back ends. */
extern const dnk_backend dnk_backend_reference;

#endif
