/* Our own layout. The host does the lookups and fills the bias. A graph reads a layer's whole past, P rows, and
 * returns only its S new ones, so attention sees T = P + S. */
#include "export/windows/builder.h"

static const dnk_edge *take(dnk_builder *builder, const char *name, dnk_dtype dtype, dnk_shape shape, dnk_grid grid,
                            dnk_wire_end *port) {
    const dnk_edge *edge = dnk_canvas_input(&builder->canvas, name, dtype, shape, grid);
    *port = dnk_builder_port(builder, name, edge);
    return edge;
}

static const dnk_edge *lookup(dnk_builder *builder, size_t index) {
    const dnk_row_table *table = &builder->windows->tables[index];
    const char *name = dnk_canvas_text(&builder->canvas, "by_%s_%zu", table->by_position ? "position" : "token", index);
    const dnk_shape shape = DNK_SHAPE(1, builder->step.size, table->stored->matrix.depth);
    return take(builder, name, DNK_F32, shape, table->grid, &builder->windows->pipeline->lookups[index].input);
}

static const dnk_edge *bias(dnk_builder *builder, size_t index) {
    const dnk_step_shape step = builder->step;
    dnk_pipeline *pipeline = builder->windows->pipeline;
    const size_t past = dnk_pipeline_past(pipeline, pipeline->biases[index].span, step.context);
    return take(builder, dnk_builder_bias_name(builder, "attention_bias", index), DNK_F32,
                DNK_SHAPE(1, 1, step.size, past + step.size), dnk_builder_bias_grid(builder),
                &pipeline->biases[index].input);
}

static const dnk_edge *cache(dnk_builder *builder, size_t slot, bool values, const dnk_edge *fresh) {
    dnk_canvas *canvas = &builder->canvas;
    dnk_pipeline_layer *layer = &builder->windows->pipeline->layers[slot];
    const char *side = values ? "values" : "keys";
    const char *output = dnk_builder_keep(builder, dnk_canvas_text(canvas, "new_%s_%zu", side, slot));
    dnk_canvas_output(canvas, output, fresh);
    *(values ? &layer->values_out : &layer->keys_out) = output;

    const size_t axis = values ? 2 : 3;
    dnk_shape shape = fresh->shape;
    shape.dims[axis] = dnk_pipeline_past(builder->windows->pipeline, layer->span, builder->step.context);
    const dnk_edge *past = take(builder, dnk_canvas_text(canvas, "past_%s_%zu", side, slot), fresh->dtype, shape,
                                fresh->grid, values ? &layer->values_in : &layer->keys_in);
    const dnk_operation concat = dnk_canvas_join(past, fresh, axis);
    return dnk_canvas_move(canvas, &concat);
}

static void logits(dnk_builder *builder, const dnk_edge *edge) {
    dnk_canvas_output(&builder->canvas, "logits", edge);
    builder->windows->pipeline->roles[DNK_ROLE_LOGITS] = dnk_builder_port(builder, "logits", edge);
}

const dnk_window_layout dnk_window_layout_native = {
    .name = "native", .flavour = DNK_FLAVOUR_NATIVE, .lookup = lookup, .bias = bias, .cache = cache, .logits = logits};
