/* x * number and x / number  ->  Scale(x);  cap * tanh(x / cap)  ->  SoftCap(x) */
#include <math.h>

#include "passes/raise/rows/algebra.h"
#include "passes/raise/rows/rules.h"

/* The computed F32 tensor that the node multiplies or divides by a number, or NULL. */
static dnk_value *scaled_by(const dnk_node *node, double *out_factor) {
    if (!node || (node->op != &dnk_op_mul && node->op != &dnk_op_div)) return NULL;
    const bool divides = node->op == &dnk_op_div;
    for (size_t side = 0; side < (divides ? 1U : 2U); side++) {
        dnk_value *x = dnk_input(node, side);
        const size_t width = dnk_row_width(x);
        double number = 0;
        if (!width || x->data || !dnk_number_of(dnk_input(node, 1 - side), &number)) continue;
        *out_factor = divides ? 1 / number : number;
        return isnormal((float)*out_factor) ? x : NULL;
    }
    return NULL;
}

static void replace(dnk_graph *graph, const dnk_node *root, const dnk_op *op, const void *attrs, dnk_value *x) {
    dnk_value *rows = dnk_row_view(graph, x, dnk_row_width(x));
    dnk_replace_with_rows(graph, root->outputs[0], DNK_APPLY(graph, op, root->name, attrs, rows));
}

static void apply_cap(dnk_graph *graph, dnk_node *root) {
    double outer = 0;
    double inner = 0;
    const dnk_node *curve = dnk_match(scaled_by(root, &outer), &dnk_op_tanh);
    dnk_value *x = curve ? scaled_by(dnk_input(curve, 0)->producer, &inner) : NULL;
    if (!x || outer <= 0 || !dnk_numbers_agree(outer * inner, 1)) return;
    replace(graph, root, &dnk_op_soft_cap, &(dnk_soft_cap_attrs){(float)outer}, x);
}

static void apply_scale(dnk_graph *graph, dnk_node *root) {
    double factor = 0;
    dnk_value *x = scaled_by(root, &factor);
    if (x && factor == 1) {
        dnk_replace_with_rows(graph, root->outputs[0], x);
    } else if (x) {
        replace(graph, root, &dnk_op_scale, &(dnk_scale_attrs){(float)factor}, x);
    }
}

const dnk_rule dnk_raise_soft_cap = {NULL, apply_cap};
const dnk_rule dnk_raise_scale = {NULL, apply_scale};
