/* MatMul(x, constant) and MatMulNBits(x, constants)  ->  Linear(x) */
#include "passes/raise/rows/rules.h"
#include "tensor/nbits.h"

static void replace(dnk_graph *graph, const dnk_node *root, const char *name, const dnk_matrix *matrix,
                    const dnk_value *bias) {
    dnk_value *x = dnk_input(root, 0);
    if (dnk_row_width(x) != matrix->depth || (bias && !dnk_is_row_constant(bias, matrix->channels))) return;
    dnk_value *rows = dnk_row_view(graph, x, matrix->depth);
    dnk_value *weights = dnk_graph_matrix(graph, name, matrix);
    dnk_replace_with_rows(graph, root->outputs[0],
                          DNK_APPLY(graph, &dnk_op_linear, root->name, NULL, rows, weights,
                                    dnk_vector_view(graph, bias, 0, matrix->channels)));
}

static void apply_plain(dnk_graph *graph, dnk_node *root) {
    dnk_matrix matrix;
    const dnk_value *stored = dnk_plain_weights(dnk_input(root, 1), true, &matrix);
    /* A depth of 1 is an outer product, as of positions and RoPE's frequencies, which must not be quantized. */
    if (stored && matrix.depth > 1) replace(graph, root, stored->name, &matrix, NULL);
}

static void apply_nbits(dnk_graph *graph, dnk_node *root) {
    const dnk_mat_mul_nbits_attrs *attrs = root->attrs;
    const dnk_value *codes = dnk_input(root, DNK_NBITS_B);
    dnk_matrix matrix = {&dnk_layout_nbits, (size_t)attrs->N, (size_t)attrs->K, .group = (size_t)attrs->block_size};
    if (dnk_coded_weights(codes, dnk_input(root, DNK_NBITS_SCALES), dnk_input(root, DNK_NBITS_ZERO_POINTS),
                          (size_t)attrs->bits, &matrix)) {
        replace(graph, root, codes->name, &matrix, dnk_input(root, DNK_NBITS_BIAS));
    }
}

const dnk_rule dnk_raise_linear = {&dnk_op_mat_mul, apply_plain};
const dnk_rule dnk_raise_linear_nbits = {&dnk_op_mat_mul_nbits, apply_nbits};
