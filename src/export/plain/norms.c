/* Norms that are spelled out square their input, which overflows fp16 from 256 on and leaves a finite, wrong result.
 * A layer norm is the RMS norm of its centred input, so one pattern serves both. */
#include <math.h>

#include "export/plain/lowering.h"

/* sqrt(mean(x * x) + epsilon), or the same of a sum. */
typedef struct deviation {
    const dnk_value *x;
    const dnk_node *reduction;
    float epsilon;
} deviation;

/* ---- Matching ---- */

/* Sees through Casts that widen a float. */
static const dnk_value *unwidened(const dnk_value *value) {
    const dnk_value *source = dnk_input(dnk_made_by(value, &dnk_op_cast), 0);
    if (!value || !source || !dnk_dtype_is_float(source->type.dtype)) return value;
    return dnk_dtype_size(source->type.dtype) < dnk_dtype_size(value->type.dtype) ? unwidened(source) : value;
}

static const dnk_value *root_of_square(const dnk_value *square) {
    const dnk_node *product = dnk_made_by(square, &dnk_op_mul);
    if (product) return unwidened(product->inputs[0]) == unwidened(product->inputs[1]) ? product->inputs[0] : NULL;
    const dnk_node *power = dnk_made_by(square, &dnk_op_pow);
    return dnk_known_number(dnk_input(power, 1)) == 2 ? dnk_input(power, 0) : NULL;
}

static bool match_variance(const dnk_value *value, deviation *out) {
    if (!value || !dnk_dtype_is_float(value->type.dtype)) return false;
    const dnk_node *sum = dnk_made_by(value, &dnk_op_add);
    out->epsilon = 0;
    if (sum) {
        const size_t constant = sum->inputs[1]->data != NULL;
        out->epsilon = (float)dnk_known_number(sum->inputs[constant]);
        if (!(out->epsilon >= 0) || !dnk_type_equal(&value->type, &sum->inputs[1 - constant]->type)) return false;
        value = sum->inputs[1 - constant];
    }
    out->reduction = dnk_made_by(value, &dnk_op_reduce_mean) ? value->producer : dnk_made_by(value, &dnk_op_reduce_sum);
    out->x = root_of_square(dnk_input(out->reduction, 0));
    return out->reduction && out->x;
}

/* The power, 0.5 or -0.5, to which a node raises a variance; or 0. */
static float match_root(const dnk_node *node, deviation *out) {
    const float power = !node ? 0 : node->op == &dnk_op_sqrt ? 0.5F : (float)dnk_known_number(dnk_input(node, 1));
    if (!node || (node->op != &dnk_op_sqrt && node->op != &dnk_op_pow) || fabsf(power) != 0.5F) return 0;
    return match_variance(node->inputs[0], out) ? power : 0;
}

static bool match_inverse(const dnk_node *node, deviation *out) {
    if (!node) return false;
    if (node->op == &dnk_op_reciprocal) return match_root(node->inputs[0]->producer, out) > 0;
    if (node->op != &dnk_op_div) return match_root(node, out) < 0;
    return dnk_known_number(node->inputs[0]) == 1 && match_root(node->inputs[1]->producer, out) > 0;
}

static bool match_norm(const dnk_node *node, deviation *out) {
    for (size_t side = 0; side < 2 && (node->op == &dnk_op_mul || node->op == &dnk_op_div); side++) {
        const dnk_node *other = node->inputs[1 - side]->producer;
        const bool found =
            node->op == &dnk_op_mul ? match_inverse(other, out) : side == 0 && match_root(other, out) > 0;
        if (found && unwidened(out->x) == unwidened(node->inputs[side])) return true;
    }
    return false;
}

/* ---- Rewriting ---- */

/* NULL unless the statistics span whole trailing axes, without padding. */
static dnk_cell *fused(dnk_lowering *l, const deviation *d, const dnk_type *result) {
    const dnk_type *type = &d->x->type;
    const unsigned axes = dnk_reduced_axes(l->graph, d->reduction);
    size_t first = type->rank;
    while (first > 0 && axes >> (first - 1) & 1 && !dnk_lower_is_padded(type->dims[first - 1])) first--;
    if (axes == 0 || axes != (1U << type->rank) - (1U << first) || result->rank != type->rank ||
        d->reduction->outputs[0]->type.rank != type->rank) {
        return NULL;
    }
    dnk_cell *x = dnk_lower_value(l, d->x);
    const size_t width = dnk_extent_span(x->shape, first, type->rank);
    if (width > DNK_MAX_MADE) return NULL;
    const float terms = d->reduction->op == &dnk_op_reduce_sum ? (float)width : 1;
    float *gain = dnk_netlist_alloc(&l->net, width, sizeof *gain);
    for (size_t i = 0; i < width; i++) gain[i] = 1 / sqrtf(terms);
    dnk_cell *rows = dnk_cell_view(x, (dnk_extent){3, {1, dnk_extent_span(x->shape, 0, first), width}});
    dnk_cell *y = DNK_NODE("RMSNormalization", DNK_F32, rows->shape, rows,
                           dnk_cell_constant(&l->net, DNK_F32, (dnk_extent){1, {width}}, gain));
    dnk_cell_set(y, (dnk_onnx_attribute){.name = "epsilon", .type = DNK_ONNX_FLOAT, .real = d->epsilon / terms});
    dnk_lower_report(l, DNK_FINDING_REWRITE, "the spelled-out norm becomes RMSNormalization, which cannot overflow");
    return dnk_cell_view(y, x->shape);
}

/* m * sqrt(mean((x / m)^2) + epsilon / m^2), where m is the largest magnitude. */
static dnk_cell *scaled_deviation(dnk_lowering *l, const deviation *d) {
    const dnk_type *type = &d->x->type;
    const unsigned axes = dnk_reduced_axes(l->graph, d->reduction);
    const double least = sqrt((double)d->epsilon);
    dnk_cell *x = dnk_lower_value(l, d->x);
    dnk_cell *largest = dnk_lower_reduce(l, "Max", dnk_cell_unary("Abs", x), type, axes);
    dnk_cell *scale = dnk_cell_with("Max", largest, fmax(least, 0x1p-13));
    dnk_cell *unit = dnk_cell_quotient(x, scale);
    const char *how = d->reduction->op == &dnk_op_reduce_sum ? "Add" : "Mean";
    dnk_cell *variance = dnk_lower_reduce(l, how, dnk_cell_binary("Mul", unit, unit), type, axes);
    dnk_cell *guard = dnk_cell_binary("Div", dnk_cell_like(x, least), scale);
    variance = dnk_cell_binary("Add", variance, dnk_cell_binary("Mul", guard, guard));
    dnk_lower_report(l, DNK_FINDING_REWRITE, "the squares under it are scaled, so that they cannot overflow");
    return dnk_cell_binary("Mul", dnk_cell_unary("Sqrt", variance), scale);
}

dnk_cell *dnk_lower_norm(dnk_lowering *l, const dnk_node *node) {
    deviation d = {0};
    if (match_norm(node, &d) && d.x && d.reduction) return fused(l, &d, &node->outputs[0]->type);
    const float power = match_root(node, &d);
    if (power == 0 || !d.x || !d.reduction) return NULL;
    dnk_cell *root = dnk_cell_view(scaled_deviation(l, &d), dnk_lower_extent(l, &node->outputs[0]->type));
    return power > 0 ? root : dnk_cell_unary("Reciprocal", root);
}
