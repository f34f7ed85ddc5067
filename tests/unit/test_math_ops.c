/* Whatever a math op's shape rule accepts, its kernel must answer in full and within its buffers, for any data. */
#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"
#include "ops/math.h"
#include "support/check.h"

enum { TRIALS = 1000, MAX_OPERANDS = 4, MAX_RESULTS = 3 };

static size_t below(dnk_random *random, size_t limit) {
    return (size_t)(dnk_random_next(random) % limit);
}

/* Exactly as large as the tensor, so that a sanitizer sees any access past it. */
static void allocate(dnk_tensor *tensor, int fill) {
    tensor->data = malloc(dnk_max(dnk_tensor_bytes(tensor), 1));
    require(tensor->data);
    memset(tensor->data, fill, dnk_tensor_bytes(tensor));
}

/* The elements are mostly 0, -1 and the type's ends, which as floats are signed zeros and NaN. */
static dnk_tensor draw_tensor(dnk_random *random, dnk_dtype dtype) {
    dnk_tensor tensor = {.dtype = dtype, .rank = below(random, 4)};
    for (size_t axis = 0; axis < tensor.rank; axis++) tensor.dims[axis] = below(random, 4);
    allocate(&tensor, 0);
    const size_t size = dnk_dtype_size(dtype);
    const uint64_t top = (uint64_t)1 << (8 * size - 1);
    for (size_t i = 0; i < dnk_tensor_count(&tensor); i++) {
        const uint64_t patterns[] = {0, 1, UINT64_MAX, top, top - 1, dnk_random_next(random)};
        memcpy((uint8_t *)tensor.data + i * size, &patterns[below(random, DNK_COUNT_OF(patterns))], size);
    }
    return tensor;
}

static const void *draw_attrs(dnk_random *random, dnk_graph *graph, const dnk_op *op) {
    char *attrs = dnk_graph_alloc(graph, 1, op->attrs_size);
    for (const dnk_field *field = op->fields; field && field->name; field++) {
        const int64_t number =
            op == &dnk_op_cast ? (int64_t)below(random, DNK_DTYPE_COUNT) : (int64_t)below(random, 4) - 1;
        const char *text = "refused";
        if (field->kind == DNK_FIELD_INT) memcpy(attrs + field->offset, &number, sizeof number);
        if (field->kind == DNK_FIELD_STRING) memcpy(attrs + field->offset, &text, sizeof text);
    }
    return attrs;
}

/* Runs the kernel over results that start as zeros, and over results that start as ones. False if it refuses. */
static bool check_kernel(const dnk_node *node, const dnk_tensor *const *inputs) {
    dnk_tensor results[2][MAX_RESULTS] = {0};
    bool answered = true;
    for (size_t pass = 0; pass < 2; pass++) {
        const dnk_tensor *outputs[MAX_RESULTS] = {0};
        for (size_t i = 0; i < node->output_count; i++) {
            assert_true(dnk_value_tensor(node->outputs[i], &results[pass][i]));
            allocate(&results[pass][i], pass ? 0xFF : 0);
            outputs[i] = &results[pass][i];
        }
        const dnk_call call = {node->attrs, inputs, node->input_count, outputs, .output_count = node->output_count};
        answered = node->op->reference(&call, NULL) == DNK_OK;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (answered) assert_memory_equal(results[0][i].data, results[1][i].data, dnk_tensor_bytes(&results[0][i]));
        free(results[0][i].data);
        free(results[1][i].data);
    }
    return answered;
}

static bool try_op(dnk_random *random, const dnk_op *op) {
    dnk_graph *graph = NULL;
    assert_ok(dnk_graph_create(&graph, &test_error));
    const size_t count = op->min_inputs + below(random, dnk_min(op->max_inputs, MAX_OPERANDS) - op->min_inputs + 1);
    const dnk_dtype usual = (dnk_dtype)below(random, DNK_DTYPE_COUNT);
    dnk_tensor tensors[MAX_OPERANDS] = {0};
    const dnk_tensor *inputs[MAX_OPERANDS] = {0};
    dnk_value *values[MAX_OPERANDS] = {0};
    for (size_t i = 0; i < count; i++) {
        tensors[i] = draw_tensor(random, below(random, 3) ? usual : (dnk_dtype)below(random, DNK_DTYPE_COUNT));
        inputs[i] = &tensors[i];
        values[i] = dnk_graph_constant(graph, NULL, &tensors[i]);
    }
    const dnk_node *node =
        dnk_graph_node(graph, op, NULL, values, count, draw_attrs(random, graph, op), dnk_max(op->max_outputs, 1));
    const bool answered = node && check_kernel(node, inputs);
    dnk_graph_destroy(graph);
    for (size_t i = 0; i < count; i++) free(tensors[i].data);
    return answered;
}

TEST(kernels_fill_their_results_for_any_data) {
    dnk_random random = {4};
    for (const dnk_op *const *op = dnk_math_ops; *op; op++) {
        /* Chance never makes their packed weights; they are compared with ONNX Runtime instead. */
        if (*op == &dnk_op_mat_mul_nbits || *op == &dnk_op_gather_block_quantized) continue;
        size_t answered = 0;
        for (size_t trial = 0; trial < TRIALS; trial++) answered += try_op(&random, *op);
        if (answered == 0) fail_msg("no trial reached the kernel of %s", (*op)->name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_fill_their_results_for_any_data)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
