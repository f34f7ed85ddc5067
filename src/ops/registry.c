#include "ops/registry.h"

#include "ops/math.h"
#include "ops/model.h"
#include "ops/movement.h"

static const dnk_op *const model_ops[] = {
    &dnk_op_activation,
    &dnk_op_attention,
    &dnk_op_cache_append,
    &dnk_op_embedding,
    &dnk_op_gate,
    &dnk_op_gated_linear,
    &dnk_op_layer_norm,
    &dnk_op_linear,
    &dnk_op_pick_by_length,
    &dnk_op_residual,
    &dnk_op_rms_norm,
    &dnk_op_rope,
    &dnk_op_rope_angles,
    &dnk_op_rope_by_length,
    &dnk_op_scale,
    &dnk_op_select_rows,
    &dnk_op_soft_cap,
    &dnk_op_split_linear,
    NULL,
};

static const dnk_op *const *const tables[] = {model_ops, dnk_math_ops, dnk_movement_ops, NULL};

const dnk_op *dnk_op_find(dnk_str name) {
    for (const dnk_op *const *const *table = tables; *table; table++) {
        for (const dnk_op *const *op = *table; *op; op++) {
            if (dnk_str_is(name, (*op)->name)) return *op;
        }
    }
    return NULL;
}

bool dnk_op_is_primitive(const dnk_op *op) {
    const dnk_op *const *row = model_ops;
    while (*row && *row != op) row++;
    return !*row;
}
