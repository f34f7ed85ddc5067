/* The layout for stock ONNX Runtime GenAI: right-aligned, with a graph that slides its own cache. That is the one form
 * in which GenAI 0.18 feeds positions and a mask, and attention stays on the NPU. */
#include "export/layouts/cpu_stages.h"

/* Past and present are [1,H,C,D]. The present is the past without its first S rows, and then the step's. */
static const dnk_edge *cache(dnk_builder *builder, size_t slot, bool values, const dnk_edge *fresh) {
    dnk_canvas *canvas = &builder->canvas;
    const dnk_step_shape step = builder->step;
    const char *side = values ? "value" : "key";
    const char *input = dnk_canvas_text(canvas, "past_key_values.%zu.%s", slot, side);
    const char *output = dnk_canvas_text(canvas, "present.%zu.%s", slot, side);
    if (!values) fresh = dnk_canvas_swap_axes(canvas, fresh, 2, 3);
    dnk_shape shape = fresh->shape;
    shape.dims[2] = step.context;
    const dnk_edge *past = dnk_cpu_stages_past(builder, slot, values, input, output, fresh, shape);
    const dnk_operation concat = dnk_canvas_join(dnk_canvas_slice(canvas, past, 2, step.size, step.context), fresh, 2);
    const dnk_edge *present = dnk_canvas_move(canvas, &concat);
    dnk_canvas_output(canvas, output, present);
    const size_t reach = dnk_cpu_stages_reach(builder, builder->windows->pipeline->layers[slot].span);
    const dnk_edge *seen = dnk_canvas_slice(canvas, present, 2, step.context - reach, step.context);
    return values ? seen : dnk_canvas_swap_axes(canvas, seen, 2, 3);
}

const dnk_window_layout dnk_window_layout_genai = {
    .name = "genai",
    .flavour = DNK_FLAVOUR_GRAPH_SLIDES,
    .ports = {"attention_mask", "attention_bias", "logit_codes", "logits"},
    .check = dnk_cpu_stages_check,
    .lead = dnk_cpu_stages_lead,
    .lookup = dnk_cpu_stages_lookup,
    .bias = dnk_cpu_stages_bias,
    .cache = cache,
    .logits = dnk_cpu_stages_logits,
    .finish = dnk_cpu_stages_finish,
};
