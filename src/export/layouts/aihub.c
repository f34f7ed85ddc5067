/* Qualcomm AI Hub's layout: right-aligned, with a uint8 cache that the host slides, and AI Hub's names. */
#include <stdio.h>

#include "export/layouts/cpu_stages.h"

static dnk_status check(const dnk_windows *windows, dnk_error *err) {
    const dnk_windows_options *options = windows->options;
    if (!options->calibrate) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "layout aihub has a uint8 cache, which needs a calibration text");
    }
    if (options->contexts[0] / 2 < options->window) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "layout aihub needs a context of at least two windows of %zu, not %zu", options->window,
                        options->contexts[0]);
    }
    return dnk_cpu_stages_check(windows, err);
}

/* Between [1,H,...] and [H,1,...]. */
static const dnk_edge *swap_batch(dnk_canvas *canvas, const dnk_edge *x) {
    const size_t *dims = x->shape.dims;
    return dnk_canvas_reshape(canvas, x, DNK_SHAPE(dims[1], dims[0], dims[2], dims[3]));
}

/* The past has C - S positions, and only the step's own leave. */
static const dnk_edge *cache(dnk_builder *builder, size_t slot, bool values, const dnk_edge *fresh) {
    dnk_canvas *canvas = &builder->canvas;
    const char *side = values ? "value" : "key";
    const char *input = dnk_canvas_text(canvas, "past_%s_%zu_in", side, slot);
    const char *output = dnk_canvas_text(canvas, "past_%s_%zu_out", side, slot);
    const dnk_edge *rows = swap_batch(canvas, fresh);
    dnk_canvas_output(canvas, output, rows);

    const size_t axis = values ? 2 : 3;
    dnk_shape shape = rows->shape;
    shape.dims[axis] = builder->step.context - builder->step.size;
    const dnk_edge *past = dnk_cpu_stages_past(builder, slot, values, input, output, fresh, shape);
    const size_t reach = dnk_cpu_stages_reach(builder, builder->windows->pipeline->layers[slot].span);
    past = dnk_canvas_slice(canvas, swap_batch(canvas, past), axis, builder->step.context - reach, shape.dims[axis]);
    const dnk_operation concat = dnk_canvas_join(past, fresh, axis);
    return dnk_canvas_move(canvas, &concat);
}

/* As in prompt_ar128_cl4096_1_of_3. */
static dnk_status rename_part(const dnk_windows *windows, dnk_stage *stage, size_t part, size_t parts, dnk_error *err) {
    dnk_pipeline *pipeline = windows->pipeline;
    char file[128];
    snprintf(file, sizeof file, "%s_ar%zu_cl%zu_%zu_of_%zu.onnx", stage->on_prompt ? "prompt" : "token",
             stage->on_prompt ? pipeline->window : 1, stage->context, part + 1, parts);
    dnk_path from;
    dnk_path to;
    DNK_TRY(dnk_path_join(windows->folder, stage->file, &from, err));
    DNK_TRY(dnk_path_join(windows->folder, file, &to, err));
    if (rename(from.text, to.text) != 0) return dnk_file_fail(err, "rename", from.text);
    stage->name = dnk_arena_string(&pipeline->arena, (dnk_str){file, strcspn(file, ".")});
    stage->file = dnk_arena_string(&pipeline->arena, dnk_str_of(file));
    return stage->name && stage->file ? DNK_OK : dnk_fail_memory(err);
}

/* The NPU's stages are the last so far: the prompt's parts, then as many of the token's. */
static dnk_status finish(dnk_windows *windows, dnk_error *err) {
    const dnk_pipeline *pipeline = windows->pipeline;
    size_t first = 0;
    while (!pipeline->stages[first].on_npu) first++;
    const size_t parts = (pipeline->stage_count - first) / 2;
    for (size_t i = 0; i < 2 * parts; i++) {
        DNK_TRY(rename_part(windows, &pipeline->stages[first + i], i % parts, parts, err));
    }
    return dnk_cpu_stages_finish(windows, err);
}

const dnk_window_layout dnk_window_layout_aihub = {
    .name = "aihub",
    .flavour = DNK_FLAVOUR_HOST_SLIDES,
    .ports = {"attention_mask_before_processor", "attention_mask", "logits", "logits_dequantized"},
    .check = check,
    .lead = dnk_cpu_stages_lead,
    .lookup = dnk_cpu_stages_lookup,
    .bias = dnk_cpu_stages_bias,
    .cache = cache,
    .logits = dnk_cpu_stages_logits,
    .finish = finish,
};
