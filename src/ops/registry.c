#include "ops/registry.h"

#include "base/size.h"
#include "ops/model.h"

static const dnk_op *const ops[] = {
    &dnk_op_activation,   &dnk_op_attention,   &dnk_op_embedding,   &dnk_op_gate,
    &dnk_op_gated_linear, &dnk_op_linear,      &dnk_op_residual,    &dnk_op_rms_norm,
    &dnk_op_rope,         &dnk_op_rope_angles, &dnk_op_select_rows, &dnk_op_split_linear,
};

const dnk_op *dnk_op_find(dnk_str name) {
    for (size_t i = 0; i < DNK_COUNT_OF(ops); i++) {
        if (dnk_str_is(name, ops[i]->name)) return ops[i];
    }
    return NULL;
}
