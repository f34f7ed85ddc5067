/* Rules for matrix products, and for quantization. */
#include "export/plain/lowering.h"
#include "ops/element.h"
#include "ops/math/operands.h"

/* ---- MatMul ---- */

/* Operand `side` as [batch..., rows, columns], with zeros in the padding of its inner axis. Both operands need them:
 * the other's padding may be NaN. */
static dnk_cell *factor(dnk_lowering *l, const dnk_node *node, size_t side, dnk_cell *x, size_t batch_rank) {
    const dnk_type *type = &node->inputs[side]->type;
    const dnk_type *a = &node->inputs[0]->type;
    const dnk_type *b = &node->inputs[1]->type;
    const size_t depth = dnk_min(dnk_lower_capacity(l, a->dims[a->rank - 1]),
                                 dnk_lower_capacity(l, b->dims[b->rank > 1 ? b->rank - 2 : 0]));
    const size_t inner = type->rank > 1 ? type->rank - 1 - side : 0;
    x = dnk_lower_fill(l, dnk_cell_resize(x, inner, depth, 0), inner, type->dims[inner], 0);
    for (size_t axis = 0; axis + 2 < type->rank; axis++) {
        x = dnk_lower_stretch(l, x, axis, type->dims[axis],
                              node->outputs[0]->type.dims[axis + batch_rank + 2 - type->rank]);
    }
    if (type->rank == 1 && side == 1) x = dnk_cell_view(x, (dnk_extent){2, {depth, 1}});
    return dnk_cell_raise(x, batch_rank + 2);
}

/* As [1 or every batch, rows, columns]. */
static dnk_cell *batched(dnk_cell *x, dnk_extent result) {
    const size_t batch_rank = result.rank - 2;
    result.dims[batch_rank] = x->shape.dims[batch_rank];
    result.dims[batch_rank + 1] = x->shape.dims[batch_rank + 1];
    if (dnk_extent_span(x->shape, 0, batch_rank) > 1) x = dnk_cell_expand(x, result);
    const size_t batches = dnk_extent_span(x->shape, 0, batch_rank);
    return dnk_cell_view(x, (dnk_extent){3, {batches, result.dims[batch_rank], result.dims[batch_rank + 1]}});
}

static dnk_extent product_shape(const dnk_cell *a, const dnk_cell *b) {
    dnk_extent shape = a->shape;
    for (size_t axis = 0; axis + 2 < shape.rank; axis++) {
        shape.dims[axis] = dnk_max(shape.dims[axis], b->shape.dims[axis]);
    }
    shape.dims[shape.rank - 1] = b->shape.dims[shape.rank - 1];
    return shape;
}

/* Of operands of rank 3. */
static dnk_cell *integer_product(dnk_lowering *l, dnk_cell *a, dnk_cell *b) {
    const size_t *left = a->shape.dims;
    const size_t *right = b->shape.dims;
    if (dnk_extent_span(product_shape(a, b), 0, 3) > DNK_MAX_MADE / left[2]) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED,
                         "the NPU multiplies only matrices of floats, and this one is over the limit of %d products "
                         "that are spelled out; export the model with float or MatMulNBits weights",
                         DNK_MAX_MADE);
    }
    dnk_lower_report(l, DNK_FINDING_REWRITE, "for integers, it becomes Mul and sums of pairs");
    a = dnk_cell_view(a, (dnk_extent){4, {left[0], left[1], left[2], 1}});
    b = dnk_cell_view(b, (dnk_extent){4, {right[0], 1, right[1], right[2]}});
    return dnk_cell_reduce("Add", dnk_cell_binary("Mul", a, b), 2);
}

static dnk_cell *multiply(dnk_lowering *l, const dnk_node *node, dnk_cell *a, dnk_cell *b) {
    const size_t batch_rank = dnk_max(dnk_max(a->shape.rank, b->shape.rank), 2) - 2;
    a = factor(l, node, 0, a, batch_rank);
    b = factor(l, node, 1, b, batch_rank);
    const dnk_extent shape = product_shape(a, b);
    if (a->dtype != DNK_F32 || shape.rank > DNK_CELL_RANK) {
        a = batched(a, shape);
        b = batched(b, shape);
    }
    if (a->dtype != DNK_F32) return dnk_cell_view(integer_product(l, a, b), shape);
    const dnk_extent made = product_shape(a, b);
    const size_t *last = b->shape.dims + b->shape.rank - 2;
    /* The HTP has a faster op for one matrix of weights. */
    if (dnk_cell_count(b) == last[0] * last[1]) b = dnk_cell_view(b, (dnk_extent){2, {last[0], last[1]}});
    return dnk_cell_view(DNK_NODE("MatMul", DNK_F32, made, a, b), shape);
}

static dnk_cell *lower_mat_mul(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *operands[2];
    for (size_t side = 0; side < 2; side++) {
        operands[side] = dnk_lower_input(l, node, side);
        dnk_cell *zero = dnk_lower_input(l, node, 2 + side);
        if (!zero) continue;
        const size_t count = dnk_cell_count(zero);
        const dnk_extent shape = {count == 1 ? 0 : 2 - side, {count, 1}};
        operands[side] = dnk_cell_binary("Sub", operands[side], dnk_cell_view(zero, shape));
    }
    return multiply(l, node, operands[0], operands[1]);
}

/* ---- QuantizeLinear and its kin ---- */

/* The scale or zero point in input `index`, ready to be broadcast to input 0. NULL if it is absent. */
static dnk_cell *parameter(dnk_lowering *l, const dnk_node *node, size_t index) {
    const dnk_quantize_attrs *attrs = node->attrs;
    dnk_cell *given = dnk_lower_input(l, node, index);
    if (!given || dnk_cell_count(given) == 1) return given ? dnk_cell_view(given, (dnk_extent){0}) : NULL;
    const dnk_extent whole = dnk_lower_input(l, node, 0)->shape;
    const size_t axis = dnk_axis_index(attrs->axis, whole.rank);
    dnk_cell *places = dnk_cell_iota(&l->net, whole.dims[axis], whole.rank - 1 - axis);
    if (attrs->block_size == 0) return dnk_cell_view(given, places->shape);
    const size_t block = dnk_min((size_t)attrs->block_size, whole.dims[axis]);
    return dnk_cell_gather(given, axis, dnk_cell_with("Div", places, (double)block));
}

static dnk_cell *quantized(dnk_cell *x, dnk_cell *scale, dnk_cell *zero, dnk_dtype dtype) {
    const dnk_range range = dnk_dtype_range(dtype);
    const double reach = dnk_dtype_size(dtype) < sizeof(int32_t) ? (double)(range.high - range.low) : 0x1p31 - 128;
    dnk_cell *steps = dnk_cell_unary("Round", dnk_cell_quotient(dnk_cell_cast(x, DNK_F32), scale));
    dnk_cell *codes = dnk_cell_cast(dnk_cell_clamp(steps, -reach, reach), DNK_I32);
    codes = dnk_cell_within(codes, (dnk_range){-(int64_t)reach, (int64_t)reach});
    if (zero) codes = dnk_cell_binary("Add", codes, zero);
    return dnk_cell_clamp(codes, (double)range.low, (double)range.high);
}

static dnk_cell *lower_quantize(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *scale = parameter(l, node, 1);
    dnk_cell *zero = parameter(l, node, 2);
    dnk_lower_report(l, DNK_FINDING_CAVEAT, "the NPU divides in fp16, so a code may differ in its last places");
    return quantized(dnk_lower_input(l, node, 0), scale, zero, node->outputs[0]->type.dtype);
}

static dnk_cell *lower_dequantize(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *codes = dnk_lower_input(l, node, 0);
    dnk_cell *zero = parameter(l, node, 2);
    dnk_cell *steps = dnk_cell_cast(zero ? dnk_cell_binary("Sub", codes, zero) : codes, DNK_F32);
    return dnk_cell_binary("Mul", steps, parameter(l, node, 1));
}

static dnk_cell *lower_dynamic_quantize(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_cell *all = dnk_cell_flat(dnk_lower_fill_all(l, x, &node->inputs[0]->type, 0));
    dnk_cell *low = dnk_cell_view(dnk_cell_with("Min", dnk_cell_reduce("Min", all, 0), 0), (dnk_extent){0});
    dnk_cell *high = dnk_cell_view(dnk_cell_with("Max", dnk_cell_reduce("Max", all, 0), 0), (dnk_extent){0});
    dnk_cell *step = dnk_cell_with("Div", dnk_cell_binary("Sub", high, low), UINT8_MAX);
    dnk_cell *scale = dnk_cell_where(dnk_cell_binary("Equal", low, high), dnk_cell_like(x, 1), step);
    dnk_cell *zero = quantized(dnk_cell_unary("Neg", low), scale, NULL, DNK_U8);
    dnk_lower_define(l, node->outputs[1], scale);
    dnk_lower_define(l, node->outputs[2], zero);
    dnk_lower_report(l, DNK_FINDING_CAVEAT, "the NPU divides in fp16, so a code may differ in its last places");
    return quantized(x, scale, zero, DNK_U8);
}

/* ---- Weights in blocks ---- */

/* The tensor of a constant input; its data is NULL if the input is absent. */
static dnk_tensor stored(dnk_lowering *l, const dnk_node *node, size_t index) {
    const dnk_value *value = dnk_input(node, index);
    dnk_tensor tensor = {0};
    if (value && (!value->data || !dnk_value_tensor(value, &tensor))) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "its packed weights, scales and zero points must be constants");
    }
    return tensor;
}

/* F32 [K, N] */
static dnk_cell *unpacked(dnk_lowering *l, const dnk_node *node) {
    const dnk_mat_mul_nbits_attrs *attrs = node->attrs;
    const dnk_tensor codes = stored(l, node, DNK_NBITS_B);
    const dnk_tensor scales = stored(l, node, DNK_NBITS_SCALES);
    const dnk_tensor zeros = stored(l, node, DNK_NBITS_ZERO_POINTS);
    const size_t depth = (size_t)attrs->K;
    const size_t channels = (size_t)attrs->N;
    const size_t bits = (size_t)attrs->bits;
    const size_t size = (size_t)attrs->block_size;
    const size_t blocks = dnk_divide_up(depth, size);
    if (!codes.data) dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "it has no weights");
    float *weights = dnk_netlist_alloc(&l->net, depth * channels, sizeof *weights);
    for (size_t i = 0; i < channels * blocks; i++) {
        const size_t channel = i / blocks;
        const size_t block = i % blocks;
        const size_t packed = channel * dnk_round_up(blocks, 8 / bits) + block;
        const double zero = !zeros.data             ? 1U << (bits - 1)
                            : zeros.dtype == DNK_U8 ? dnk_packed_code(zeros.data, packed, bits)
                                                    : dnk_load_real(&zeros, i);
        const double scale = dnk_load_real(&scales, i);
        for (size_t k = 0; k < size && block * size + k < depth; k++) {
            const double code = dnk_packed_code(codes.data, i * size + k, bits);
            weights[(block * size + k) * channels + channel] = (float)(scale * (code - zero));
        }
    }
    dnk_lower_report(l, DNK_FINDING_REWRITE,
                     "its weights are unpacked: the NPU takes only whole blocks of 16 to 256 with packed zero points");
    return dnk_cell_constant(&l->net, DNK_F32, (dnk_extent){2, {depth, channels}}, weights);
}

static dnk_cell *packed_product(dnk_lowering *l, const dnk_node *node, dnk_cell *rows, dnk_extent shape) {
    const dnk_mat_mul_nbits_attrs *attrs = node->attrs;
    const size_t channels = (size_t)attrs->N;
    const size_t blocks = (size_t)(attrs->K / attrs->block_size);
    const dnk_tensor scales = stored(l, node, DNK_NBITS_SCALES);
    const dnk_tensor zeros = stored(l, node, DNK_NBITS_ZERO_POINTS);
    const dnk_extent code_shape = {3, {channels, blocks, (size_t)(attrs->block_size * attrs->bits / 8)}};
    const dnk_extent zero_shape = {2, {channels, dnk_divide_up(blocks * (size_t)attrs->bits, 8)}};
    dnk_cell *inputs[] = {rows, dnk_cell_constant(&l->net, DNK_U8, code_shape, stored(l, node, DNK_NBITS_B).data),
                          dnk_cell_constant(&l->net, scales.dtype, (dnk_extent){2, {channels, blocks}}, scales.data),
                          zeros.data ? dnk_cell_constant(&l->net, DNK_U8, zero_shape, zeros.data) : NULL};
    inputs[DNK_NBITS_SCALES] = dnk_cell_cast(inputs[DNK_NBITS_SCALES], DNK_F32);
    dnk_cell *y = dnk_cell_node("MatMulNBits", DNK_F32, shape, inputs, zeros.data ? 4 : 3);
    y->domain = "com.microsoft";
    dnk_cell_set_int(dnk_cell_set_int(y, "K", attrs->K), "N", attrs->N);
    return dnk_cell_set_int(dnk_cell_set_int(y, "bits", attrs->bits), "block_size", attrs->block_size);
}

static dnk_cell *lower_mat_mul_nbits(dnk_lowering *l, const dnk_node *node) {
    const dnk_mat_mul_nbits_attrs *attrs = node->attrs;
    const dnk_value *zeros = dnk_input(node, DNK_NBITS_ZERO_POINTS);
    dnk_cell *a = dnk_lower_input(l, node, DNK_NBITS_A);
    const size_t last = a->shape.rank - 1;
    dnk_extent shape = {3, {1, dnk_extent_span(a->shape, 0, last), (size_t)attrs->K}};
    dnk_cell *rows = dnk_cell_view(dnk_cell_resize(a, last, (size_t)attrs->K, 0), shape);
    shape.dims[2] = (size_t)attrs->N;
    const bool accepted = attrs->K % attrs->block_size == 0 && attrs->block_size >= 16 && attrs->block_size <= 256 &&
                          (!zeros || zeros->type.dtype == DNK_U8);
    dnk_cell *y =
        accepted ? packed_product(l, node, rows, shape) : DNK_NODE("MatMul", DNK_F32, shape, rows, unpacked(l, node));
    dnk_cell *bias = dnk_lower_input(l, node, DNK_NBITS_BIAS);
    if (bias) y = dnk_cell_binary("Add", y, dnk_cell_flat(bias));
    return dnk_cell_view(y, dnk_lower_extent(l, &node->outputs[0]->type));
}

/* The op's own kernel unpacks the table, by gathering all of it. */
static dnk_cell *lower_gather_quantized(dnk_lowering *l, const dnk_node *node) {
    enum { DATA, INDICES, SCALES, ZERO_POINTS, INPUTS };
    const dnk_gather_quantized_attrs *attrs = node->attrs;
    const dnk_tensor data = stored(l, node, DATA);
    const dnk_tensor scales = stored(l, node, SCALES);
    const dnk_tensor zeros = stored(l, node, ZERO_POINTS);
    dnk_extent shape = dnk_lower_extent(l, &node->inputs[DATA]->type);
    shape.dims[shape.rank - 1] *= 8 / (size_t)attrs->bits;
    const size_t axis = dnk_axis_index(attrs->gather_axis, shape.rank);
    if (dnk_tensor_count(&data) == 0) dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "its table is empty");
    const dnk_tensor all = {
        DNK_I32, 1, {shape.dims[axis]}, .data = (void *)dnk_cell_iota(&l->net, shape.dims[axis], 0)->data};
    dnk_cell *table = dnk_cell_new(&l->net, scales.dtype, shape);
    dnk_tensor result = {scales.dtype, 1, {dnk_cell_count(table)}, .data = NULL};
    table->data = result.data = dnk_netlist_alloc(&l->net, result.dims[0], dnk_dtype_size(scales.dtype));
    const dnk_tensor *inputs[] = {&data, &all, &scales, zeros.data ? &zeros : NULL};
    node->op->reference(&(dnk_call){attrs, inputs, INPUTS, (const dnk_tensor *[]){&result}, .output_count = 1}, NULL);
    const dnk_dim *size = dnk_dim_constant(l->graph->dims, (int64_t)shape.dims[axis]);
    return dnk_lower_take(l, dnk_cell_cast(table, DNK_F32), axis, size, dnk_lower_input(l, node, INDICES));
}

const dnk_lowering_rule dnk_product_rules[] = {
    {&dnk_op_dequantize_linear, lower_dequantize, "it becomes float arithmetic"},
    {&dnk_op_dynamic_quantize_linear, lower_dynamic_quantize, "it becomes float arithmetic"},
    {&dnk_op_gather_block_quantized, lower_gather_quantized, "it becomes a Gather from the unpacked table"},
    {&dnk_op_mat_mul, lower_mat_mul, NULL},
    {&dnk_op_mat_mul_integer, lower_mat_mul, NULL},
    {&dnk_op_mat_mul_nbits, lower_mat_mul_nbits, NULL},
    {&dnk_op_quantize_linear, lower_quantize, "it becomes float arithmetic"},
    {0},
};
