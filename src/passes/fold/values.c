/* Follows the elements of small integer tensors, as expressions, through the ops that exporters compute shapes with. */
#include <stdlib.h>

#include "base/size.h"
#include "ops/infer.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "ops/walk.h"
#include "passes/fold/rules.h"

static size_t count_of(const dnk_value *value) {
    size_t count = 0;
    dnk_type_is_small(&value->type, DNK_MAX_ELEMENTS, &count);
    return count;
}

/* ---- Ops that move elements: the kernel itself runs, on I64 tickets that stand for the expressions ---- */

static bool move(dnk_graph *graph, const dnk_node *node, const dnk_value_rule *rule, const dnk_dim **out) {
    const size_t moved = rule->op == &dnk_op_concat ? node->input_count : 1;
    const dnk_dim *pool[DNK_MAX_ELEMENTS];
    int64_t tickets[DNK_MAX_ELEMENTS];
    int64_t drawn[DNK_MAX_ELEMENTS] = {0};
    for (size_t i = 0; i < node->input_count; i++) {
        const dnk_value *input = node->inputs[i];
        if (i < moved ? !input || !input->elements : input && !input->data) return false;
    }
    dnk_tensor *tensors = dnk_fold_tensors(graph, node);
    if (!tensors) return false;
    /* Concat's parts are no more than its result, which is small. */
    size_t count = 0;
    for (size_t i = 0; i < moved; i++) {
        tensors[i].dtype = DNK_I64;
        tensors[i].data = tickets + count;
        for (size_t k = 0; k < dnk_tensor_count(&tensors[i]); k++, count++) {
            pool[count] = node->inputs[i]->elements[k];
            tickets[count] = (int64_t)count;
        }
    }
    size_t total = 0;
    for (dnk_tensor *result = tensors + node->input_count; result < tensors + node->input_count + node->output_count;
         result++) {
        result->dtype = DNK_I64;
        result->data = drawn + total;
        total += dnk_tensor_count(result);
    }
    const bool ran = dnk_fold_run(graph, node, tensors);
    for (size_t i = 0; ran && count > 0 && i < total; i++) out[i] = pool[drawn[i]];
    free(tensors);
    return ran;
}

static bool range(dnk_graph *graph, const dnk_node *node, const dnk_value_rule *rule, const dnk_dim **out) {
    (void)rule;
    if (!node->inputs[0]->elements || !node->inputs[2]->elements) return false;
    for (size_t i = 0; i < count_of(node->outputs[0]); i++) {
        out[i] =
            i == 0 ? node->inputs[0]->elements[0] : dnk_dim_add(graph->dims, out[i - 1], node->inputs[2]->elements[0]);
    }
    return true;
}

/* ---- Element by element ---- */

/* For each element of `whole`, the index of the element of `part` that broadcasts to it. */
static bool broadcast_indices(const dnk_tensor *whole, const dnk_tensor *part, size_t *out) {
    dnk_walk walk;
    if (dnk_walk_broadcast(&walk, whole, &part, 1, NULL) != DNK_OK) return false;
    for (; walk.length > 0; dnk_walk_next(&walk)) {
        for (size_t i = 0; i < walk.length; i++) out[walk.position + i] = dnk_walk_at(&walk, 0, i);
    }
    return true;
}

/* The elements of an input, broadcast to the result's shape. */
static bool spread(const dnk_node *node, size_t input, const dnk_dim **out) {
    const dnk_value *value = node->inputs[input];
    dnk_tensor whole;
    dnk_tensor part;
    size_t indices[DNK_MAX_ELEMENTS] = {0};
    if (!value || !value->elements || !dnk_value_tensor(value, &part) || !dnk_value_tensor(node->outputs[0], &whole) ||
        !broadcast_indices(&whole, &part, indices)) {
        return false;
    }
    for (size_t i = 0; i < dnk_tensor_count(&whole); i++) out[i] = value->elements[indices[i]];
    return true;
}

static bool unary(dnk_graph *graph, const dnk_node *node, const dnk_value_rule *rule, const dnk_dim **out) {
    if (!spread(node, 0, out)) return false;
    for (size_t i = 0; i < count_of(node->outputs[0]); i++) out[i] = rule->scalar(graph->dims, node, out[i], NULL);
    return true;
}

/* Any number of operands, from the left. */
static bool binary(dnk_graph *graph, const dnk_node *node, const dnk_value_rule *rule, const dnk_dim **out) {
    if (!spread(node, 0, out)) return false;
    for (size_t input = 1; input < node->input_count; input++) {
        const dnk_dim *next[DNK_MAX_ELEMENTS] = {0};
        if (!spread(node, input, next)) return false;
        for (size_t i = 0; i < count_of(node->outputs[0]); i++) {
            out[i] = rule->scalar(graph->dims, node, out[i], next[i]);
            if (!out[i]) return false;
        }
    }
    return true;
}

static bool where(dnk_graph *graph, const dnk_node *node, const dnk_value_rule *rule, const dnk_dim **out) {
    (void)rule;
    const dnk_dim *a[DNK_MAX_ELEMENTS] = {0};
    const dnk_dim *b[DNK_MAX_ELEMENTS] = {0};
    if (!spread(node, 0, out) || !spread(node, 1, a) || !spread(node, 2, b)) return false;
    for (size_t i = 0; i < count_of(node->outputs[0]); i++) out[i] = dnk_scalar_where(graph->dims, out[i], a[i], b[i]);
    return true;
}

static bool clip(dnk_graph *graph, const dnk_node *node, const dnk_value_rule *rule, const dnk_dim **out) {
    (void)rule;
    if (!spread(node, 0, out)) return false;
    for (size_t input = 1; input < node->input_count; input++) {
        const dnk_dim *bound[DNK_MAX_ELEMENTS] = {0};
        if (!node->inputs[input]) continue;
        if (!spread(node, input, bound)) return false;
        for (size_t i = 0; i < count_of(node->outputs[0]); i++) {
            out[i] = (input == 1 ? dnk_dim_max : dnk_dim_min)(graph->dims, out[i], bound[i]);
        }
    }
    return true;
}

/* ---- Reductions ---- */

static bool reduce(dnk_graph *graph, const dnk_node *node, const dnk_value_rule *rule, const dnk_dim **out) {
    const dnk_value *x = node->inputs[0];
    dnk_tensor whole;
    if (!x->elements || !dnk_value_tensor(x, &whole)) return false;
    const unsigned reduced = dnk_reduced_axes(graph, node);
    dnk_tensor kept = whole;
    for (size_t axis = 0; axis < kept.rank; axis++) kept.dims[axis] = reduced >> axis & 1 ? 1 : kept.dims[axis];
    size_t indices[DNK_MAX_ELEMENTS] = {0};
    if (!broadcast_indices(&whole, &kept, indices)) return false;
    for (size_t i = 0; i < dnk_tensor_count(&whole); i++) {
        const dnk_dim **total = &out[indices[i]];
        *total = *total ? rule->scalar(graph->dims, node, *total, x->elements[i]) : x->elements[i];
        if (!*total) return false;
    }
    return true;
}

/* Also of one element expanded to any shape, which is how a graph learns a length from a mask of ones. */
static bool reduce_sum(dnk_graph *graph, const dnk_node *node, const dnk_value_rule *rule, const dnk_dim **out) {
    const dnk_value *x = node->inputs[0];
    const dnk_value *fill = dnk_input(dnk_made_by(x, &dnk_op_expand), 0);
    if (!fill || !fill->elements || count_of(fill) != 1) return reduce(graph, node, rule, out);
    const unsigned reduced = dnk_reduced_axes(graph, node);
    const dnk_dim *total = fill->elements[0];
    for (size_t axis = 0; axis < x->type.rank && total; axis++) {
        if (reduced >> axis & 1) total = dnk_scalar_mul(graph->dims, node, total, x->type.dims[axis]);
    }
    for (size_t i = 0; i < count_of(node->outputs[0]); i++) out[i] = total;
    return true;
}

/* Also of all of a rising Range, which is how a graph learns a length from its positions. */
static bool reduce_max(dnk_graph *graph, const dnk_node *node, const dnk_value_rule *rule, const dnk_dim **out) {
    const dnk_value *x = node->inputs[0];
    while (dnk_made_by(x, &dnk_op_reshape)) x = dnk_input(x->producer, 0);
    if (x->elements || !dnk_made_by(x, &dnk_op_range)) return reduce(graph, node, rule, out);
    const dnk_dim *const *limit = dnk_input(x->producer, 1)->elements;
    const dnk_dim *const *delta = dnk_input(x->producer, 2)->elements;
    if (!limit || !delta || !dnk_dim_is(delta[0], 1) || dnk_dim_range(x->type.dims[0]).low < 1) return false;
    out[0] = dnk_dim_sub(graph->dims, limit[0], delta[0]);
    return count_of(node->outputs[0]) == 1;
}

/* ---- The table ---- */

static const dnk_value_rule rules[] = {
    {&dnk_op_concat, move, NULL},
    {&dnk_op_expand, move, NULL},
    {&dnk_op_gather, move, NULL},
    {&dnk_op_gather_elements, move, NULL},
    {&dnk_op_gather_nd, move, NULL},
    {&dnk_op_slice, move, NULL},
    {&dnk_op_split, move, NULL},
    {&dnk_op_tile, move, NULL},
    {&dnk_op_transpose, move, NULL},
    {&dnk_op_range, range, NULL},
    {&dnk_op_abs, unary, dnk_scalar_abs},
    {&dnk_op_cast, unary, dnk_scalar_cast},
    {&dnk_op_neg, unary, dnk_scalar_neg},
    {&dnk_op_not, unary, dnk_scalar_not},
    {&dnk_op_add, binary, dnk_scalar_add},
    {&dnk_op_sub, binary, dnk_scalar_sub},
    {&dnk_op_mul, binary, dnk_scalar_mul},
    {&dnk_op_div, binary, dnk_scalar_div},
    {&dnk_op_mod, binary, dnk_scalar_mod},
    {&dnk_op_min, binary, dnk_scalar_min},
    {&dnk_op_max, binary, dnk_scalar_max},
    {&dnk_op_equal, binary, dnk_scalar_equal},
    {&dnk_op_less, binary, dnk_scalar_less},
    {&dnk_op_less_or_equal, binary, dnk_scalar_less_or_equal},
    {&dnk_op_greater, binary, dnk_scalar_greater},
    {&dnk_op_greater_or_equal, binary, dnk_scalar_greater_or_equal},
    {&dnk_op_and, binary, dnk_scalar_min},
    {&dnk_op_or, binary, dnk_scalar_max},
    {&dnk_op_xor, binary, dnk_scalar_xor},
    {&dnk_op_where, where, NULL},
    {&dnk_op_clip, clip, NULL},
    {&dnk_op_reduce_sum, reduce_sum, dnk_scalar_add},
    {&dnk_op_reduce_prod, reduce, dnk_scalar_mul},
    {&dnk_op_reduce_min, reduce, dnk_scalar_min},
    {&dnk_op_reduce_max, reduce_max, dnk_scalar_max},
};

/* Whether the results are integers or bools, and together few enough. */
static bool results_are_small(const dnk_node *node, size_t *out_total) {
    for (size_t i = 0; i < node->output_count; i++) {
        const dnk_type *type = &node->outputs[i]->type;
        size_t count = 0;
        if (dnk_dtype_is_float(type->dtype) || !dnk_type_is_small(type, DNK_MAX_ELEMENTS, &count)) return false;
        *out_total += count;
    }
    return *out_total <= DNK_MAX_ELEMENTS;
}

bool dnk_fold_values(dnk_graph *graph, const dnk_node *node, dnk_value **outputs) {
    size_t total = 0;
    if (dnk_graph_status(graph, NULL) != DNK_OK || !results_are_small(node, &total)) return false;
    const dnk_value_rule *rule = rules;
    while (rule < rules + DNK_COUNT_OF(rules) && rule->op != node->op) rule++;
    if (rule == rules + DNK_COUNT_OF(rules)) return false;

    const dnk_dim *elements[DNK_MAX_ELEMENTS] = {0};
    bool known = rule->apply(graph, node, rule, elements) && dnk_graph_status(graph, NULL) == DNK_OK;
    dnk_dims_forgive(graph->dims);
    for (size_t i = 0; i < total; i++) known = known && elements[i];
    bool stays = false;
    for (size_t i = 0; known && graph->traces_values && i < total; i++) {
        stays |= !dnk_dim_is_constant(elements[i], NULL);
    }
    for (size_t i = 0, first = 0; known && i < node->output_count; first += count_of(node->outputs[i++])) {
        dnk_value *result = node->outputs[i];
        if (stays) result->elements = dnk_graph_copy(graph, elements + first, count_of(result), sizeof *elements);
        if (!stays) outputs[i] = dnk_dim_tensor(graph, node->name, &result->type, elements + first);
    }
    return known && !stays;
}
