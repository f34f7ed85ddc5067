/* x * (a + b * curve(polynomial of x))^power, with the numbers of SiLU or of a GELU  ->  Activation(x) */
#include <math.h>

#include "base/size.h"
#include "passes/raise/rows/algebra.h"
#include "passes/raise/rows/rules.h"

#define SLOPE (M_2_SQRTPI * M_SQRT1_2) /* sqrt(2 / pi) */
#define BEND (SLOPE * 0.044715)

typedef struct spelling {
    dnk_activation kind;
    const dnk_op *curve;
    double power;
    dnk_cubic outer; /* Of the curve. */
    dnk_cubic inner; /* Of x. */
} spelling;

static const spelling spellings[] = {
    {DNK_SILU, &dnk_op_sigmoid, 1, {{0, 1}}, {{0, 1}}},
    {DNK_SILU, &dnk_op_exp, -1, {{1, 1}}, {{0, -1}}},
    {DNK_GELU, &dnk_op_erf, 1, {{0.5, 0.5}}, {{0, M_SQRT1_2}}},
    {DNK_GELU_TANH, &dnk_op_tanh, 1, {{0.5, 0.5}}, {{0, SLOPE, 0, BEND}}},
    {DNK_GELU_TANH, &dnk_op_sigmoid, 1, {{0, 1}}, {{0, 2 * SLOPE, 0, 2 * BEND}}},
};

static const dnk_node *find_curve(const dnk_value *value, const dnk_op *curve, size_t depth) {
    const dnk_node *node = value->uses == 1 ? value->producer : NULL;
    if (!node || node->op == curve) return node;
    if (depth == 0 || (node->op != &dnk_op_add && node->op != &dnk_op_mul && node->op != &dnk_op_div)) return NULL;
    const dnk_node *found = find_curve(dnk_input(node, 0), curve, depth - 1);
    return found ? found : find_curve(dnk_input(node, 1), curve, depth - 1);
}

/* Whether scale * value is that polynomial of x. */
static bool is_cubic(dnk_value *value, double scale, const dnk_value *x, const dnk_cubic *expected) {
    dnk_cubic actual;
    if (!dnk_cubic_of(value, x, &actual)) return false;
    for (size_t i = 0; i <= DNK_MAX_DEGREE; i++) {
        if (!dnk_numbers_agree(scale * actual.terms[i], expected->terms[i])) return false;
    }
    return true;
}

/* Factor number `side` is x. */
static bool is_spelled(const dnk_monomial *product, size_t side, const spelling *s) {
    if (product->powers[side] != 1 || product->powers[1 - side] != s->power) return false;
    dnk_value *gate = product->values[1 - side];
    const dnk_node *curve = find_curve(gate, s->curve, 2);
    return curve && is_cubic(gate, pow(product->coefficient, s->power), curve->outputs[0], &s->outer) &&
           is_cubic(dnk_input(curve, 0), 1, product->values[side], &s->inner);
}

static void apply(dnk_graph *graph, dnk_node *root) {
    dnk_monomial product;
    if (root->op != &dnk_op_mul && root->op != &dnk_op_div) return;
    const size_t width = dnk_row_width(root->outputs[0]);
    if (!width || !dnk_monomial_of_node(root, &product) || product.count != 2) return;
    for (size_t i = 0; i < 2 * DNK_COUNT_OF(spellings); i++) {
        dnk_value *x = product.values[i % 2];
        if (!is_spelled(&product, i % 2, &spellings[i / 2]) || dnk_row_width(x) != width) continue;
        const dnk_activation_attrs attrs = {spellings[i / 2].kind};
        dnk_replace_with_rows(graph, root->outputs[0],
                              DNK_APPLY(graph, &dnk_op_activation, root->name, &attrs, dnk_row_view(graph, x, width)));
        return;
    }
}

const dnk_rule dnk_raise_activation = {NULL, apply};
