/* GatherBlockQuantized. Unlike Gather, it answers an index that is out of range with zeros. */
#include "base/size.h"
#include "graph/print.h"
#include "ops/math/operands.h"

enum { DATA, INDICES, SCALES, ZERO_POINTS };

/* `codes` is the type of the data, with its last axis counted in codes. */
static dnk_status check_scales(dnk_graph *graph, const dnk_node *node, const dnk_type *codes, dnk_error *err) {
    const dnk_gather_quantized_attrs *attrs = node->attrs;
    const dnk_type *scales = &node->inputs[SCALES]->type;
    dnk_dims *dims = graph->dims;
    size_t axis = 0;
    DNK_TRY(dnk_resolve_axis(attrs->quantize_axis, codes->rank, &axis, err));
    DNK_TRY(dnk_expect_dtype(node, SCALES, DNK_NARROW_FLOATS, err));
    DNK_TRY(dnk_expect_dtype(node, ZERO_POINTS, 1 << DNK_U8, err));

    dnk_type expected = *codes;
    const dnk_dim *padded = dnk_dim_add(dims, codes->dims[axis], dnk_dim_constant(dims, attrs->block_size - 1));
    expected.dtype = scales->dtype;
    expected.dims[axis] = dnk_dim_div(dims, padded, dnk_dim_constant(dims, attrs->block_size));
    dnk_tensor fixed;
    if (!dnk_type_equal(scales, &expected) || !dnk_value_tensor(node->inputs[SCALES], &fixed)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the scales are %s, not %s of a fixed shape",
                        dnk_type_show(graph, scales).text, dnk_type_show(graph, &expected).text);
    }
    const size_t per_byte = 8 / (size_t)attrs->bits;
    const size_t bytes = attrs->storage == DNK_CODES_UINT8
                             ? dnk_tensor_rows(&fixed) * dnk_divide_up(dnk_tensor_width(&fixed), per_byte)
                             : dnk_divide_up(dnk_tensor_count(&fixed), per_byte);
    return dnk_expect_count(graph, node, ZERO_POINTS, bytes, err);
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_gather_quantized_attrs *attrs = node->attrs;
    const dnk_type *indices = &node->inputs[INDICES]->type;
    dnk_type codes = node->inputs[DATA]->type;
    size_t along = 0;
    DNK_TRY(dnk_expect_packing(attrs->bits, attrs->block_size, err));
    if (attrs->storage < DNK_CODES_UINT8 || attrs->storage > DNK_CODES_INT4 ||
        (attrs->storage != DNK_CODES_UINT8 && attrs->bits != 4)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "bits does not suit the type of the data");
    }
    DNK_TRY(dnk_expect_dtype(node, DATA, 1 << DNK_U8, err));
    DNK_TRY(dnk_expect_dtype(node, INDICES, 1 << DNK_I32 | 1 << DNK_I64, err));
    DNK_TRY(dnk_resolve_axis(attrs->gather_axis, codes.rank, &along, err));
    if (codes.rank - 1 + indices->rank > DNK_MAX_RANK) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the result is over the limit of %d axes", DNK_MAX_RANK);
    }
    const dnk_dim **width = &codes.dims[codes.rank - 1];
    *width = dnk_dim_mul(graph->dims, *width, dnk_dim_constant(graph->dims, 8 / attrs->bits));

    dnk_type result = {.dtype = node->inputs[SCALES]->type.dtype};
    for (size_t axis = 0; axis < codes.rank; axis++) {
        if (axis != along) result.dims[result.rank++] = codes.dims[axis];
        for (size_t i = 0; axis == along && i < indices->rank; i++) result.dims[result.rank++] = indices->dims[i];
    }
    node->outputs[0]->type = result;
    return check_scales(graph, node, &codes, err);
}

static int code_at(const dnk_gather_quantized_attrs *attrs, const dnk_tensor *packed, size_t index) {
    const int code = (int)dnk_packed_code(packed->data, index, (size_t)attrs->bits);
    return attrs->storage == DNK_CODES_INT4 && code > 7 ? code - 16 : code;
}

static int zero_point(const dnk_call *call, size_t block) {
    const dnk_gather_quantized_attrs *attrs = call->attrs;
    const dnk_tensor *zeros = dnk_call_input(call, ZERO_POINTS);
    if (attrs->storage != DNK_CODES_UINT8) return zeros ? code_at(attrs, zeros, block) : 0;
    if (!zeros) return 1 << (attrs->bits - 1);
    const size_t width = dnk_tensor_width(call->inputs[SCALES]);
    return code_at(attrs, zeros, block / width * dnk_round_up(width, 8 / (size_t)attrs->bits) + block % width);
}

/* `lines` are those of the codes along the quantized axis. */
static double weight_at(const dnk_call *call, dnk_lines lines, size_t index) {
    const dnk_gather_quantized_attrs *attrs = call->attrs;
    const size_t block_size = (size_t)attrs->block_size;
    const size_t outer = index / lines.stride / lines.length;
    const size_t along = index / lines.stride % lines.length;
    const size_t block =
        (outer * dnk_divide_up(lines.length, block_size) + along / block_size) * lines.stride + index % lines.stride;
    return dnk_load_real(call->inputs[SCALES], block) *
           (code_at(attrs, call->inputs[DATA], index) - zero_point(call, block));
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_gather_quantized_attrs *attrs = call->attrs;
    dnk_tensor codes = *call->inputs[DATA];
    codes.dims[codes.rank - 1] *= 8 / (size_t)attrs->bits;
    const dnk_lines gathered = dnk_lines_of(&codes, dnk_axis_index(attrs->gather_axis, codes.rank));
    const dnk_lines quantized = dnk_lines_of(&codes, dnk_axis_index(attrs->quantize_axis, codes.rank));
    const size_t index_count = dnk_tensor_count(call->inputs[INDICES]);
    const size_t count = dnk_tensor_count(call->outputs[0]);
    for (size_t slice = 0; slice * gathered.stride < count; slice++) {
        const size_t index = dnk_axis_index(dnk_load_int(call->inputs[INDICES], slice % index_count), gathered.length);
        const size_t first = (slice / index_count * gathered.length + index) * gathered.stride;
        for (size_t i = 0; i < gathered.stride; i++) {
            const double weight = index < gathered.length ? weight_at(call, quantized, first + i) : 0;
            dnk_store_real(call->outputs[0], slice * gathered.stride + i, weight);
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {
    DNK_FIELD(dnk_gather_quantized_attrs, gather_axis, INT), DNK_FIELD(dnk_gather_quantized_attrs, quantize_axis, INT),
    DNK_FIELD(dnk_gather_quantized_attrs, block_size, INT),  DNK_FIELD(dnk_gather_quantized_attrs, bits, INT),
    DNK_FIELD(dnk_gather_quantized_attrs, storage, INT),     {0}};
static const dnk_gather_quantized_attrs defaults = {.quantize_axis = 1, .block_size = 128, .bits = 4};

const dnk_op dnk_op_gather_block_quantized = {.name = "GatherBlockQuantized",
                                              .min_inputs = 3,
                                              .max_inputs = 4,
                                              .fields = fields,
                                              .attrs_size = sizeof(dnk_gather_quantized_attrs),
                                              .defaults = &defaults,
                                              .infer = infer,
                                              .reference = reference};
