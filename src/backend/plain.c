#include "backend/plain.h"

#include <stdlib.h>

#include "base/size.h"
#include "graph/plan.h"

static dnk_status pin(const dnk_graph *graph, const dnk_dim *dim, int64_t value, dnk_range *bounds, dnk_error *err) {
    size_t symbol = 0;
    if (!dnk_dim_is_symbol(dim, &symbol)) return DNK_OK;
    if (value < bounds[symbol].low || value > bounds[symbol].high) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "'%.100s' cannot be %lld", dnk_symbol_name(graph->dims, symbol),
                        (long long)value);
    }
    bounds[symbol] = (dnk_range){value, value};
    return DNK_OK;
}

static dnk_status pin_input(const dnk_graph *graph, const dnk_value *input, const dnk_tensor *given, dnk_range *bounds,
                            dnk_error *err) {
    const dnk_type *type = &input->type;
    bool fits = given->dtype == type->dtype && given->rank == type->rank;
    for (size_t axis = 0; fits && axis < type->rank; axis++) {
        DNK_TRY(pin(graph, type->dims[axis], (int64_t)given->dims[axis], bounds, err));
        fits = !dnk_dim_is_constant(type->dims[axis], NULL) || dnk_dim_is(type->dims[axis], (int64_t)given->dims[axis]);
    }
    if (!fits) return dnk_fail(err, DNK_INVALID_ARGUMENT, "input '%.100s' does not have the graph's type", input->name);
    for (size_t i = 0; input->elements && i < dnk_tensor_count(given); i++) {
        DNK_TRY(pin(graph, input->elements[i], dnk_integer_load(given->dtype, given->data, i), bounds, err));
    }
    return DNK_OK;
}

static dnk_status plan_for_inputs(const dnk_graph *graph, const dnk_tensor *inputs, dnk_frame *frame, dnk_error *err) {
    const size_t symbols = dnk_symbol_count(graph->dims);
    dnk_range *bounds = calloc(symbols + 1, sizeof *bounds);
    if (!bounds) return dnk_fail_memory(err);
    for (size_t i = 0; i < symbols; i++) bounds[i] = dnk_symbol_range(graph->dims, i);
    dnk_status status = DNK_OK;
    for (size_t i = 0; i < graph->input_count && status == DNK_OK; i++) {
        status = pin_input(graph, graph->inputs[i].value, &inputs[i], bounds, err);
    }
    if (status == DNK_OK) status = dnk_frame_create(graph, bounds, frame, err);
    free(bounds);
    return status;
}

/* Each output has a place of its own, even one that is an input, a constant or another output. The first round
 * measures, and the second hands out. */
static dnk_status place_outputs(dnk_frame *frame, dnk_execution *execution, dnk_error *err) {
    const dnk_graph *graph = frame->graph;
    for (int round = 0; round < 2; round++) {
        size_t offset = 0;
        for (size_t i = 0; i < graph->output_count; i++) {
            const dnk_value *value = graph->outputs[i].value;
            if (round == 1) execution->outputs[i].data = execution->memory.data + offset;
            if (round == 1 && value->producer) frame->tensors[value->id].data = execution->outputs[i].data;
            size_t bytes = 0;
            DNK_TRY(dnk_value_max_bytes(graph, value, frame->bounds, &bytes, err));
            if (!dnk_size_add(offset, dnk_round_up(bytes, DNK_PLAN_ALIGNMENT), &offset)) return dnk_fail_memory(err);
        }
        if (round == 0) DNK_TRY(dnk_region_create(dnk_max(offset, 1), "the outputs", &execution->memory, err));
    }
    return DNK_OK;
}

dnk_status dnk_plain_begin(const dnk_graph *graph, dnk_execution *execution, dnk_frame *frame, dnk_error *err) {
    *frame = (dnk_frame){0};
    DNK_TRY(plan_for_inputs(graph, execution->inputs, frame, err));
    for (size_t i = 0; i < graph->input_count; i++) {
        frame->tensors[graph->inputs[i].value->id].data = execution->inputs[i].data;
    }
    DNK_TRY(dnk_frame_bind(frame, err));
    for (size_t i = 0; i < graph->input_count; i++) {
        const dnk_tensor *bound = &frame->tensors[graph->inputs[i].value->id];
        if (memcmp(bound->dims, execution->inputs[i].dims, bound->rank * sizeof *bound->dims) == 0) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the shape of input '%.100s' contradicts the others'",
                        graph->inputs[i].name);
    }
    return place_outputs(frame, execution, err);
}

void dnk_plain_end(const dnk_frame *frame, dnk_execution *execution) {
    for (size_t i = 0; i < frame->graph->output_count; i++) {
        const dnk_tensor *result = &frame->tensors[frame->graph->outputs[i].value->id];
        void *place = execution->outputs[i].data;
        if (result->data != place) memcpy(place, result->data, dnk_tensor_bytes(result));
        execution->outputs[i] = *result;
        execution->outputs[i].data = place;
    }
}
