/* x * (mean(x^2) + epsilon)^-0.5 * gain  ->  RMSNorm(x, gain) */
#include "passes/raise/rows/algebra.h"
#include "passes/raise/rows/rules.h"

typedef struct norm {
    dnk_value *x;
    const dnk_value *gain; /* NULL: ones. */
    dnk_norm_attrs attrs;
} norm;

/* Finds x and epsilon in mean(x^2) + epsilon. */
static bool match_radicand(dnk_graph *graph, const dnk_value *value, norm *out) {
    const dnk_node *sum = dnk_match(value, &dnk_op_add);
    for (size_t side = 0; sum && side < 2; side++) {
        double epsilon = 0;
        if (!dnk_number_of(dnk_input(sum, 1 - side), &epsilon)) continue;
        dnk_value *squares = dnk_row_mean_operand(graph, dnk_input(sum, side));
        dnk_monomial square;
        if (!squares || !dnk_monomial_of(squares, &square)) continue;
        if (square.count != 1 || square.powers[0] != 2 || square.coefficient != 1) continue;
        out->x = square.values[0];
        out->attrs.epsilon = (float)epsilon;
        return true;
    }
    return false;
}

static bool match(dnk_graph *graph, const dnk_node *root, size_t factors, norm *out) {
    dnk_monomial product;
    if (root->op != &dnk_op_mul && root->op != &dnk_op_div) return false;
    if (!dnk_monomial_of_node(root, &product) || product.count != factors || product.coefficient != 1) return false;
    size_t radical = 0;
    while (radical < factors && product.powers[radical] != -0.5) radical++;
    if (radical == factors || !match_radicand(graph, product.values[radical], out)) return false;

    size_t copies = 0;
    for (size_t i = 0; i < factors; i++) {
        const dnk_value *factor = product.values[i];
        if (i == radical) continue;
        if (product.powers[i] != 1) return false;
        if (factor == out->x) {
            copies++;
        } else if (dnk_is_row_constant(factor, dnk_row_width(out->x))) {
            out->gain = factor;
        } else {
            return false;
        }
    }
    return copies == 1 && dnk_type_equal(&root->outputs[0]->type, &out->x->type);
}

static dnk_value *gain_vector(dnk_graph *graph, const dnk_value *gain, size_t size) {
    if (gain) return dnk_vector_view(graph, gain, 0, size);
    float *ones = dnk_graph_alloc(graph, size, sizeof *ones);
    if (!ones) return NULL;
    for (size_t i = 0; i < size; i++) ones[i] = 1;
    return dnk_graph_constant(graph, NULL, &(dnk_tensor){DNK_F32, 1, {size}, .data = ones});
}

/* A norm of each head runs on the rows that the heads were cut from, ahead of a Transpose that keeps them whole. */
static void raise_norm(dnk_graph *graph, const dnk_node *root, size_t factors) {
    norm n = {0};
    if (!match(graph, root, factors, &n)) return;
    const size_t rank = n.x->type.rank;
    const size_t size = dnk_row_width(n.x);
    const dnk_node *mover = n.x->producer;
    const bool moved =
        mover && mover->op == &dnk_op_transpose && dnk_transpose_source(mover->attrs, rank, rank - 1) == rank - 1;
    dnk_value *x = moved ? dnk_input(mover, 0) : n.x;
    const size_t wide = dnk_row_width(dnk_before_reshapes(x));

    dnk_value *rows = dnk_row_view(graph, x, wide && wide % size == 0 ? wide : size);
    dnk_value *y = DNK_APPLY(graph, &dnk_op_rms_norm, root->name, &n.attrs, rows, gain_vector(graph, n.gain, size));
    if (y && moved) {
        y = DNK_FOLD(graph, mover->op, mover->name, mover->attrs, dnk_reshape_to(graph, y, rank, x->type.dims));
    }
    dnk_replace_with_rows(graph, root->outputs[0], y);
}

static void apply_with_gain(dnk_graph *graph, dnk_node *root) {
    raise_norm(graph, root, 3);
}

static void apply_without_gain(dnk_graph *graph, dnk_node *root) {
    raise_norm(graph, root, 2);
}

const dnk_rule dnk_raise_rms_norm = {NULL, apply_with_gain};
const dnk_rule dnk_raise_rms_norm_without_gain = {NULL, apply_without_gain};
