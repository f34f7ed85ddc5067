#include "ops/movement/indexing.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_value *k = dnk_input(node, 1);
    node->outputs[0]->type = node->inputs[0]->type;
    if (node->inputs[0]->type.rank < 2) return dnk_fail(err, DNK_INVALID_MODEL, "its input needs two axes or more");
    if (k) DNK_TRY(dnk_expect_indices(k, err));
    return k ? dnk_expect_one_element(graph, k, "k", err) : DNK_OK;
}

/* row + k, clamped to [0, width]. */
static size_t diagonal_column(size_t row, int64_t k, size_t width) {
    if (k >= (int64_t)width - (int64_t)row) return width;
    return k <= -(int64_t)row ? 0 : (size_t)((int64_t)row + k);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_tensor *y = call->outputs[0];
    if (dnk_tensor_count(y) == 0) return DNK_OK;
    const bool upper = ((const dnk_trilu_attrs *)call->attrs)->upper;
    const int64_t k = dnk_call_input(call, 1) ? dnk_load_int(call->inputs[1], 0) : 0;
    const size_t width = dnk_tensor_width(y);
    const size_t rows = dnk_tensor_rows(y);
    memset(y->data, 0, dnk_tensor_bytes(y));
    for (size_t i = 0; i < rows; i++) {
        const size_t row = i % y->dims[y->rank - 2];
        const size_t first = upper ? diagonal_column(row, k, width) : 0;
        const size_t end = upper ? width : diagonal_column(row + 1, k, width);
        dnk_copy_run(y, i * width + first, call->inputs[0], i * width + first, end - first);
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_trilu_attrs, upper, INT), {0}};
static const dnk_trilu_attrs defaults = {.upper = 1};

const dnk_op dnk_op_trilu = {.name = "Trilu",
                             .min_inputs = 1,
                             .max_inputs = 2,
                             .fields = fields,
                             .attrs_size = sizeof defaults,
                             .defaults = &defaults,
                             .infer = infer,
                             .reference = reference};
