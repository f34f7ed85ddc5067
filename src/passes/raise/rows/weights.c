/* Constants as weight matrices. Nothing is copied. */
#include "passes/raise/rows/rules.h"
#include "tensor/nbits.h"

/* Whether the shape is [1, ..., 1, sides[0], sides[1]], within a matrix's limits. */
static bool matrix_sides(const dnk_value *value, size_t *sides) {
    dnk_tensor tensor;
    if (!dnk_value_tensor(value, &tensor) || tensor.rank < 2) return false;
    for (size_t axis = 0; axis < tensor.rank; axis++) {
        const size_t most = axis + 2 < tensor.rank ? 1 : DNK_MAX_MATRIX_SIDE;
        if (tensor.dims[axis] == 0 || tensor.dims[axis] > most) return false;
    }
    sides[0] = tensor.dims[tensor.rank - 2];
    sides[1] = tensor.dims[tensor.rank - 1];
    return true;
}

/* Looks behind the nodes that keep each element and their order. A Cast to F32 does as a matrix's reader would. */
static const dnk_value *as_stored(const dnk_value *value) {
    for (const dnk_node *node; (node = value->producer); value = dnk_input(node, 0)) {
        const bool widens = node->op == &dnk_op_cast && value->type.dtype == DNK_F32 &&
                            dnk_dtype_is_float(dnk_input(node, 0)->type.dtype);
        if (!widens && node->op != &dnk_op_reshape) break;
    }
    return value;
}

/* Empty unless the value is a constant. */
static dnk_bytes bytes_of(const dnk_value *value) {
    dnk_tensor tensor;
    if (!value->data || !dnk_value_tensor(value, &tensor)) return (dnk_bytes){0};
    return (dnk_bytes){value->data, dnk_tensor_bytes(&tensor)};
}

/* Whether the value is the Transpose of the last two axes, which have these sides after it. */
static bool swaps_sides(const dnk_value *value, size_t rows, size_t columns) {
    const size_t rank = value->type.rank;
    size_t sides[2];
    return dnk_made_by(value, &dnk_op_transpose) && matrix_sides(value, sides) && sides[0] == rows &&
           sides[1] == columns && dnk_transpose_source(value->producer->attrs, rank, rank - 1) == rank - 2 &&
           dnk_transpose_source(value->producer->attrs, rank, rank - 2) == rank - 1;
}

const dnk_value *dnk_plain_weights(const dnk_value *value, bool transposed, dnk_matrix *out) {
    size_t sides[2];
    if (value->type.dtype != DNK_F32 || !matrix_sides(value, sides)) return NULL;
    const size_t channels = sides[transposed];
    const size_t depth = sides[!transposed];
    value = as_stored(value);
    while (swaps_sides(value, transposed ? depth : channels, transposed ? channels : depth)) {
        transposed = !transposed;
        value = as_stored(dnk_input(value->producer, 0));
    }
    if (!value->data) return NULL;
    *out = (dnk_matrix){transposed ? &dnk_layout_columns : &dnk_layout_rows,
                        channels,
                        depth,
                        bytes_of(value),
                        value->type.dtype,
                        .stride = transposed ? channels : 0};
    return value;
}

bool dnk_coded_weights(const dnk_value *codes, const dnk_value *scales, const dnk_value *zeros, size_t bits,
                       dnk_matrix *matrix) {
    if (scales->type.dtype != DNK_F32 || matrix->channels == 0) return false;
    scales = as_stored(scales);
    matrix->data = bytes_of(as_stored(codes));
    matrix->stride = matrix->data.size / matrix->channels;
    matrix->scales = bytes_of(scales);
    matrix->dtype = scales->type.dtype;
    if (zeros) matrix->zeros = bytes_of(as_stored(zeros));
    if (zeros && (zeros->type.dtype != DNK_U8 || !matrix->zeros.size)) return false;
    return dnk_nbits_choose_format(matrix, bits);
}
