#include "backend/opencl/placement.h"

#include "base/size.h"
#include "graph/plan.h"

enum { WORD = 4, PORT_ALIGNMENT = DNK_PLAN_ALIGNMENT / WORD };

typedef struct planning {
    dnk_cl_builder *builder;
    dnk_cl_placement *placement;
    dnk_range *bounds;
    size_t *sizes; /* Bytes, by value id. */
    size_t largest;
} planning;

dnk_status dnk_cl_zeros(dnk_cl_builder *builder, size_t bytes, const char *purpose, cl_mem *out, dnk_error *err) {
    const dnk_cl_context *context = builder->context;
    const size_t size = dnk_round_up(dnk_max(bytes, 1), WORD);
    DNK_TRY(dnk_cl_buffer_create(context, size, purpose, out, err));
    DNK_TRY(dnk_cl_keep(builder, *out, err));
    const cl_uint zero = 0;
    const cl_int code = context->cl->EnqueueFillBuffer(context->queue, *out, &zero, WORD, 0, size, 0, NULL, NULL);
    return dnk_cl_status(code, "clear a buffer", err);
}

/* Sizes the activations for passes of `rows` rows. */
static dnk_status measure(planning *p, size_t rows, dnk_error *err) {
    dnk_cl_builder *builder = p->builder;
    const dnk_decoder *decoder = &p->placement->decoder;
    const size_t logits_bytes = dnk_min(DNK_CL_LOGITS_BYTES, builder->context->device.max_allocation);
    builder->most_rows[DNK_CL_NEW] = rows;
    builder->most_rows[DNK_CL_WANTED] = dnk_min(rows, dnk_max(1, logits_bytes / WORD / decoder->vocabulary));
    dnk_decoder_bounds(builder->graph, decoder, rows, builder->positions, p->bounds);
    p->bounds[decoder->wanted_symbol].high = (int64_t)builder->most_rows[DNK_CL_WANTED];
    p->largest = 0;
    for (const dnk_node *node = builder->graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->output_count; i++) {
            const dnk_value *value = node->outputs[i];
            DNK_TRY(dnk_value_max_bytes(builder->graph, value, p->bounds, &p->sizes[value->id], err));
            p->sizes[value->id] = dnk_round_up(p->sizes[value->id], DNK_PLAN_ALIGNMENT);
            if (value != decoder->logits) p->largest = dnk_max(p->largest, p->sizes[value->id]);
        }
    }
    return DNK_OK;
}

/* Puts the values that start within [start, start + span) of the plan in one buffer. The last may reach past that
 * range, into what the next buffer has too, which wastes a little and harms nothing. */
static dnk_status place_window(planning *p, const dnk_plan *plan, size_t start, size_t span, dnk_error *err) {
    const size_t count = p->builder->graph->value_count;
    size_t bytes = 0;
    for (size_t id = 0; id < count; id++) {
        const size_t offset = plan->offsets[id] - start;
        if (plan->offsets[id] != DNK_UNPLANNED && offset < span) bytes = dnk_max(bytes, offset + p->sizes[id]);
    }
    cl_mem buffer = NULL;
    DNK_TRY(dnk_cl_zeros(p->builder, bytes, "activations", &buffer, err));
    for (size_t id = 0; id < count; id++) {
        const size_t offset = plan->offsets[id] - start;
        if (plan->offsets[id] == DNK_UNPLANNED || offset >= span) continue;
        p->placement->places[id] = (dnk_cl_place){buffer, offset / WORD};
    }
    return DNK_OK;
}

static dnk_status place_activations(planning *p, dnk_error *err) {
    const size_t limit = p->builder->context->device.max_allocation;
    dnk_plan plan;
    DNK_TRY(dnk_plan_create(p->builder->graph, p->bounds, &plan, err));
    const size_t window = dnk_max(1, limit / 2 / DNK_PLAN_ALIGNMENT) * DNK_PLAN_ALIGNMENT;
    const size_t span = plan.bytes <= limit ? plan.bytes + 1 : window;
    dnk_status status = DNK_OK;
    for (size_t start = 0; start <= plan.bytes && status == DNK_OK; start += span) {
        status = place_window(p, &plan, start, span, err);
    }
    dnk_plan_free(&plan);
    return status;
}

static dnk_status place_ports(const planning *p, dnk_error *err) {
    dnk_cl_builder *builder = p->builder;
    dnk_cl_placement *placement = p->placement;
    const dnk_decoder *decoder = &placement->decoder;
    const dnk_value *inputs[] = {decoder->tokens, decoder->positions, decoder->rows};
    const size_t head = dnk_round_up(sizeof(dnk_cl_step) / WORD, PORT_ALIGNMENT);
    const size_t stride = dnk_round_up(builder->most_rows[DNK_CL_NEW], PORT_ALIGNMENT);
    placement->step_bytes = (head + DNK_COUNT_OF(inputs) * stride) * WORD;
    DNK_TRY(dnk_cl_zeros(builder, placement->step_bytes, "the step", &builder->step, err));
    for (size_t i = 0; i < DNK_COUNT_OF(inputs); i++) {
        placement->places[inputs[i]->id] = (dnk_cl_place){builder->step, head + i * stride};
    }
    cl_mem *logits = &placement->places[decoder->logits->id].buffer;
    const size_t bytes = builder->most_rows[DNK_CL_WANTED] * decoder->vocabulary * WORD;
    DNK_TRY(dnk_cl_buffer_create(builder->context, bytes, "logits", logits, err));
    return dnk_cl_keep(builder, *logits, err);
}

dnk_status dnk_cl_placement_create(dnk_cl_builder *builder, size_t chunk, dnk_cl_placement *out, dnk_error *err) {
    const dnk_graph *graph = builder->graph;
    DNK_TRY(dnk_decoder_find(graph, &out->decoder, err));
    out->places = dnk_arena_alloc(&builder->arena, graph->value_count, sizeof *out->places);
    planning p = {.builder = builder,
                  .placement = out,
                  .bounds = dnk_arena_alloc(&builder->arena, dnk_symbol_count(graph->dims), sizeof *p.bounds),
                  .sizes = dnk_arena_alloc(&builder->arena, graph->value_count, sizeof *p.sizes)};
    if (!out->places || !p.bounds || !p.sizes) return dnk_fail_memory(err);

    /* A value must fit in what is left of a buffer after any start within its window. */
    DNK_TRY(measure(&p, chunk, err));
    while (p.largest > builder->context->device.max_allocation / 2 && builder->most_rows[DNK_CL_NEW] > 1) {
        DNK_TRY(measure(&p, builder->most_rows[DNK_CL_NEW] / 2, err));
    }
    DNK_TRY(place_activations(&p, err));
    return place_ports(&p, err);
}

dnk_status dnk_cl_placement_find(dnk_cl_builder *builder, dnk_cl_placement *placement, const dnk_value *value,
                                 dnk_cl_place *out, dnk_error *err) {
    if (value->type.dtype != DNK_F32 && value->type.dtype != DNK_I32) {
        return dnk_fail(err, DNK_UNSUPPORTED, "'%s' is %s, and the GPU takes only F32 and I32", value->name,
                        dnk_dtype_name(value->type.dtype));
    }
    dnk_cl_place *place = &placement->places[value->id];
    if (!place->buffer) {
        dnk_tensor tensor;
        if (!dnk_value_tensor(value, &tensor) || !tensor.data) {
            return dnk_fail(err, DNK_UNSUPPORTED, "'%s' is neither an activation nor a constant", value->name);
        }
        cl_mem buffer = NULL;
        const dnk_bytes bytes = {tensor.data, dnk_tensor_bytes(&tensor)};
        DNK_TRY(dnk_cl_buffer_copy(builder->context, bytes, "a constant", &buffer, err));
        DNK_TRY(dnk_cl_keep(builder, buffer, err));
        place->buffer = buffer;
    }
    *out = *place;
    return DNK_OK;
}
