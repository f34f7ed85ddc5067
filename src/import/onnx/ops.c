/* The ops that need no expansion: a row for each, and a function for those that differ from a primitive. */
#include "import/onnx/importer.h"
#include "ops/infer.h"
#include "ops/math.h"
#include "ops/movement.h"

/* ---- Constants ---- */

static dnk_value *constant_of(dnk_onnx_call *call, dnk_dtype dtype, size_t rank, const void *items, size_t count) {
    const dnk_tensor tensor = {
        dtype, rank, {count}, .data = dnk_graph_copy(call->graph, items, count, dnk_dtype_size(dtype))};
    return tensor.data ? dnk_graph_constant(call->graph, call->name, &tensor) : NULL;
}

static dnk_value *constant_value(dnk_onnx_call *call) {
    const dnk_onnx_attribute *given = dnk_onnx_take(call, "value", DNK_ONNX_TENSOR);
    if (given) return dnk_onnx_constant(call->scope->importer, call->name, given->tensor);
    given = dnk_onnx_take(call, "value_int", DNK_ONNX_INT);
    if (given) return constant_of(call, DNK_I64, 0, &given->integer, 1);
    given = dnk_onnx_take(call, "value_ints", DNK_ONNX_INTS);
    if (given) return constant_of(call, DNK_I64, 1, given->items, given->count);
    given = dnk_onnx_take(call, "value_float", DNK_ONNX_FLOAT);
    if (given) return constant_of(call, DNK_F32, 0, &given->real, 1);
    given = dnk_onnx_take(call, "value_floats", DNK_ONNX_FLOATS);
    return given ? constant_of(call, DNK_F32, 1, given->items, given->count) : NULL;
}

static void build_constant(dnk_onnx_call *call) {
    if (dnk_onnx_expect_inputs(call, 0, 0)) call->outputs[0] = constant_value(call);
}

static void build_constant_of_shape(dnk_onnx_call *call) {
    dnk_onnx_importer *importer = call->scope->importer;
    const dnk_onnx_attribute *given = dnk_onnx_take(call, "value", DNK_ONNX_TENSOR);
    dnk_value *value =
        given ? dnk_onnx_constant(importer, call->name, given->tensor) : dnk_scalar(call->graph, DNK_F32, 0);
    if (dnk_onnx_four_bit(importer, value)) dnk_onnx_refuse(call, DNK_UNSUPPORTED, "a 4-bit value is not supported");
    if (!dnk_onnx_expect_inputs(call, 1, 1) || !value) return;
    call->outputs[0] = DNK_FOLD(call->graph, &dnk_op_expand, call->name, NULL,
                                dnk_reshape_to(call->graph, value, 0, value->type.dims), call->inputs[0]);
}

/* ---- Other spellings of Reshape ---- */

static void build_identity(dnk_onnx_call *call) {
    if (dnk_onnx_expect_inputs(call, 1, 1)) call->outputs[0] = call->inputs[0];
}

static void build_squeeze(dnk_onnx_call *call) {
    if (!dnk_onnx_expect_inputs(call, 1, 2)) return;
    call->outputs[0] = dnk_squeeze(call->graph, call->name, call->inputs[0], call->inputs[1]);
}

static void build_unsqueeze(dnk_onnx_call *call) {
    if (!dnk_onnx_expect_inputs(call, 2, 2)) return;
    call->outputs[0] = dnk_unsqueeze(call->graph, call->name, call->inputs[0], call->inputs[1]);
}

static void build_flatten(dnk_onnx_call *call) {
    if (!dnk_onnx_expect_inputs(call, 1, 1)) return;
    call->outputs[0] = dnk_flatten(call->graph, call->name, call->inputs[0], dnk_onnx_take_int(call, "axis", 1));
}

/* ---- Casts ---- */

static void cast_to(dnk_onnx_call *call, dnk_dtype dtype) {
    /* These two matter only to 8-bit floats. */
    dnk_onnx_take(call, "saturate", DNK_ONNX_INT);
    dnk_onnx_take(call, "round_mode", DNK_ONNX_STRING);
    if (call->scope->importer->widen) dtype = dnk_onnx_widened(dtype);
    call->outputs[0] = dnk_cast(call->graph, call->name, call->inputs[0], dtype);
}

static void build_cast(dnk_onnx_call *call) {
    const int64_t to = dnk_onnx_take_int(call, "to", 0);
    dnk_dtype dtype = DNK_F32;
    if (!dnk_onnx_dtype(to, &dtype)) {
        dnk_onnx_refuse(call, DNK_UNSUPPORTED, "the element type %s is not supported", dnk_onnx_type_name(to));
    }
    if (dnk_onnx_expect_inputs(call, 1, 1)) cast_to(call, dtype);
}

static void build_cast_like(dnk_onnx_call *call) {
    if (dnk_onnx_expect_inputs(call, 2, 2)) cast_to(call, call->inputs[1]->type.dtype);
}

/* ---- Primitives with a difference ---- */

/* Before opset 13, it works on all the axes from `axis` on as one. */
static void build_softmax(dnk_onnx_call *call) {
    if (!dnk_onnx_expect_inputs(call, 1, 1)) return;
    dnk_value *x = call->inputs[0];
    const dnk_softmax_attrs attrs = {dnk_onnx_take_int(call, "axis", call->opset < 13 ? 1 : -1)};
    size_t axis = 0;
    if (call->opset >= 13 || dnk_resolve_axis(attrs.axis, x->type.rank, &axis, NULL) != DNK_OK ||
        axis + 1 == x->type.rank) {
        dnk_onnx_emit(call, &dnk_op_softmax, &attrs);
        return;
    }
    dnk_value *rows = dnk_flatten(call->graph, call->name, x, attrs.axis);
    rows = DNK_FOLD(call->graph, &dnk_op_softmax, call->name, NULL, rows);
    if (rows) call->outputs[0] = dnk_reshape_to(call->graph, rows, x->type.rank, x->type.dims);
}

/* The kernel computes 16-bit floats in a wider type, which is what the default stash_type, FLOAT, asks for. */
static void build_range(dnk_onnx_call *call) {
    if (dnk_onnx_take_int(call, "stash_type", 1) != 1) {
        dnk_onnx_refuse(call, DNK_UNSUPPORTED, "a stash_type other than FLOAT is not supported");
    }
    dnk_onnx_emit(call, &dnk_op_range, NULL);
}

static void build_gather_quantized(dnk_onnx_call *call) {
    enum { DATA, ZERO_POINTS = 3 };
    dnk_gather_quantized_attrs *attrs = dnk_onnx_fill(call, &dnk_op_gather_block_quantized);
    if (!attrs || !dnk_onnx_expect_inputs(call, 3, 4)) return;
    const dnk_onnx_tensor *data = dnk_onnx_four_bit(call->scope->importer, call->inputs[DATA]);
    const dnk_onnx_tensor *zeros = dnk_onnx_four_bit(call->scope->importer, call->inputs[ZERO_POINTS]);
    attrs->storage = !data ? DNK_CODES_UINT8 : data->type == DNK_ONNX_INT4 ? DNK_CODES_INT4 : DNK_CODES_UINT4;
    if (data && (data->rank == 0 || data->dims[data->rank - 1] % 2)) {
        dnk_onnx_refuse(call, DNK_UNSUPPORTED, "4-bit data with an odd last axis is not supported");
    }
    if (call->inputs[ZERO_POINTS] && (data ? data->type : 0) != (zeros ? zeros->type : 0)) {
        dnk_onnx_refuse(call, DNK_INVALID_MODEL, "its data and its zero points differ in element type");
    }
    dnk_onnx_emit(call, &dnk_op_gather_block_quantized, attrs);
}

/* ---- The tables ---- */

static const dnk_onnx_op standard[] = {
    {"Abs", 6, .op = &dnk_op_abs},
    {"Add", 7, .op = &dnk_op_add},
    {"And", 7, .op = &dnk_op_and},
    {"ArgMax", 1, .op = &dnk_op_arg_max},
    {"Cast", 6, .build = build_cast},
    {"CastLike", 15, .build = build_cast_like},
    {"Ceil", 6, .op = &dnk_op_ceil},
    {"Clip", 6, .op = &dnk_op_clip, .inputs_since = 11, .moved = {"min", "max"}},
    {"Concat", 4, .op = &dnk_op_concat},
    {"Constant", 1, .build = build_constant},
    {"ConstantOfShape", 9, .build = build_constant_of_shape},
    {"Cos", 7, .op = &dnk_op_cos},
    {"CumSum", 11, .op = &dnk_op_cum_sum},
    {"Div", 7, .op = &dnk_op_div},
    {"DynamicQuantizeLinear", 11, .op = &dnk_op_dynamic_quantize_linear},
    {"Equal", 7, .op = &dnk_op_equal},
    {"Erf", 9, .op = &dnk_op_erf},
    {"Exp", 6, .op = &dnk_op_exp},
    {"Expand", 8, .op = &dnk_op_expand},
    {"Flatten", 1, .build = build_flatten},
    {"Floor", 6, .op = &dnk_op_floor},
    {"Gather", 1, .op = &dnk_op_gather},
    {"GatherElements", 11, .op = &dnk_op_gather_elements},
    {"GatherND", 11, .op = &dnk_op_gather_nd},
    {"Greater", 7, .op = &dnk_op_greater},
    {"GreaterOrEqual", 12, .op = &dnk_op_greater_or_equal},
    {"Identity", 1, .build = build_identity},
    {"If", 1, .build = dnk_onnx_build_if},
    {"IsInf", 10, .op = &dnk_op_is_inf},
    {"IsNaN", 9, .op = &dnk_op_is_nan},
    {"Less", 7, .op = &dnk_op_less},
    {"LessOrEqual", 12, .op = &dnk_op_less_or_equal},
    {"MatMul", 1, .op = &dnk_op_mat_mul},
    {"MatMulInteger", 10, .op = &dnk_op_mat_mul_integer},
    {"Max", 6, .op = &dnk_op_max},
    {"Min", 6, .op = &dnk_op_min},
    {"Mod", 10, .op = &dnk_op_mod},
    {"Mul", 7, .op = &dnk_op_mul},
    {"Neg", 6, .op = &dnk_op_neg},
    {"NonZero", 9, .op = &dnk_op_non_zero},
    {"Not", 1, .op = &dnk_op_not},
    {"Or", 7, .op = &dnk_op_or},
    {"Pad", 2, .op = &dnk_op_pad, .inputs_since = 11, .moved = {"pads", "value"}},
    {"Pow", 7, .op = &dnk_op_pow},
    {"Range", 11, .build = build_range},
    {"Reciprocal", 6, .op = &dnk_op_reciprocal},
    {"ReduceLogSumExp", 1, .op = &dnk_op_reduce_log_sum_exp, .inputs_since = 18, .moved = {"axes"}},
    {"ReduceMax", 1, .op = &dnk_op_reduce_max, .inputs_since = 18, .moved = {"axes"}},
    {"ReduceMean", 1, .op = &dnk_op_reduce_mean, .inputs_since = 18, .moved = {"axes"}},
    {"ReduceMin", 1, .op = &dnk_op_reduce_min, .inputs_since = 18, .moved = {"axes"}},
    {"ReduceProd", 1, .op = &dnk_op_reduce_prod, .inputs_since = 18, .moved = {"axes"}},
    {"ReduceSum", 1, .op = &dnk_op_reduce_sum, .inputs_since = 13, .moved = {"axes"}},
    {"Relu", 6, .op = &dnk_op_relu},
    {"Reshape", 5, .op = &dnk_op_reshape},
    {"Round", 11, .op = &dnk_op_round},
    {"Shape", 1, .op = &dnk_op_shape},
    {"Sigmoid", 6, .op = &dnk_op_sigmoid},
    {"Sign", 9, .op = &dnk_op_sign},
    {"Sin", 7, .op = &dnk_op_sin},
    {"Size", 1, .op = &dnk_op_size},
    {"Slice", 1, .op = &dnk_op_slice, .inputs_since = 10, .moved = {"starts", "ends", "axes"}},
    {"Softmax", 1, .build = build_softmax},
    {"Softplus", 1, .op = &dnk_op_softplus},
    {"Split", 2, .op = &dnk_op_split, .inputs_since = 13, .moved = {"split"}},
    {"Sqrt", 6, .op = &dnk_op_sqrt},
    {"Squeeze", 1, .build = build_squeeze, .inputs_since = 13, .moved = {"axes"}},
    {"Sub", 7, .op = &dnk_op_sub},
    {"Sum", 6, .op = &dnk_op_sum},
    {"Tanh", 6, .op = &dnk_op_tanh},
    {"Tile", 6, .op = &dnk_op_tile},
    {"Transpose", 1, .op = &dnk_op_transpose},
    {"Trilu", 14, .op = &dnk_op_trilu},
    {"Unsqueeze", 1, .build = build_unsqueeze, .inputs_since = 13, .moved = {"axes"}},
    {"Where", 9, .op = &dnk_op_where},
    {"Xor", 7, .op = &dnk_op_xor},
    {0},
};

static const dnk_onnx_op contrib[] = {
    {"GatherBlockQuantized", 1, .build = build_gather_quantized},
    {"MatMulNBits", 1, .op = &dnk_op_mat_mul_nbits},
    {0},
};

const dnk_onnx_op *dnk_onnx_op_find(const char *domain, const char *op_type) {
    if (domain[0] && strcmp(domain, DNK_ONNX_CONTRIB) != 0) return NULL;
    for (const dnk_onnx_op *row = domain[0] ? contrib : standard; row->op_type; row++) {
        if (strcmp(row->op_type, op_type) == 0) return row;
    }
    return NULL;
}
