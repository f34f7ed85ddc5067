#include "export/layouts/cpu_stages.h"

#include "base/size.h"

static const dnk_text_pair npu_options[] = {{"htp_performance_mode", "burst"}};

dnk_status dnk_cpu_stages_check(const dnk_windows *windows, dnk_error *err) {
    const dnk_windows_options *options = windows->options;
    const dnk_slot *slots = windows->graph->slots;
    if (options->context_count > 1) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "layout %s has one context, not %zu", options->layout->name,
                        options->context_count);
    }
    if (options->window < 2 || options->window >= options->contexts[0]) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "layout %s needs a window over 1 and under the context of %zu, not %zu", options->layout->name,
                        options->contexts[0], options->window);
    }
    for (size_t i = 1; i < windows->graph->slot_count; i++) {
        if (slots[i].heads == slots[0].heads && slots[i].head_size == slots[0].head_size) continue;
        return dnk_fail(err, DNK_UNSUPPORTED, "layout %s needs one shape of cache, but that of layer %zu differs",
                        options->layout->name, i);
    }
    return DNK_OK;
}

/* ---- What passes from the CPU's stages to the NPU's ---- */

typedef struct port {
    const char *name;
    dnk_shape shape;
    dnk_grid grid;
} port;

/* With AI Hub's names and shapes, where it has the like. */
static port table_port(dnk_builder *builder, size_t index) {
    const dnk_windows *windows = builder->windows;
    const dnk_row_table *table = &windows->tables[index];
    const size_t depth = table->stored->matrix.depth;
    port p = {dnk_canvas_text(&builder->canvas, "by_%s_%zu", table->by_position ? "position" : "token", index),
              table->by_position ? DNK_SHAPE(1, 1, builder->step.size, depth) : DNK_SHAPE(1, builder->step.size, depth),
              table->grid};
    const dnk_row_table *first_by_token = windows->tables;
    while (first_by_token < table && first_by_token->by_position) first_by_token++;
    if (table == first_by_token && !table->by_position) p.name = "input_embeds";
    if (table == windows->layers[0].cos) p.name = "position_ids_cos";
    if (table == windows->layers[0].sin) p.name = "position_ids_sin";
    return p;
}

static port bias_port(dnk_builder *builder, size_t index) {
    return (port){dnk_builder_bias_name(builder, builder->windows->layout->ports.bias, index),
                  DNK_SHAPE(1, 1, builder->step.size, builder->step.context), dnk_builder_bias_grid(builder)};
}

static bool has_quantizer(const dnk_windows *windows) {
    return windows->mode == DNK_CANVAS_QUANTIZED;
}

static const char *name_as_reals(dnk_builder *builder, port p) {
    return has_quantizer(builder->windows) ? dnk_canvas_text(&builder->canvas, "%s_before_quantizer", p.name) : p.name;
}

static const dnk_edge *take(dnk_builder *builder, port p) {
    return dnk_canvas_input(&builder->canvas, p.name, DNK_F32, p.shape, p.grid);
}

const dnk_edge *dnk_cpu_stages_lookup(dnk_builder *builder, size_t index) {
    const size_t depth = builder->windows->tables[index].stored->matrix.depth;
    const dnk_edge *rows = take(builder, table_port(builder, index));
    return dnk_canvas_reshape(&builder->canvas, rows, DNK_SHAPE(1, builder->step.size, depth));
}

size_t dnk_cpu_stages_reach(const dnk_builder *builder, size_t span) {
    return span ? dnk_min(span + builder->step.size, builder->step.context) : builder->step.context;
}

const dnk_edge *dnk_cpu_stages_bias(dnk_builder *builder, size_t index) {
    const size_t context = builder->step.context;
    const size_t first = context - dnk_cpu_stages_reach(builder, builder->windows->spans[index]);
    return dnk_canvas_slice(&builder->canvas, take(builder, bias_port(builder, index)), 3, first, context);
}

const dnk_edge *dnk_cpu_stages_past(dnk_builder *builder, size_t slot, bool values, const char *input,
                                    const char *output, const dnk_edge *fresh, dnk_shape shape) {
    dnk_pipeline_layer *layer = &builder->windows->pipeline->layers[slot];
    const dnk_edge *past = dnk_canvas_input(&builder->canvas, input, fresh->dtype, shape, fresh->grid);
    *(values ? &layer->values_in : &layer->keys_in) = dnk_builder_port(builder, input, past);
    *(values ? &layer->values_out : &layer->keys_out) = dnk_builder_keep(builder, output);
    return past;
}

void dnk_cpu_stages_logits(dnk_builder *builder, const dnk_edge *logits) {
    const dnk_port_names *ports = &builder->windows->layout->ports;
    const char *name = has_quantizer(builder->windows) ? ports->logit_codes : ports->logits;
    dnk_canvas_output(&builder->canvas, name, logits);
    builder->windows->pipeline->roles[DNK_ROLE_LOGITS] = dnk_builder_port(builder, name, logits);
}

/* ---- The CPU's stages ---- */

static const dnk_edge *take_role(dnk_builder *builder, dnk_role role, const char *name, size_t count) {
    builder->windows->pipeline->roles[role] = (dnk_wire_end){.name = name};
    return dnk_canvas_input(&builder->canvas, name, DNK_I32, DNK_SHAPE(1, count), (dnk_grid){0});
}

static void give_rows(dnk_builder *builder, bool by_position, const dnk_edge *indices) {
    for (size_t i = 0; i < builder->windows->table_count; i++) {
        const dnk_row_table *table = &builder->windows->tables[i];
        if (table->by_position != by_position) continue;
        const port p = table_port(builder, i);
        const dnk_edge *rows = dnk_layout_table_rows(builder, table->stored, indices);
        dnk_canvas_output(&builder->canvas, name_as_reals(builder, p),
                          dnk_canvas_reshape(&builder->canvas, rows, p.shape));
    }
}

static const dnk_edge *test(dnk_canvas *canvas, const char *type, const dnk_edge *a, const dnk_edge *b) {
    return dnk_canvas_raw(canvas, &(dnk_operation){type, .inputs = {a, b}}, DNK_BOOL);
}

/* `ages` is how far each column lies before each token. */
static void give_bias(dnk_builder *builder, port p, size_t span, const dnk_edge *ages, const dnk_edge *mask) {
    dnk_canvas *canvas = &builder->canvas;
    const dnk_edge *zero = dnk_canvas_constant(canvas, DNK_I32, (dnk_shape){0}, &(int32_t){0});
    const dnk_edge *seen = test(canvas, "And", test(canvas, "GreaterOrEqual", ages, zero), mask);
    if (span) {
        const dnk_edge *limit = dnk_canvas_constant(canvas, DNK_I32, (dnk_shape){0}, &(int32_t){(int32_t)span});
        seen = test(canvas, "And", seen, test(canvas, "Less", ages, limit));
    }
    dnk_operation choose = {"Where", .inputs = {seen}, .shape = p.shape};
    choose.inputs[1] = dnk_canvas_reals(canvas, &(float){0}, 1);
    choose.inputs[2] = dnk_canvas_reals(canvas, &builder->windows->pipeline->masked, 1);
    dnk_canvas_output(canvas, name_as_reals(builder, p), dnk_canvas_raw(canvas, &choose, DNK_F32));
}

/* A column's position is the number of ones before it in the mask. */
static void draw_positions(dnk_builder *builder) {
    dnk_canvas *canvas = &builder->canvas;
    const dnk_edge *mask =
        take_role(builder, DNK_ROLE_MASK, builder->windows->layout->ports.mask, builder->step.context);
    const dnk_edge *positions = take_role(builder, DNK_ROLE_POSITIONS, "position_ids", DNK_ANY_STEP);
    const dnk_edge *axis = dnk_canvas_constant(canvas, DNK_I32, (dnk_shape){0}, &(int32_t){1});
    const dnk_operation count = {"CumSum", .inputs = {mask, axis}, .attributes = {DNK_INT_ATTRIBUTE("exclusive", 1)}};
    dnk_operation subtract = {"Sub",
                              .inputs = {dnk_canvas_reshape(canvas, positions, DNK_SHAPE(1, 1, DNK_ANY_STEP, 1))}};
    subtract.inputs[1] = dnk_canvas_raw(canvas, &count, DNK_I32);
    const dnk_edge *ages = dnk_canvas_raw(canvas, &subtract, DNK_I32);
    mask = dnk_canvas_cast(canvas, mask, DNK_BOOL);
    for (size_t i = 0; i < builder->windows->span_count; i++) {
        give_bias(builder, bias_port(builder, i), builder->windows->spans[i], ages, mask);
    }
    give_rows(builder, true, positions);
}

static void draw_embedding(dnk_builder *builder) {
    give_rows(builder, false, take_role(builder, DNK_ROLE_TOKENS, "input_ids", DNK_ANY_STEP));
}

static void draw_quantizer(dnk_builder *builder) {
    dnk_canvas *canvas = &builder->canvas;
    canvas->mode = DNK_CANVAS_QUANTIZED;
    const size_t biases = builder->windows->span_count;
    for (size_t i = 0; i < biases + builder->windows->table_count; i++) {
        const port p = i < biases ? bias_port(builder, i) : table_port(builder, i - biases);
        const dnk_edge *reals = take(builder, (port){name_as_reals(builder, p), .shape = p.shape});
        dnk_canvas_output(canvas, p.name, dnk_canvas_regrid(canvas, reals, p.grid));
    }
}

/* With the logits' true scale, so that sampling is right too. */
static void draw_dequantizer(dnk_builder *builder) {
    dnk_pipeline *pipeline = builder->windows->pipeline;
    dnk_wire_end *role = &pipeline->roles[DNK_ROLE_LOGITS];
    builder->canvas.mode = DNK_CANVAS_QUANTIZED;
    builder->stage->is_head = true;
    const port codes = {
        role->name, DNK_SHAPE(1, DNK_ANY_STEP, pipeline->vocabulary), {DNK_U16, role->scale, role->zero}};
    const dnk_edge reals = {take(builder, codes)->name, DNK_F32, .shape = codes.shape};
    *role = (dnk_wire_end){.name = builder->windows->layout->ports.logits};
    dnk_canvas_output(&builder->canvas, role->name, &reals);
}

static dnk_status write_stage(dnk_windows *windows, const char *name, void (*draw)(dnk_builder *builder),
                              dnk_error *err) {
    const dnk_step_shape step = {DNK_ANY_STEP, windows->pipeline->contexts[0], true};
    dnk_builder builder;
    const dnk_status status = dnk_builder_begin(windows, step, "", &builder, err);
    if (status == DNK_OK) {
        const char *file = dnk_builder_keep(&builder, dnk_canvas_text(&builder.canvas, "%s.onnx", name));
        *builder.stage = (dnk_stage){name, file, .context = step.context, .on_prompt = true, .on_token = true};
        builder.canvas.mode = DNK_CANVAS_PLAIN;
        draw(&builder);
    }
    return dnk_builder_end(&builder, status, err);
}

dnk_status dnk_cpu_stages_lead(dnk_windows *windows, dnk_step_shape step, dnk_error *err) {
    if (!step.on_prompt) return DNK_OK;
    DNK_TRY(write_stage(windows, "position-processor", draw_positions, err));
    DNK_TRY(write_stage(windows, "embedding", draw_embedding, err));
    return has_quantizer(windows) ? write_stage(windows, "quantizer", draw_quantizer, err) : DNK_OK;
}

/* GenAI takes every token of this id for padding. A model's own pad is often its end of turn, which chats are full of,
 * and the last id is the least likely to be in a text. */
static int32_t choose_pad(const dnk_pipeline *pipeline) {
    for (int32_t pad = (int32_t)pipeline->vocabulary - 1; pad > 0; pad--) {
        size_t i = 0;
        while (i < pipeline->end_token_count && pipeline->end_tokens[i] != pad) i++;
        if (i == pipeline->end_token_count) return pad;
    }
    return 0;
}

dnk_status dnk_cpu_stages_finish(dnk_windows *windows, dnk_error *err) {
    dnk_pipeline *pipeline = windows->pipeline;
    pipeline->pad_token = choose_pad(pipeline);
    pipeline->soc = windows->options->soc;
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        dnk_stage *stage = &pipeline->stages[i];
        stage->provider_options = npu_options;
        stage->provider_option_count = stage->on_npu ? DNK_COUNT_OF(npu_options) : 0;
    }
    return has_quantizer(windows) ? write_stage(windows, "dequantizer", draw_dequantizer, err) : DNK_OK;
}
