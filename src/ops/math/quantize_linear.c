/* QuantizeLinear = saturate(round(x / scale) + zero_point), and DequantizeLinear = (x - zero_point) * scale. */
#include <inttypes.h>
#include <math.h>

#include "base/size.h"
#include "graph/print.h"
#include "ops/math/operands.h"

enum { X, SCALE, ZERO_POINT };
enum { CODES = DNK_BYTES | 1 << DNK_I16 | 1 << DNK_U16 | 1 << DNK_I32 | 1 << DNK_U32 };

/* Input `index` is the scale or the zero point. The kernel compares no sizes, so they must be the same expressions. */
static dnk_status check_parameter(dnk_graph *graph, const dnk_node *node, size_t index, dnk_error *err) {
    const dnk_quantize_attrs *attrs = node->attrs;
    const dnk_value *parameter = dnk_input(node, index);
    dnk_dims *dims = graph->dims;
    if (attrs->block_size < 0) return dnk_fail(err, DNK_INVALID_MODEL, "block_size is %" PRId64, attrs->block_size);
    if (!parameter || dnk_dim_is(dnk_type_count(dims, &parameter->type), 1)) return DNK_OK;

    dnk_type expected = node->inputs[X]->type;
    size_t axis = 0;
    DNK_TRY(dnk_resolve_axis(attrs->axis, expected.rank, &axis, err));
    if (attrs->block_size == 0) {
        expected = (dnk_type){.rank = 1, .dims = {expected.dims[axis]}};
    } else {
        const dnk_dim *padded = dnk_dim_add(dims, expected.dims[axis], dnk_dim_constant(dims, attrs->block_size - 1));
        expected.dims[axis] = dnk_dim_div(dims, padded, dnk_dim_constant(dims, attrs->block_size));
    }
    expected.dtype = parameter->type.dtype;
    if (dnk_type_equal(&parameter->type, &expected)) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "input %zu is %s, not one number or %s", index,
                    dnk_type_show(graph, &parameter->type).text, dnk_type_show(graph, &expected).text);
}

static dnk_status infer_result(dnk_graph *graph, dnk_node *node, dnk_dtype dtype, dnk_error *err) {
    node->outputs[0]->type = node->inputs[X]->type;
    node->outputs[0]->type.dtype = dtype;
    DNK_TRY(dnk_expect_dtype(node, SCALE, DNK_NARROW_FLOATS, err));
    DNK_TRY(check_parameter(graph, node, SCALE, err));
    return check_parameter(graph, node, ZERO_POINT, err);
}

static dnk_status infer_quantize(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_value *zero = dnk_input(node, ZERO_POINT);
    DNK_TRY(dnk_expect_dtype(node, X, DNK_NARROW_FLOATS | 1 << DNK_I32, err));
    DNK_TRY(dnk_expect_dtype(node, ZERO_POINT, CODES, err));
    return infer_result(graph, node, zero ? zero->type.dtype : DNK_U8, err);
}

static dnk_status infer_dequantize(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_dtype(node, X, CODES, err));
    DNK_TRY(dnk_expect_dtype(node, ZERO_POINT, 1U << node->inputs[X]->type.dtype, err));
    return infer_result(graph, node, node->inputs[SCALE]->type.dtype, err);
}

/* Finds the scale or the zero point of each element of x. */
typedef struct parameters {
    const dnk_tensor *tensor; /* NULL stands for zeros. */
    dnk_lines lines;          /* Of x; there are none if one number serves all of it. */
    size_t block_size;
} parameters;

static parameters parameters_of(const dnk_call *call, size_t input) {
    const dnk_quantize_attrs *attrs = call->attrs;
    const dnk_tensor *x = call->inputs[X];
    parameters result = {.tensor = dnk_call_input(call, input), .block_size = (size_t)attrs->block_size};
    if (result.tensor && dnk_tensor_count(result.tensor) > 1) {
        result.lines = dnk_lines_of(x, dnk_axis_index(attrs->axis, x->rank));
    }
    return result;
}

static double parameter_at(const parameters *p, size_t index) {
    if (!p->tensor) return 0;
    if (p->lines.count == 0) return dnk_load_real(p->tensor, 0);
    const size_t outer = index / p->lines.stride / p->lines.length;
    const size_t along = index / p->lines.stride % p->lines.length;
    if (p->block_size == 0) return dnk_load_real(p->tensor, along);
    const size_t block = outer * dnk_divide_up(p->lines.length, p->block_size) + along / p->block_size;
    return dnk_load_real(p->tensor, block * p->lines.stride + index % p->lines.stride);
}

static dnk_status quantize(const dnk_call *call, dnk_error *err) {
    (void)err;
    const parameters scales = parameters_of(call, SCALE);
    const parameters zeros = parameters_of(call, ZERO_POINT);
    const dnk_range range = dnk_dtype_range(call->outputs[0]->dtype);
    const size_t count = dnk_tensor_count(call->inputs[X]);
    for (size_t i = 0; i < count; i++) {
        /* The quotient has the scale's precision, which decides the ties. */
        const double quotient = dnk_load_real(call->inputs[X], i) / parameter_at(&scales, i);
        const double code = nearbyint(dnk_round_to(call->inputs[SCALE]->dtype, quotient)) + parameter_at(&zeros, i);
        dnk_store_real(call->outputs[0], i, fmin(fmax(code, (double)range.low), (double)range.high));
    }
    return DNK_OK;
}

static dnk_status dequantize(const dnk_call *call, dnk_error *err) {
    (void)err;
    const parameters scales = parameters_of(call, SCALE);
    const parameters zeros = parameters_of(call, ZERO_POINT);
    const size_t count = dnk_tensor_count(call->inputs[X]);
    for (size_t i = 0; i < count; i++) {
        const double steps = dnk_load_real(call->inputs[X], i) - parameter_at(&zeros, i);
        dnk_store_real(call->outputs[0], i, steps * parameter_at(&scales, i));
    }
    return DNK_OK;
}

static const dnk_field fields[] = {
    DNK_FIELD(dnk_quantize_attrs, axis, INT), DNK_FIELD(dnk_quantize_attrs, block_size, INT), {0}};
static const dnk_quantize_attrs defaults = {.axis = 1};

const dnk_op dnk_op_quantize_linear = {.name = "QuantizeLinear",
                                       .min_inputs = 2,
                                       .max_inputs = 3,
                                       .fields = fields,
                                       .attrs_size = sizeof defaults,
                                       .defaults = &defaults,
                                       .infer = infer_quantize,
                                       .reference = quantize};
const dnk_op dnk_op_dequantize_linear = {.name = "DequantizeLinear",
                                         .min_inputs = 2,
                                         .max_inputs = 3,
                                         .fields = fields,
                                         .attrs_size = sizeof defaults,
                                         .defaults = &defaults,
                                         .infer = infer_dequantize,
                                         .reference = dequantize};
