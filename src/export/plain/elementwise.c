/* Rules for the primitives that work element by element. Padding passes through them as padding. */
#include <math.h>

#include "export/plain/lowering.h"

/* ---- One operand ---- */

static dnk_cell *lower_unary(dnk_lowering *l, const dnk_node *node) {
    return dnk_cell_unary(node->op->name, dnk_lower_input(l, node, 0));
}

static dnk_cell *negated(dnk_cell *x) {
    return dnk_cell_binary("Sub", dnk_cell_like(x, 0), x);
}

/* A Cast alone will not do: the HTP drops one to an integer if another casts it back. */
static dnk_cell *toward_zero(dnk_cell *x) {
    return dnk_cell_where(dnk_cell_with("Less", x, 0), dnk_cell_unary("Ceil", x), dnk_cell_unary("Floor", x));
}

/* The HTP casts floats only to I32, so a wider result comes in two halves. The high one is zero there. */
static dnk_cell *truncated(dnk_cell *x, bool wide) {
    x = toward_zero(x);
    if (!wide) return dnk_cell_cast(x, DNK_I32);
    const double step = 0x1p15; /* Twice, as fp16 has no 2^30. */
    dnk_cell *high = toward_zero(dnk_cell_with("Mul", dnk_cell_with("Mul", x, 1 / step), 1 / step));
    dnk_cell *taken = dnk_cell_with("Mul", dnk_cell_with("Mul", high, step), step);
    dnk_cell *low = dnk_cell_cast(dnk_cell_binary("Sub", x, taken), DNK_I32);
    return dnk_cell_binary("Add", dnk_cell_with("Mul", dnk_cell_cast(high, DNK_I32), step * step), low);
}

/* Neg, Abs, Sign, Relu, Floor, Ceil and Round, which the HTP has only for floats. */
static dnk_cell *lower_signed(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    if (x->dtype == DNK_F32) return lower_unary(l, node);
    dnk_lower_report(l, DNK_FINDING_REWRITE, "for integers, it becomes Sub, Min and Max");
    if (node->op == &dnk_op_neg) return negated(x);
    if (node->op == &dnk_op_abs) return dnk_cell_binary("Max", x, negated(x));
    if (node->op == &dnk_op_sign) return dnk_cell_clamp(x, -1, 1);
    return node->op == &dnk_op_relu ? dnk_cell_with("Max", x, 0) : x;
}

/* The HTP's Exp is huge and negative from about -88 to -104, and zero far above its range. */
static dnk_cell *lower_exp(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    const double reach = 87;
    dnk_cell *inside = dnk_cell_unary("Exp", x);
    dnk_cell *above = dnk_cell_with("Greater", x, reach + 1.75);
    dnk_cell *bounded = dnk_cell_where(above, dnk_cell_like(x, INFINITY), inside);
    return dnk_cell_where(dnk_cell_with("Less", x, -reach), dnk_cell_like(x, 0), bounded);
}

/* The HTP's Sin and Cos are off by a hundredth at 10, and by a half at 500. Whole turns are taken out first, in parts
 * of 2 pi whose multiples fp16 holds exactly. */
static dnk_cell *lower_wave(dnk_lowering *l, const dnk_node *node) {
    static const double parts[] = {6, 0.28125, 0.0019353071795865};
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_cell *turns = dnk_cell_unary("Round", dnk_cell_with("Mul", x, 1 / (parts[0] + parts[1] + parts[2])));
    for (size_t i = 0; i < DNK_COUNT_OF(parts); i++) {
        x = dnk_cell_binary("Sub", x, dnk_cell_with("Mul", turns, parts[i]));
    }
    return dnk_cell_unary(node->op->name, x);
}

/* The HTP's own is off by a hundredth near 0, and shares the fault of its Exp. */
static dnk_cell *lower_softplus(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_cell *small = dnk_cell_unary("Exp", dnk_cell_with("Max", negated(dnk_cell_unary("Abs", x)), -80));
    return dnk_cell_binary("Add", dnk_cell_unary("Relu", x), dnk_cell_unary("Log", dnk_cell_with("Add", small, 1)));
}

/* tanh(x * p((x / 4)^2)), where p is a least-squares fit on [0, 4]. The error is under 2e-6. */
static dnk_cell *lower_erf(dnk_lowering *l, const dnk_node *node) {
    static const double p[] = {1.1283769311, 1.6446541389, -0.0618895212, -2.3631483536, 4.7027439420, -3.2806634148};
    dnk_cell *x = dnk_cell_cast(dnk_lower_input(l, node, 0), DNK_F32);
    dnk_cell *quarter = dnk_cell_with("Mul", dnk_cell_clamp(x, -4, 4), 0.25);
    dnk_cell *square = dnk_cell_binary("Mul", quarter, quarter);
    dnk_cell *sum = dnk_cell_like(x, p[DNK_COUNT_OF(p) - 1]);
    for (size_t i = DNK_COUNT_OF(p) - 1; i-- > 0;) {
        sum = dnk_cell_with("Add", dnk_cell_binary("Mul", square, sum), p[i]);
    }
    dnk_cell *y = dnk_cell_unary("Tanh", dnk_cell_binary("Mul", dnk_cell_clamp(x, -8, 8), sum));
    return dnk_dtype_is_float(node->outputs[0]->type.dtype) ? y : truncated(y, false);
}

static dnk_cell *lower_is_inf(dnk_lowering *l, const dnk_node *node) {
    const dnk_is_inf_attrs *attrs = node->attrs;
    dnk_cell *x = dnk_lower_input(l, node, 0);
    dnk_cell *found = dnk_cell_expand(dnk_cell_cast(dnk_cell_int(&l->net, 0), DNK_BOOL), x->shape);
    if (attrs->detect_negative) found = dnk_lower_is_infinite(x, -1);
    if (attrs->detect_positive) found = dnk_cell_binary("Or", found, dnk_lower_is_infinite(x, 1));
    dnk_lower_report(l, DNK_FINDING_CAVEAT, "the NPU does not tell NaN from infinity");
    return found;
}

/* Whether all of input 0 along some axes is -infinity. The HTP's ReduceMax would turn that into -65504. */
static dnk_cell *all_hidden(dnk_lowering *l, const dnk_node *node, unsigned axes) {
    dnk_type type = node->inputs[0]->type;
    type.dtype = DNK_BOOL;
    return dnk_lower_reduce(l, "Min", dnk_lower_is_infinite(dnk_lower_input(l, node, 0), -1), &type, axes);
}

/* Graphs ask this of a Softmax to find rows that are all hidden. The HTP gives those equal weights, not NaN. */
static dnk_cell *lower_is_nan(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *found = lower_unary(l, node);
    const dnk_node *source = node->inputs[0]->producer;
    while (source && source->op == &dnk_op_cast) source = source->inputs[0]->producer;
    if (!source || source->op != &dnk_op_softmax) {
        dnk_lower_report(l, DNK_FINDING_CAVEAT, "the NPU does not tell NaN from infinity");
        return found;
    }
    const dnk_type *type = &source->inputs[0]->type;
    const size_t axis = dnk_axis_index(((const dnk_softmax_attrs *)source->attrs)->axis, type->rank);
    return dnk_cell_binary("Or", found, all_hidden(l, source, 1U << axis));
}

/* ---- Casts ---- */

static dnk_cell *lower_cast(dnk_lowering *l, const dnk_node *node) {
    const dnk_dtype to = node->outputs[0]->type.dtype;
    dnk_cell *x = dnk_lower_input(l, node, 0);
    if (to == DNK_BOOL) return dnk_cell_is_set(x);
    if (to == DNK_BF16) dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "the NPU cannot round to BF16; cast to F16 or F32");
    if (to == DNK_F64) dnk_lower_report(l, DNK_FINDING_CAVEAT, "F64 is computed as F32");
    if (to == DNK_F16) return dnk_cell_cast(dnk_cell_cast(dnk_cell_cast(x, DNK_F32), DNK_F16), DNK_F32);
    if (dnk_dtype_is_float(to)) return dnk_cell_cast(x, DNK_F32);
    if (x->dtype == DNK_F32) return truncated(x, to == DNK_I64 && node->inputs[0]->type.dtype != DNK_F16);
    return x->dtype == DNK_BOOL ? dnk_cell_cast(x, DNK_I32) : x;
}

/* ---- Several operands ---- */

static dnk_cell *lower_chain(dnk_lowering *l, const dnk_node *node) {
    const char *op_type = node->op == &dnk_op_sum ? "Add" : node->op->name;
    dnk_cell *result = dnk_lower_operand(l, node, 0);
    for (size_t i = 1; i < node->input_count; i++) {
        result = dnk_cell_binary(op_type, result, dnk_lower_operand(l, node, i));
    }
    return result;
}

static dnk_cell *lower_div(dnk_lowering *l, const dnk_node *node) {
    if (!dnk_dtype_is_float(node->outputs[0]->type.dtype)) return lower_chain(l, node);
    dnk_cell *a = dnk_lower_operand(l, node, 0);
    return dnk_cell_quotient(a, dnk_lower_operand(l, node, 1));
}

/* NaN unless the cell is one constant float. */
static float float_of(const dnk_cell *x) {
    float number = NAN;
    if (x->data && x->dtype == DNK_F32 && dnk_cell_count(x) == 1) memcpy(&number, x->data, sizeof number);
    return number;
}

static dnk_cell *lower_equal(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *a = dnk_lower_operand(l, node, 0);
    dnk_cell *b = dnk_lower_operand(l, node, 1);
    const dnk_node *source = node->inputs[0]->producer;
    if (isinf(float_of(b))) a = dnk_cell_raise(a, b->shape.rank);
    if (float_of(b) == -INFINITY && source && source->op == &dnk_op_reduce_max) {
        return dnk_cell_view(all_hidden(l, source, dnk_reduced_axes(l->graph, source)), a->shape);
    }
    if (isinf(float_of(b))) return dnk_lower_is_infinite(a, float_of(b) < 0 ? -1 : 1);
    if (a->dtype != DNK_BOOL) return dnk_cell_binary("Equal", a, b);
    dnk_lower_report(l, DNK_FINDING_REWRITE, "for bools, it becomes Xor and Not");
    return dnk_cell_unary("Not", dnk_cell_binary("Xor", a, b));
}

static dnk_cell *lower_mod(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *a = dnk_lower_operand(l, node, 0);
    return dnk_cell_remainder(a, dnk_lower_operand(l, node, 1), !((const dnk_mod_attrs *)node->attrs)->fmod);
}

/* By squaring. Past the sixth bit of the exponent, only the powers of -1, 0 and 1 still fit. */
static dnk_cell *integer_power(dnk_cell *base, dnk_cell *exponent) {
    enum { BITS = 6 };
    dnk_cell *one = dnk_cell_like(base, 1);
    dnk_cell *odd = dnk_cell_remainder(exponent, dnk_cell_like(exponent, 2), true);
    dnk_cell *result = dnk_cell_where(dnk_cell_is_set(odd), base, one);
    dnk_cell *rest = dnk_cell_clamp(exponent, 0, (1 << BITS) - 1);
    dnk_cell *square = base;
    while (rest->range.high > 1) {
        rest = dnk_cell_with("Div", rest, 2);
        square = dnk_cell_binary("Mul", square, square);
        dnk_cell *bit = dnk_cell_is_set(dnk_cell_remainder(rest, dnk_cell_like(rest, 2), false));
        result = dnk_cell_binary("Mul", result, dnk_cell_where(bit, square, one));
    }
    if (exponent->range.low >= 0) return result;
    dnk_cell *is_unit = dnk_cell_binary("Or", dnk_cell_with("Equal", base, 1), dnk_cell_with("Equal", base, -1));
    dnk_cell *is_whole = dnk_cell_binary("Or", is_unit, dnk_cell_with("GreaterOrEqual", exponent, 0));
    return dnk_cell_where(is_whole, result, dnk_cell_like(base, 0));
}

static dnk_cell *lower_pow(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *base = dnk_lower_operand(l, node, 0);
    dnk_cell *exponent = dnk_lower_operand(l, node, 1);
    if (base->dtype != DNK_F32 && exponent->dtype != DNK_F32) {
        dnk_lower_report(l, DNK_FINDING_REWRITE, "for integers, it becomes repeated squaring");
        return integer_power(base, exponent);
    }
    if (base->dtype != DNK_F32) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED,
                         "an integer to a float's power would be rounded in fp16; give both one kind of type");
    }
    exponent = dnk_cell_cast(exponent, DNK_F32);
    dnk_cell *power = dnk_cell_binary("Pow", base, exponent);
    if (fabsf(float_of(exponent)) > 0) return power;
    /* On the HTP, 0 to the power of 0 is 0. */
    return dnk_cell_where(dnk_cell_with("Equal", exponent, 0), dnk_cell_like(base, 1), power);
}

static dnk_cell *lower_where(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *condition = dnk_lower_operand(l, node, 0);
    dnk_cell *a = dnk_lower_operand(l, node, 1);
    return dnk_cell_where(condition, a, dnk_lower_operand(l, node, 2));
}

static dnk_cell *lower_clip(dnk_lowering *l, const dnk_node *node) {
    dnk_cell *x = dnk_lower_operand(l, node, 0);
    for (size_t i = 1; i < node->input_count; i++) {
        if (node->inputs[i]) x = dnk_cell_binary(i == 1 ? "Max" : "Min", x, dnk_lower_operand(l, node, i));
    }
    return x;
}

static dnk_cell *lower_require(dnk_lowering *l, const dnk_node *node) {
    const char *message = ((const dnk_require_attrs *)node->attrs)->message;
    dnk_lower_report(l, DNK_FINDING_CAVEAT, "a static graph cannot stop, so it does not check this: %s",
                     message ? message : "a condition on its inputs");
    return dnk_lower_input(l, node, 0);
}

const dnk_lowering_rule dnk_elementwise_rules[] = {
    {&dnk_op_abs, lower_signed, NULL},
    {&dnk_op_add, lower_chain, NULL},
    {&dnk_op_and, lower_chain, NULL},
    {&dnk_op_cast, lower_cast, NULL},
    {&dnk_op_ceil, lower_signed, NULL},
    {&dnk_op_clip, lower_clip, "it becomes Max and Min"},
    {&dnk_op_cos, lower_wave, "whole turns are taken out of its angle"},
    {&dnk_op_div, lower_div, NULL},
    {&dnk_op_equal, lower_equal, NULL},
    {&dnk_op_erf, lower_erf, "it becomes the Tanh of a polynomial"},
    {&dnk_op_exp, lower_exp, "it is guarded where the NPU's own is wrong, below -87"},
    {&dnk_op_floor, lower_signed, NULL},
    {&dnk_op_greater, lower_chain, NULL},
    {&dnk_op_greater_or_equal, lower_chain, NULL},
    {&dnk_op_is_inf, lower_is_inf, "it becomes comparisons"},
    {&dnk_op_is_nan, lower_is_nan, NULL},
    {&dnk_op_less, lower_chain, NULL},
    {&dnk_op_less_or_equal, lower_chain, NULL},
    {&dnk_op_log, lower_unary, NULL},
    {&dnk_op_max, lower_chain, NULL},
    {&dnk_op_min, lower_chain, NULL},
    {&dnk_op_mod, lower_mod, "it becomes Div, Mul and Sub"},
    {&dnk_op_mul, lower_chain, NULL},
    {&dnk_op_neg, lower_signed, NULL},
    {&dnk_op_not, lower_unary, NULL},
    {&dnk_op_or, lower_chain, NULL},
    {&dnk_op_pow, lower_pow, NULL},
    {&dnk_op_reciprocal, lower_unary, NULL},
    {&dnk_op_relu, lower_signed, NULL},
    {&dnk_op_require, lower_require, NULL},
    {&dnk_op_round, lower_signed, NULL},
    {&dnk_op_sigmoid, lower_unary, NULL},
    {&dnk_op_sign, lower_signed, NULL},
    {&dnk_op_sin, lower_wave, "whole turns are taken out of its angle"},
    {&dnk_op_softplus, lower_softplus, "it becomes Relu, Exp and Log"},
    {&dnk_op_sqrt, lower_unary, NULL},
    {&dnk_op_sub, lower_chain, NULL},
    {&dnk_op_sum, lower_chain, NULL},
    {&dnk_op_tanh, lower_unary, NULL},
    {&dnk_op_where, lower_where, NULL},
    {&dnk_op_xor, lower_chain, NULL},
    {0},
};
