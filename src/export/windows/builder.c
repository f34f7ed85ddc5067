#include "export/windows/builder.h"

#include <stdlib.h>

#include "tensor/nbits.h"

const char *dnk_builder_keep(dnk_builder *builder, const char *text) {
    const char *copy = dnk_arena_string(&builder->windows->pipeline->arena, dnk_str_of(text));
    if (!copy) dnk_canvas_fail_memory(&builder->canvas);
    return copy ? copy : "";
}

dnk_wire_end dnk_builder_port(dnk_builder *builder, const char *name, const dnk_edge *edge) {
    return (dnk_wire_end){dnk_builder_keep(builder, name), edge->grid.scale, edge->grid.zero};
}

const char *dnk_builder_bias_name(dnk_builder *builder, const char *stem, size_t index) {
    const size_t span = builder->windows->spans[index];
    return span ? dnk_canvas_text(&builder->canvas, "%s_last_%zu", stem, span) : stem;
}

dnk_grid dnk_builder_bias_grid(const dnk_builder *builder) {
    return dnk_grid_u16((dnk_interval){builder->windows->pipeline->masked, 0});
}

dnk_status dnk_builder_begin(dnk_windows *windows, dnk_step_shape step, const char *suffix, dnk_builder *out,
                             dnk_error *err) {
    *out = (dnk_builder){windows, step, .canvas = {.mode = windows->mode, .ranges = &windows->ranges}};
    dnk_pipeline *pipeline = windows->pipeline;
    if (pipeline->stage_count == DNK_PIPELINE_MAX_STAGES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the export is over the limit of %d graphs; give fewer contexts",
                        DNK_PIPELINE_MAX_STAGES);
    }
    const char *name =
        dnk_canvas_text(&out->canvas, "%s_%zu%s", step.on_prompt ? "window" : "token", step.context, suffix);
    out->stage = &pipeline->stages[pipeline->stage_count++];
    *out->stage = (dnk_stage){.name = dnk_builder_keep(out, name),
                              .file = dnk_builder_keep(out, dnk_canvas_text(&out->canvas, "%s.onnx", name)),
                              .context = step.context,
                              .on_prompt = step.on_prompt,
                              .on_token = !step.on_prompt,
                              .on_npu = true};
    out->edges = calloc(windows->graph->value_count, sizeof *out->edges);
    return out->edges ? DNK_OK : dnk_fail_memory(err);
}

dnk_status dnk_builder_end(dnk_builder *builder, dnk_status status, dnk_error *err) {
    dnk_path path;
    if (status == DNK_OK) status = dnk_path_join(builder->windows->folder, builder->stage->file, &path, err);
    if (status == DNK_OK) status = dnk_canvas_save(&builder->canvas, builder->stage->name, path.text, err);
    dnk_canvas_free(&builder->canvas);
    free(builder->edges);
    return status;
}

static const dnk_edge *part_of(dnk_builder *builder, const dnk_stored *stored, const char *kind, dnk_part part,
                               dnk_dtype dtype, dnk_shape shape) {
    if (part.size == 0) return NULL;
    const char *name = dnk_canvas_text(&builder->canvas, "%s_%zu", kind, stored->number);
    return dnk_canvas_external(&builder->canvas, name, dtype, shape, DNK_PIPELINE_WEIGHTS, part.offset);
}

dnk_weight_edges dnk_builder_weights(dnk_builder *builder, const dnk_stored *stored) {
    const dnk_matrix *matrix = &stored->matrix;
    const size_t channels = matrix->channels;
    if (matrix->layout != &dnk_layout_nbits) {
        const dnk_shape shape = matrix->layout == &dnk_layout_rows ? DNK_SHAPE(channels, matrix->depth)
                                                                   : DNK_SHAPE(matrix->depth, channels);
        return (dnk_weight_edges){
            part_of(builder, stored, "weights", stored->data, stored->bits ? DNK_I8 : matrix->dtype, shape),
            part_of(builder, stored, "scales", stored->scales, DNK_F32, DNK_SHAPE(channels)), NULL};
    }
    const size_t blocks = matrix->depth / matrix->group;
    const size_t zero_bytes = dnk_nbits_zero_bytes(stored->bits, blocks);
    return (dnk_weight_edges){
        part_of(builder, stored, "weights", stored->data, DNK_U8, DNK_SHAPE(channels, blocks, matrix->stride / blocks)),
        part_of(builder, stored, "scales", stored->scales, DNK_F32, DNK_SHAPE(channels, blocks)),
        part_of(builder, stored, "zeros", stored->zeros, DNK_U8, DNK_SHAPE(channels, zero_bytes))};
}
