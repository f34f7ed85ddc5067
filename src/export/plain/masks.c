/* Constants that fp16 cannot hold. Most are masks: the lowest float, on its way to a Softmax. */
#include <math.h>

#include "export/plain/lowering.h"

/* A shrunken mask leaves room for a score to be added. Scores under LEVEL count as hidden. */
enum { SHRUNKEN = -32768, LEVEL = SHRUNKEN / 2, MOST_STEPS = 8 };

/* The inputs, as bits, whose hidden scores are hidden in the result too. */
static const struct {
    const dnk_op *op;
    unsigned inputs;
} carriers[] = {{&dnk_op_add, 3},     {&dnk_op_where, 6},     {&dnk_op_concat, ~0U}, {&dnk_op_expand, 1},
                {&dnk_op_reshape, 1}, {&dnk_op_transpose, 1}, {&dnk_op_slice, 1},    {&dnk_op_gather, 1},
                {&dnk_op_trilu, 1},   {&dnk_op_tile, 1},      {&dnk_op_cast, 1}};

/* As in 1 - Cast(mask). A whole multiple of a mask is zero or hides as well as the mask does. */
static bool is_whole(const dnk_value *value, size_t steps) {
    if (!dnk_dtype_is_float(value->type.dtype)) return true;
    const double number = dnk_known_number(value);
    if (!isnan(number)) return number == floor(number);
    const dnk_node *node = value->producer;
    if (!node || steps == MOST_STEPS) return false;
    if (node->op == &dnk_op_sub) return is_whole(node->inputs[0], steps + 1) && is_whole(node->inputs[1], steps + 1);
    return (node->op == &dnk_op_cast || node->op == &dnk_op_reshape || node->op == &dnk_op_expand) &&
           is_whole(node->inputs[0], steps + 1);
}

static bool is_mask(const dnk_lowering *l, const dnk_value *value) {
    return dnk_dtype_is_float(value->type.dtype) && l->values[value->id].mask_uses == value->uses;
}

static bool carries(const dnk_lowering *l, const dnk_node *node, size_t input) {
    if (node->op == &dnk_op_softmax) return true;
    if (!is_mask(l, node->outputs[0])) return false;
    if (node->op == &dnk_op_mul) return node->inputs[input]->data && is_whole(node->inputs[1 - input], 0);
    for (size_t i = 0; i < DNK_COUNT_OF(carriers); i++) {
        if (carriers[i].op == node->op) return carriers[i].inputs >> dnk_min(input, 3) & 1;
    }
    return false;
}

void dnk_lower_find_masks(dnk_lowering *l) {
    for (const dnk_node *node = l->graph->last; node; node = node->previous) {
        for (size_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i] && carries(l, node, i)) l->values[node->inputs[i]->id].mask_uses++;
        }
    }
}

/* The first finite element that fp16 cannot hold, or 0. */
static float first_outlier(const dnk_cell *constant) {
    enum { BATCH = 256 };
    const size_t count = constant->data ? dnk_cell_count(constant) : 0;
    float batch[BATCH];
    for (size_t first = 0; first < count; first += BATCH) {
        const size_t size = dnk_min(BATCH, count - first);
        dnk_floats_load(DNK_F32, constant->data, first, size, batch);
        for (size_t i = 0; i < size; i++) {
            if (fabsf(batch[i]) > DNK_HALF_MAX && isfinite(batch[i])) return batch[i];
        }
    }
    return 0;
}

dnk_cell *dnk_lower_tame(dnk_lowering *l, const dnk_value *value, dnk_cell *constant) {
    const float outlier = first_outlier(constant);
    if (outlier == 0) return constant;
    if (outlier > 0 || !is_mask(l, value)) {
        dnk_lower_report(l, DNK_FINDING_CAVEAT, "a constant is past fp16's range, so it is infinite on the NPU");
        return constant;
    }
    const size_t count = dnk_cell_count(constant);
    float *items = dnk_netlist_alloc(&l->net, count, sizeof *items);
    dnk_floats_load(DNK_F32, constant->data, 0, count, items);
    for (size_t i = 0; i < count; i++) {
        if (items[i] < -DNK_HALF_MAX && isfinite(items[i])) items[i] = SHRUNKEN;
    }
    /* A milder mask, such as -1e5, leaves the scores under it apart in F32. */
    l->values[value->id].masked = outlier < -0x1p27F;
    dnk_lower_report(l, DNK_FINDING_REWRITE, "its mask constant, which fp16 cannot hold, becomes %d", SHRUNKEN);
    return dnk_cell_constant(&l->net, DNK_F32, constant->shape, items);
}

dnk_cell *dnk_lower_level(dnk_cell *scores) {
    return dnk_cell_with("Max", scores, LEVEL);
}

/* The HTP takes an infinite input for a NaN, but Min and Max still see its sign. */
dnk_cell *dnk_lower_is_infinite(dnk_cell *x, int sign) {
    dnk_cell *on_side = dnk_cell_with(sign < 0 ? "Less" : "Greater", dnk_cell_clamp(x, -1, 1), 0);
    dnk_cell *is_input = dnk_cell_binary("And", dnk_cell_unary("IsNaN", x), on_side);
    return dnk_cell_binary("Or", dnk_cell_with("Equal", x, sign < 0 ? -INFINITY : INFINITY), is_input);
}
