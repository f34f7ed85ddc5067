/* The routines of ops that work on one row at a time, where fusion has left them alone. */
#include <math.h>

#include "backend/opencl/routine.h"
#include "base/size.h"

enum { LANES = 64, WORK_OF_ELEMENT = 8 };

/* Completes a launch, whose work-groups each take `run` elements of a row of the result, and adds it. */
static dnk_status add_rowwise(dnk_cl_builder *builder, const char *name, const dnk_cl_shape *result, size_t run,
                              dnk_cl_launch launch, dnk_error *err) {
    launch.function = (dnk_cl_function){"rowwise.cl", NULL, name};
    launch.rows = result->rows;
    launch.local[0] = LANES;
    launch.grid = (dnk_cl_grid){{dnk_divide_up(result->width, run)}, WORK_OF_ELEMENT * run};
    launch.row_axis = 1;
    launch.tile_rows = 1;
    return dnk_cl_add_launch(builder, &launch, err);
}

static dnk_cl_arg input(const dnk_node *node, size_t index) {
    return dnk_cl_value(dnk_input(node, index));
}

static dnk_status build_select_rows(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    dnk_cl_shape x;
    dnk_cl_shape y;
    DNK_TRY(dnk_cl_shape_of(builder, node->inputs[0], &x, err));
    DNK_TRY(dnk_cl_shape_of(builder, node->outputs[0], &y, err));
    /* The kernel cannot report a row that is out of range, so it takes only those that the step makes. */
    const dnk_graph *graph = builder->graph;
    if (x.rows != DNK_CL_NEW || node->inputs[1] != dnk_port_find(graph->inputs, graph->input_count, "rows")) {
        return dnk_fail(err, DNK_UNSUPPORTED, "it selects other rows than the wanted ones among the step's tokens");
    }
    const dnk_cl_launch launch = {
        DNK_CL_ARGS(input(node, 0), input(node, 1), dnk_cl_value(node->outputs[0]), dnk_cl_uint(y.width))};
    return add_rowwise(builder, "select_rows", &y, LANES, launch, err);
}

static dnk_status build_pairwise(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    dnk_cl_shape y;
    DNK_TRY(dnk_cl_shape_of(builder, node->outputs[0], &y, err));
    const dnk_cl_launch launch = {DNK_CL_ARGS(input(node, 0), input(node, 1), dnk_cl_value(node->outputs[0]),
                                              dnk_cl_uint(y.width), dnk_cl_uint(node->op == &dnk_op_gate))};
    return add_rowwise(builder, "pairwise", &y, LANES, launch, err);
}

static dnk_status build_rescale(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    const bool caps = node->op == &dnk_op_soft_cap;
    const float operand =
        caps ? ((const dnk_soft_cap_attrs *)node->attrs)->cap : ((const dnk_scale_attrs *)node->attrs)->factor;
    dnk_cl_shape y;
    DNK_TRY(dnk_cl_shape_of(builder, node->outputs[0], &y, err));
    const dnk_cl_launch launch = {DNK_CL_ARGS(input(node, 0), dnk_cl_value(node->outputs[0]), dnk_cl_uint(y.width),
                                              dnk_cl_float(operand), dnk_cl_uint(caps))};
    return add_rowwise(builder, "rescale", &y, LANES, launch, err);
}

static dnk_status build_activation(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    const int64_t kind = ((const dnk_activation_attrs *)node->attrs)->kind;
    dnk_cl_shape y;
    DNK_TRY(dnk_cl_shape_of(builder, node->outputs[0], &y, err));
    /* (1 + tanh(u)) / 2 is sigmoid(2u). */
    const float linear = kind == DNK_SILU ? 1 : kind == DNK_GELU_TANH ? 2 * sqrtf((float)M_2_PI) : 0;
    const float cubic = kind == DNK_GELU_TANH ? linear * 0.044715F : 0;
    const dnk_cl_launch launch = {DNK_CL_ARGS(input(node, 0), dnk_cl_value(node->outputs[0]), dnk_cl_uint(y.width),
                                              dnk_cl_float(linear), dnk_cl_float(cubic))};
    return add_rowwise(builder, "activation", &y, LANES, launch, err);
}

static dnk_status build_rope_angles(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    const dnk_rope_angles_attrs *attrs = node->attrs;
    dnk_cl_shape y;
    DNK_TRY(dnk_cl_shape_of(builder, node->outputs[0], &y, err));
    const dnk_cl_launch launch = {DNK_CL_ARGS(input(node, 0), input(node, 1), dnk_cl_value(node->outputs[0]),
                                              dnk_cl_value(node->outputs[1]), dnk_cl_uint(y.width),
                                              dnk_cl_float(attrs->scale))};
    return add_rowwise(builder, "rope_angles", &y, LANES, launch, err);
}

static dnk_status build_rope(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    const dnk_rope_attrs *attrs = node->attrs;
    dnk_cl_shape angles;
    dnk_cl_shape y;
    DNK_TRY(dnk_cl_shape_of(builder, node->inputs[1], &angles, err));
    DNK_TRY(dnk_cl_shape_of(builder, node->outputs[0], &y, err));
    const dnk_cl_launch launch = {DNK_CL_ARGS(
        input(node, 0), input(node, 1), input(node, 2), dnk_cl_value(node->outputs[0]), dnk_cl_uint(y.width),
        dnk_cl_uint((size_t)attrs->head_size), dnk_cl_uint(angles.width), dnk_cl_uint(attrs->interleaved != 0))};
    return add_rowwise(builder, "rope", &y, LANES, launch, err);
}

static dnk_status build_norm(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    const dnk_norm_attrs *attrs = node->attrs;
    const size_t size = (size_t)dnk_dim_range(node->inputs[1]->type.dims[0]).high;
    dnk_cl_shape y;
    DNK_TRY(dnk_cl_shape_of(builder, node->outputs[0], &y, err));
    const dnk_cl_launch launch = {DNK_CL_ARGS(input(node, 0), input(node, 1), input(node, 2),
                                              dnk_cl_value(node->outputs[0]), dnk_cl_uint(y.width), dnk_cl_uint(size),
                                              dnk_cl_uint(node->op == &dnk_op_layer_norm),
                                              dnk_cl_uint(dnk_input(node, 2) != NULL), dnk_cl_float(attrs->epsilon))};
    return add_rowwise(builder, "norm", &y, size, launch, err);
}

const dnk_cl_routine dnk_cl_select_rows = {&dnk_op_select_rows, build_select_rows};
const dnk_cl_routine dnk_cl_residual = {&dnk_op_residual, build_pairwise};
const dnk_cl_routine dnk_cl_gate = {&dnk_op_gate, build_pairwise};
const dnk_cl_routine dnk_cl_scale = {&dnk_op_scale, build_rescale};
const dnk_cl_routine dnk_cl_soft_cap = {&dnk_op_soft_cap, build_rescale};
const dnk_cl_routine dnk_cl_activation = {&dnk_op_activation, build_activation};
const dnk_cl_routine dnk_cl_rope_angles = {&dnk_op_rope_angles, build_rope_angles};
const dnk_cl_routine dnk_cl_rope = {&dnk_op_rope, build_rope};
const dnk_cl_routine dnk_cl_rms_norm = {&dnk_op_rms_norm, build_norm};
const dnk_cl_routine dnk_cl_layer_norm = {&dnk_op_layer_norm, build_norm};
