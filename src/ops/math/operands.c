#include "ops/math/operands.h"

#include <inttypes.h>

#include "graph/print.h"

dnk_status dnk_expect_dtype(const dnk_node *node, size_t index, unsigned dtypes, dnk_error *err) {
    const dnk_value *input = dnk_input(node, index);
    if (!input || (dtypes >> input->type.dtype & 1U)) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "input %zu cannot be %s", index, dnk_dtype_name(input->type.dtype));
}

dnk_status dnk_expect_alike(const dnk_node *node, size_t first, unsigned dtypes, dnk_error *err) {
    DNK_TRY(dnk_expect_dtype(node, first, dtypes, err));
    const dnk_dtype dtype = node->inputs[first]->type.dtype;
    for (size_t i = first + 1; i < node->input_count; i++) {
        if (!node->inputs[i] || node->inputs[i]->type.dtype == dtype) continue;
        return dnk_fail(err, DNK_INVALID_MODEL, "input %zu is %s, but input %zu is %s", first, dnk_dtype_name(dtype), i,
                        dnk_dtype_name(node->inputs[i]->type.dtype));
    }
    return DNK_OK;
}

dnk_status dnk_expect_count(dnk_graph *graph, const dnk_node *node, size_t index, size_t count, dnk_error *err) {
    const dnk_value *input = dnk_input(node, index);
    if (!input || dnk_dim_is(dnk_type_count(graph->dims, &input->type), (int64_t)count)) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "input %zu is %s, but must have %zu element%s", index,
                    dnk_type_show(graph, &input->type).text, count, count == 1 ? "" : "s");
}

dnk_status dnk_infer_broadcast(dnk_graph *graph, dnk_node *node, dnk_dtype dtype, dnk_error *err) {
    dnk_type result = node->inputs[0]->type;
    for (size_t i = 1; i < node->input_count; i++) {
        if (!node->inputs[i]) return dnk_fail(err, DNK_INVALID_MODEL, "input %zu is missing", i);
        DNK_TRY(dnk_broadcast_types(graph, &result, &node->inputs[i]->type, &result, err));
    }
    result.dtype = dtype;
    node->outputs[0]->type = result;
    return DNK_OK;
}

bool dnk_element_less(const dnk_tensor *a, size_t i, const dnk_tensor *b, size_t k) {
    if (dnk_dtype_is_float(a->dtype)) return dnk_load_real(a, i) < dnk_load_real(b, k);
    return dnk_int_less(a->dtype, dnk_load_int(a, i), dnk_load_int(b, k));
}

double dnk_round_to(dnk_dtype dtype, double value) {
    union {
        double wide;
        float single;
        uint16_t half;
    } storage;
    const dnk_tensor scalar = {.dtype = dtype, .data = &storage};
    dnk_store_real(&scalar, 0, value);
    return dnk_load_real(&scalar, 0);
}

dnk_lines dnk_lines_of(const dnk_tensor *tensor, size_t axis) {
    const size_t elements = dnk_tensor_count(tensor);
    const size_t length = tensor->dims[axis];
    return (dnk_lines){elements ? elements / length : 0, length, dnk_view_of(tensor).strides[axis]};
}

dnk_status dnk_expect_packing(int64_t bits, int64_t block_size, dnk_error *err) {
    if (bits != 2 && bits != 4 && bits != 8) {
        return dnk_fail(err, DNK_UNSUPPORTED, "bits is %" PRId64 "; 2, 4 and 8 are supported", bits);
    }
    if (block_size < 16 || block_size > DNK_MAX_MATRIX_SIDE || (block_size & (block_size - 1)) != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "block_size is %" PRId64 ", not a power of two from 16 to %d",
                        block_size, DNK_MAX_MATRIX_SIDE);
    }
    return DNK_OK;
}
