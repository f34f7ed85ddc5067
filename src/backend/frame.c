#include "backend/frame.h"

#include <inttypes.h>
#include <stdlib.h>

#include "graph/plan.h"

typedef struct dnk_frame_axis {
    const dnk_dim *dim;
    size_t *size;
} frame_axis;

typedef struct dnk_frame_stage {
    size_t first;
    size_t end;
} frame_stage;

typedef struct layout {
    dnk_frame *frame;
    dnk_plan plan;
    bool *placed; /* By value id. */
    frame_stage *stage;
    size_t fresh; /* No axis so far depends on this symbol or a later one. */
} layout;

static size_t measured_symbol(const dnk_node *node) {
    size_t symbol = 0;
    dnk_dim_is_symbol(((const dnk_dim_list *)node->attrs)->items[0], &symbol);
    return symbol;
}

static bool note_symbol(size_t symbol, dnk_range range, void *context) {
    (void)range;
    layout *l = context;
    if (symbol >= l->fresh) l->fresh = symbol + 1;
    return false;
}

/* Kernels take equal expressions for equal sizes, so a symbol must not change once a tensor has been sized by it. */
static dnk_status begin_stage(layout *l, const dnk_node *node, dnk_error *err) {
    const size_t symbol = measured_symbol(node);
    if (symbol < l->fresh) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%s node '%s' sets '%s', which is not a new symbol", node->op->name,
                        node->name, dnk_symbol_name(l->frame->graph->dims, symbol));
    }
    l->fresh = symbol + 1;
    l->stage = &l->frame->stages[symbol];
    *l->stage = (frame_stage){l->frame->axis_count, l->frame->axis_count};
    return DNK_OK;
}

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
        l->stage->end = frame->axis_count;
        dnk_dim_any_symbol(value->type.dims[axis], note_symbol, l);
    }
    const size_t item_size = dnk_dtype_size(tensor->dtype);
    if ((uintptr_t)value->data % item_size == 0) return DNK_OK;
    tensor->data = dnk_arena_copy(&frame->arena, value->data, dnk_tensor_count(tensor), item_size);
    return tensor->data ? DNK_OK : dnk_fail_memory(err);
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
    dnk_call *call = l->frame->calls;
    for (const dnk_node *node = graph->first; node; node = node->next, call++) {
        *call = (dnk_call){.attrs = node->attrs, .input_count = node->input_count, .output_count = node->output_count};
        call->symbols = l->frame->symbols;
        DNK_TRY(place_list(l, node->inputs, node->input_count, &call->inputs, err));
        if (node->op->measure) DNK_TRY(begin_stage(l, node, err));
        DNK_TRY(place_list(l, node->outputs, node->output_count, &call->outputs, err));
    }
    for (size_t i = 0; i < graph->output_count; i++) DNK_TRY(place(l, graph->outputs[i].value, err));
    return DNK_OK;
}

dnk_status dnk_frame_create(const dnk_graph *graph, const dnk_range *bounds, dnk_frame *out, dnk_error *err) {
    const size_t symbols = dnk_symbol_count(graph->dims);
    *out = (dnk_frame){.graph = graph};
    out->symbols = dnk_arena_alloc(&out->arena, symbols, sizeof *out->symbols);
    out->bounds = dnk_arena_copy(&out->arena, bounds, symbols, sizeof *bounds);
    out->tensors = dnk_arena_alloc(&out->arena, graph->value_count, sizeof *out->tensors);
    out->calls = dnk_arena_alloc(&out->arena, graph->node_count, sizeof *out->calls);
    out->stages = dnk_arena_alloc(&out->arena, symbols + 1, sizeof *out->stages);
    layout l = {.frame = out, .placed = dnk_arena_alloc(&out->arena, graph->value_count, sizeof(bool))};
    if (!out->symbols || !out->bounds || !out->tensors || !out->calls || !out->stages || !l.placed) {
        return dnk_fail_memory(err);
    }
    l.stage = &out->stages[symbols];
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

static dnk_status check_symbol(const dnk_frame *frame, size_t symbol, dnk_error *err) {
    const int64_t value = frame->symbols[symbol];
    const dnk_range range = frame->bounds[symbol];
    if (value >= range.low && value <= range.high) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "'%s' is %" PRId64 ", outside its range of %" PRId64 " to %" PRId64,
                    dnk_symbol_name(frame->graph->dims, symbol), value, range.low, range.high);
}

static dnk_status bind_axes(const dnk_frame *frame, frame_stage stage, dnk_error *err) {
    for (size_t i = stage.first; i < stage.end; i++) {
        const frame_axis *axis = &frame->axes[i];
        int64_t size = 0;
        if (!dnk_dim_evaluate(axis->dim, frame->symbols, &size) || size < 0) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "the size %s is negative or too large",
                            dnk_dim_show(frame->graph->dims, axis->dim).text);
        }
        *axis->size = (size_t)size;
    }
    return DNK_OK;
}

static void read_elements(const dnk_frame *frame, const dnk_value *input) {
    const dnk_tensor *tensor = &frame->tensors[input->id];
    for (size_t i = 0; input->elements && tensor->data && i < dnk_tensor_count(tensor); i++) {
        size_t symbol = 0;
        if (!dnk_dim_is_symbol(input->elements[i], &symbol)) continue;
        frame->symbols[symbol] = dnk_integer_load(tensor->dtype, tensor->data, i);
    }
}

dnk_status dnk_frame_bind(dnk_frame *frame, dnk_error *err) {
    const dnk_graph *graph = frame->graph;
    const size_t symbols = dnk_symbol_count(graph->dims);
    for (size_t i = 0; i < graph->input_count; i++) read_elements(frame, graph->inputs[i].value);
    for (size_t i = 0; i < symbols; i++) DNK_TRY(check_symbol(frame, i, err));
    return bind_axes(frame, frame->stages[symbols], err);
}

static dnk_status measure(dnk_frame *frame, const dnk_node *node, const dnk_call *call, dnk_error *err) {
    const size_t symbol = measured_symbol(node);
    frame->symbols[symbol] = (int64_t)node->op->measure(call);
    const dnk_status status = check_symbol(frame, symbol, err);
    if (status == DNK_OK) return bind_axes(frame, frame->stages[symbol], err);
    frame->symbols[symbol] = frame->bounds[symbol].low;
    return status;
}

dnk_status dnk_frame_run(dnk_frame *frame, const dnk_node *node, const dnk_call *call, dnk_error *err) {
    dnk_status status = node->op->measure ? measure(frame, node, call, err) : DNK_OK;
    if (status == DNK_OK) status = node->op->reference(call, err);
    return dnk_annotate(err, status, "%s node '%s'", node->op->name, node->name);
}
