/* The ops that run on the device. */
#include "backend/opencl/matmul.h"
#include "backend/opencl/routine.h"

static const dnk_cl_routine *const routines[] = {
    &dnk_cl_embedding,  &dnk_cl_plain_linear, &dnk_cl_gated_linear, &dnk_cl_split_linear,
    &dnk_cl_attention,  &dnk_cl_select_rows,  &dnk_cl_residual,     &dnk_cl_gate,
    &dnk_cl_activation, &dnk_cl_rope_angles,  &dnk_cl_rope,         &dnk_cl_rms_norm,
    &dnk_cl_layer_norm, &dnk_cl_scale,        &dnk_cl_soft_cap,     NULL,
};

const dnk_cl_routine *dnk_cl_routine_find(const dnk_op *op) {
    for (const dnk_cl_routine *const *routine = routines; *routine; routine++) {
        if ((*routine)->op == op) return *routine;
    }
    return NULL;
}
