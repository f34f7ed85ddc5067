#include "backend/frame.h"

#include <inttypes.h>
#include <stdlib.h>

#include "graph/plan.h"

typedef struct dnk_frame_axis {
    const dnk_dim *dim;
    size_t *size;
} frame_axis;

typedef struct layout {
    dnk_frame *frame;
    dnk_plan plan;
    bool *placed; /* By value id. */
} layout;

static dnk_status place(layout *l, const dnk_value *value, dnk_error *err) {
    dnk_frame *frame = l->frame;
    if (l->placed[value->id]) return DNK_OK;
    l->placed[value->id] = true;
    const size_t offset = l->plan.offsets[value->id];
    dnk_tensor *tensor = &frame->tensors[value->id];
    *tensor = (dnk_tensor){.dtype = value->type.dtype, .rank = value->type.rank, .matrix = value->matrix};
    tensor->data = offset == DNK_UNPLANNED ? (void *)value->data : frame->activations.data + offset;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        int64_t size = 0;
        if (dnk_dim_is_constant(value->type.dims[axis], &size) && size >= 0) {
            tensor->dims[axis] = (size_t)size;
            continue;
        }
        if (!DNK_RESERVE(frame->axes, frame->axis_capacity, frame->axis_count + 1)) return dnk_fail_memory(err);
        frame->axes[frame->axis_count++] = (frame_axis){value->type.dims[axis], &tensor->dims[axis]};
    }
    return DNK_OK;
}

static dnk_status place_list(layout *l, dnk_value *const *values, size_t count, const dnk_tensor *const **out,
                             dnk_error *err) {
    const dnk_tensor **tensors = dnk_arena_alloc(&l->frame->arena, count, sizeof *tensors);
    if (!tensors) return dnk_fail_memory(err);
    *out = tensors;
    for (size_t i = 0; i < count; i++) {
        if (!values[i]) continue;
        DNK_TRY(place(l, values[i], err));
        tensors[i] = &l->frame->tensors[values[i]->id];
    }
    return DNK_OK;
}

static dnk_status place_all(layout *l, dnk_error *err) {
    const dnk_graph *graph = l->frame->graph;
    DNK_TRY(dnk_region_create(l->plan.bytes, "activations", &l->frame->activations, err));
    for (size_t i = 0; i < graph->input_count; i++) DNK_TRY(place(l, graph->inputs[i].value, err));
    for (size_t i = 0; i < graph->output_count; i++) DNK_TRY(place(l, graph->outputs[i].value, err));
    dnk_call *call = l->frame->calls;
    for (const dnk_node *node = graph->first; node; node = node->next, call++) {
        *call = (dnk_call){.attrs = node->attrs, .input_count = node->input_count, .output_count = node->output_count};
        DNK_TRY(place_list(l, node->inputs, node->input_count, &call->inputs, err));
        DNK_TRY(place_list(l, node->outputs, node->output_count, &call->outputs, err));
    }
    return DNK_OK;
}

dnk_status dnk_frame_create(const dnk_graph *graph, const dnk_range *bounds, dnk_frame *out, dnk_error *err) {
    const size_t symbols = dnk_symbol_count(graph->dims);
    *out = (dnk_frame){.graph = graph};
    out->symbols = dnk_arena_alloc(&out->arena, symbols, sizeof *out->symbols);
    out->bounds = dnk_arena_copy(&out->arena, bounds, symbols, sizeof *bounds);
    out->tensors = dnk_arena_alloc(&out->arena, graph->value_count, sizeof *out->tensors);
    out->calls = dnk_arena_alloc(&out->arena, graph->node_count, sizeof *out->calls);
    layout l = {.frame = out, .placed = dnk_arena_alloc(&out->arena, graph->value_count, sizeof(bool))};
    if (!out->symbols || !out->bounds || !out->tensors || !out->calls || !l.placed) return dnk_fail_memory(err);
    for (size_t i = 0; i < symbols; i++) out->symbols[i] = bounds[i].low;

    DNK_TRY(dnk_plan_create(graph, bounds, &l.plan, err));
    const dnk_status status = place_all(&l, err);
    dnk_plan_free(&l.plan);
    return status;
}

void dnk_frame_free(dnk_frame *frame) {
    free(frame->axes);
    dnk_region_free(&frame->activations);
    dnk_arena_free(&frame->arena);
    *frame = (dnk_frame){0};
}

dnk_status dnk_frame_bind(dnk_frame *frame, dnk_error *err) {
    const dnk_dims *dims = frame->graph->dims;
    for (size_t i = 0; i < dnk_symbol_count(dims); i++) {
        if (frame->symbols[i] >= frame->bounds[i].low && frame->symbols[i] <= frame->bounds[i].high) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "'%s' is %" PRId64 ", outside its range of %" PRId64 " to %" PRId64,
                        dnk_symbol_name(dims, i), frame->symbols[i], frame->bounds[i].low, frame->bounds[i].high);
    }
    for (const frame_axis *axis = frame->axes; axis < frame->axes + frame->axis_count; axis++) {
        int64_t size = 0;
        if (!dnk_dim_evaluate(axis->dim, frame->symbols, &size) || size < 0) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "the size %s is negative or too large",
                            dnk_dim_show(dims, axis->dim).text);
        }
        *axis->size = (size_t)size;
    }
    return DNK_OK;
}
