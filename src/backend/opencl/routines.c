/* The ops that run on the device. */
#include "backend/opencl/routine.h"

static const dnk_cl_routine *const routines[] = {
    NULL,
};

const dnk_cl_routine *dnk_cl_routine_find(const dnk_op *op) {
    for (const dnk_cl_routine *const *routine = routines; *routine; routine++) {
        if ((*routine)->op == op) return *routine;
    }
    return NULL;
}
