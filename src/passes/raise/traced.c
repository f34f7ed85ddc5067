#include "passes/raise/traced.h"

#include <math.h>

#include "base/size.h"
#include "graph/decoder.h"
#include "ops/infer.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "passes/fold.h"
#include "passes/raise/band.h"
#include "passes/raise/heads.h"

/* Any element, where an axis of the size `new` has the query as its index. */
static dnk_place any_in_step(dnk_tracer *tracer, dnk_value *value) {
    dnk_place place = dnk_any_place(tracer, value);
    for (size_t axis = 0; axis < value->type.rank; axis++) {
        if (value->type.dims[axis] != tracer->symbols[DNK_TRACER_NEW]) continue;
        place.at[axis] = tracer->query;
        break;
    }
    return place;
}

static void drop_requirement(dnk_graph *graph, dnk_node *root) {
    dnk_tracer tracer;
    if (!dnk_tracer_begin(&tracer, graph)) return;
    const dnk_place place = any_in_step(&tracer, dnk_input(root, 1));
    const bool holds = dnk_trace(&tracer, &place).integer == tracer.one;
    if (dnk_tracer_end(&tracer) && holds) dnk_graph_replace(graph, root->outputs[0], dnk_input(root, 0));
}

/* `maximum` is NaN until the first entry sets it. */
static bool is_within(void *context, const dnk_element *entry, bool in_band) {
    (void)in_band;
    double *maximum = context;
    if (isnan(*maximum)) *maximum = entry->constant;
    return entry->count == 0 && entry->constant <= *maximum;
}

/* Every row has the query's own key, so its entry is the maximum if no other is greater. */
static bool prove_row_maximum(dnk_tracer *tracer, dnk_value *mask, double *out) {
    const dnk_place place = dnk_any_place(tracer, mask);
    size_t window = 0;
    *out = NAN;
    return dnk_prove_band(tracer, &place, is_within, out, &window);
}

static void fold_row_maximum(dnk_graph *graph, dnk_node *root) {
    dnk_value *mask = dnk_input(root, 0);
    const dnk_value *axes = dnk_input(root, 1);
    const dnk_type *type = &root->outputs[0]->type;
    dnk_axis_list reduced;
    dnk_tracer tracer;
    if (!axes || dnk_known_axes(graph, axes, mask->type.rank, &reduced, NULL) != DNK_OK) return;
    if (reduced.count != 1 || (size_t)reduced.items[0] + 1 != mask->type.rank) return;
    if (!dnk_tracer_begin(&tracer, graph)) return;
    const dnk_dim *total = dnk_dim_add(graph->dims, tracer.symbols[DNK_TRACER_NEW], tracer.symbols[DNK_TRACER_PAST]);
    double maximum = 0;
    const bool holds =
        dnk_heads_in(&mask->type, tracer.symbols[DNK_TRACER_NEW], total) && prove_row_maximum(&tracer, mask, &maximum);
    if (!dnk_tracer_end(&tracer) || !holds) return;
    dnk_value *scalar = dnk_scalar(graph, DNK_F32, maximum);
    dnk_graph_replace(graph, root->outputs[0], dnk_expand_to(graph, root->name, scalar, type->rank, type->dims));
}

static void use_positions(dnk_graph *graph, dnk_node *root) {
    dnk_value *table = dnk_input(root, 0);
    dnk_value *ids = dnk_input(root, 1);
    dnk_tracer tracer;
    if (!dnk_dtype_is_float(table->type.dtype) || !dnk_tracer_begin(&tracer, graph)) return;
    const dnk_dim *rows = tracer.symbols[DNK_TRACER_NEW];
    const dnk_dim *past = tracer.symbols[DNK_TRACER_PAST];
    const dnk_place place = any_in_step(&tracer, ids);
    const bool holds =
        dnk_type_count(graph->dims, &ids->type) == rows && dnk_trace(&tracer, &place).integer == tracer.position;
    if (!dnk_tracer_end(&tracer) || !holds) return;
    const size_t axis = dnk_node_axis(root);
    int64_t length = 0;
    if (dnk_dim_is_constant(table->type.dims[axis], &length) && length > 0) dnk_limit_context(graph, (size_t)length);
    dnk_value *range = DNK_FOLD(graph, &dnk_op_range, ids->name, NULL, dnk_dim_scalar(graph, past),
                                dnk_dim_scalar(graph, dnk_dim_add(graph->dims, past, rows)), dnk_int_scalar(graph, 1));
    dnk_value *plain = dnk_reshape_to(graph, range, ids->type.rank, ids->type.dims);
    dnk_graph_replace(graph, root->outputs[0], DNK_APPLY(graph, &dnk_op_gather, root->name, root->attrs, table, plain));
}

static void undo_movement(dnk_graph *graph, dnk_value *result) {
    dnk_tracer tracer;
    if (result->uses == 0 || !dnk_tracer_begin(&tracer, graph)) return;
    const dnk_place place = dnk_any_place(&tracer, result);
    const dnk_product view = dnk_trace_view(&tracer, &place);
    dnk_value *source = view.load.value;
    const bool holds = view.factor == 1 && source != result && source->type.dtype == result->type.dtype &&
                       dnk_type_count(graph->dims, &source->type) == dnk_type_count(graph->dims, &result->type) &&
                       dnk_place_offset(&tracer, &view.load) == dnk_place_offset(&tracer, &place);
    if (dnk_tracer_end(&tracer) && holds) {
        dnk_graph_replace(graph, result, dnk_reshape_to(graph, source, result->type.rank, result->type.dims));
    }
}

static void undo_movements(dnk_graph *graph, dnk_node *root) {
    const dnk_op *op = root->op;
    if (op != &dnk_op_transpose && op != &dnk_op_slice && op != &dnk_op_split && op != &dnk_op_gather) return;
    for (size_t i = 0; i < root->output_count; i++) undo_movement(graph, root->outputs[i]);
}

const dnk_rule dnk_raise_requirement = {&dnk_op_require, drop_requirement};
const dnk_rule dnk_raise_row_maximum = {&dnk_op_reduce_max, fold_row_maximum};
const dnk_rule dnk_raise_positions = {&dnk_op_gather, use_positions};
const dnk_rule dnk_raise_round_trip = {NULL, undo_movements};
