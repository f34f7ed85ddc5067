/* Follows the largest element of integer tensors, as an expression, to the Gathers that use them as indices. A Slice
 * of a fixed axis up to a position is such a table too. */
#include "import/onnx/positions.h"

#include <stdlib.h>

#include "graph/decoder.h"
#include "ops/infer.h"
#include "ops/math.h"
#include "ops/movement.h"

typedef struct fact {
    const dnk_dim *largest; /* NULL if it is not known. */
    bool uniform;           /* Every element is that one. */
} fact;

typedef struct tracer {
    dnk_graph *graph;
    fact *facts;      /* By value id. */
    int64_t *symbols; /* Of a step with one new token. */
    size_t past;
} tracer;

static fact fact_of(const tracer *t, const dnk_value *value) {
    if (!value) return (fact){0};
    if (value->elements && dnk_dim_is(dnk_type_count(t->graph->dims, &value->type), 1)) {
        return (fact){value->elements[0], true};
    }
    return t->facts[value->id];
}

static fact trace_arithmetic(const tracer *t, const dnk_op *op, fact a, fact b) {
    dnk_dims *dims = t->graph->dims;
    if (!a.largest || !b.largest) return (fact){0};
    const bool uniform = a.uniform && b.uniform;
    if (op == &dnk_op_add) return (fact){dnk_dim_add(dims, a.largest, b.largest), uniform};
    if (op == &dnk_op_sub && b.uniform) return (fact){dnk_dim_sub(dims, a.largest, b.largest), uniform};
    if (op == &dnk_op_mul && b.uniform && dnk_dim_is(b.largest, 1)) return a;
    return op == &dnk_op_max ? (fact){dnk_dim_max(dims, a.largest, b.largest), uniform} : (fact){0};
}

static fact trace(const tracer *t, const dnk_node *node) {
    const dnk_op *op = node->op;
    dnk_dims *dims = t->graph->dims;
    if (node->input_count == 0 || dnk_dtype_is_float(node->outputs[0]->type.dtype)) return (fact){0};
    const fact a = fact_of(t, node->inputs[0]);
    const fact b = fact_of(t, dnk_input(node, 1));
    if (op == &dnk_op_reshape || op == &dnk_op_expand || op == &dnk_op_transpose || op == &dnk_op_slice ||
        op == &dnk_op_require || (op == &dnk_op_cast && node->outputs[0]->type.dtype != DNK_BOOL)) {
        return a;
    }
    if (op == &dnk_op_range) {
        const fact delta = fact_of(t, dnk_input(node, 2));
        if (!b.largest || !delta.largest || !dnk_dim_is(delta.largest, 1)) return (fact){0};
        return (fact){dnk_dim_sub(dims, b.largest, delta.largest), false};
    }
    /* Sums over the mask, which is one row of ones. */
    const dnk_type *x = &node->inputs[0]->type;
    if (op == &dnk_op_cum_sum || op == &dnk_op_reduce_sum) {
        const bool is_mask = a.uniform && dnk_dim_is(a.largest, 1) && x->rank == 2 && dnk_dim_is(x->dims[0], 1);
        const bool along_row = b.largest && (dnk_dim_is(b.largest, 1) || dnk_dim_is(b.largest, -1));
        return is_mask && along_row ? (fact){x->dims[1], op == &dnk_op_reduce_sum} : (fact){0};
    }
    return node->input_count == 2 ? trace_arithmetic(t, op, a, b) : (fact){0};
}

static bool fits(const tracer *t, const dnk_dim *index, int64_t most, size_t context) {
    int64_t value = 0;
    t->symbols[t->past] = (int64_t)context - 1;
    return dnk_dim_evaluate(index, t->symbols, &value) && value <= most;
}

/* Lowers the limit until `index` stays at or under `size` - `margin`. */
static void keep_within(const tracer *t, const dnk_dim *index, const dnk_dim *size, int64_t margin) {
    int64_t rows = 0;
    if (!index || !dnk_dim_mentions(index, t->past) || !dnk_dim_is_constant(size, &rows)) return;
    size_t low = 1;
    size_t high = t->graph->context_limit;
    while (low < high) {
        const size_t middle = high - (high - low) / 2;
        if (fits(t, index, rows - margin, middle)) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    t->graph->context_limit = low;
}

static void limit_by_slice(const tracer *t, const dnk_node *node) {
    const dnk_type *x = &node->inputs[DNK_SLICE_X]->type;
    const dnk_value *ends = node->inputs[DNK_SLICE_ENDS];
    const dnk_value *axes = dnk_input(node, DNK_SLICE_AXES);
    size_t count = 0;
    if (!ends->elements || !dnk_type_is_small(&ends->type, DNK_MAX_RANK, &count)) return;
    for (size_t i = 0; i < count; i++) {
        int64_t axis = (int64_t)i;
        if (axes) dnk_dim_is_constant(axes->elements[i], &axis);
        keep_within(t, ends->elements[i], x->dims[dnk_axis_index(axis, x->rank)], 0);
    }
}

static void limit_by_tables(const tracer *t) {
    for (const dnk_node *node = t->graph->first; node; node = node->next) {
        t->facts[node->outputs[0]->id] = trace(t, node);
        if (node->op == &dnk_op_slice) limit_by_slice(t, node);
        if (node->op != &dnk_op_gather) continue;
        const dnk_type *table = &node->inputs[0]->type;
        const size_t axis = dnk_node_axis(node);
        keep_within(t, fact_of(t, node->inputs[1]).largest, table->dims[axis], 1);
    }
}

dnk_status dnk_onnx_limit_context(dnk_graph *graph, dnk_error *err) {
    tracer t = {.graph = graph};
    dnk_dim_is_symbol(dnk_decoder_past(graph), &t.past);
    const size_t symbols = dnk_symbol_count(graph->dims);
    t.facts = calloc(graph->value_count, sizeof *t.facts);
    t.symbols = calloc(symbols, sizeof *t.symbols);
    const bool ready = t.facts && t.symbols;
    for (size_t i = 0; ready && i < symbols; i++) t.symbols[i] = 1;
    if (ready) limit_by_tables(&t);
    free(t.facts);
    free(t.symbols);
    return ready ? dnk_graph_status(graph, err) : dnk_fail_memory(err);
}
