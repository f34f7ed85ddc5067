#include "ops/movement.h"

const dnk_op *const dnk_movement_ops[] = {
    &dnk_op_concat,     &dnk_op_dims,      &dnk_op_expand, &dnk_op_gather, &dnk_op_gather_elements,
    &dnk_op_gather_nd,  &dnk_op_non_zero,  &dnk_op_pad,    &dnk_op_range,  &dnk_op_reshape,
    &dnk_op_scatter_nd, &dnk_op_shape,     &dnk_op_size,   &dnk_op_slice,  &dnk_op_split,
    &dnk_op_tile,       &dnk_op_transpose, &dnk_op_trilu,  NULL,
};
