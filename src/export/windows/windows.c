#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "export/matrix_source.h"
#include "export/windows/emit.h"
#include "passes/identity.h"
#include "passes/passes.h"

/* Half of the largest F16, so that adding a score cannot overflow. */
#define FLOAT_MASKED (-32768.0F)

/* ---- The manifest ---- */

/* Whether attention's own RoPE is all that reads a table of positions. */
static bool is_movable(const dnk_windows *windows) {
    size_t uses = 0;
    for (const dnk_node *node = windows->graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->output_count; i++) {
            const dnk_row_table *table = windows->values[node->outputs[i]->id].table;
            if (table && table->by_position) uses += node->outputs[i]->uses;
        }
    }
    return uses == windows->angle_uses;
}

/* A matrix of the layers, unless there is only the head. Calibration gives 8 bits to a few among 4-bit ones. */
static const dnk_stored *typical_matrix(const dnk_windows *windows) {
    const dnk_stored *stored = windows->store.first;
    while (stored->next && (!stored->multiplied || stored->by_token)) stored = stored->next;
    for (const dnk_stored *later = stored; later; later = later->next) {
        if (later->bits == 4) return later;
    }
    return stored;
}

static dnk_status describe_model(const dnk_windows *windows, dnk_pipeline *out, dnk_error *err) {
    const dnk_windows_options *options = windows->options;
    const dnk_stored *typical = typical_matrix(windows);
    dnk_weights_summary summary;
    DNK_TRY(dnk_weights_summarize(windows->graph, &summary, err));
    out->window = options->window;
    out->vocabulary = windows->decoder.vocabulary;
    out->end_tokens = options->end_tokens;
    out->end_token_count = options->end_token_count;
    out->movable = is_movable(windows);
    out->identity = windows->graph->identity;
    out->rotation = dnk_graph_rotation(windows->graph);
    out->architecture = windows->graph->architecture ? windows->graph->architecture : "";
    out->weights = typical->bits == 4                 ? "q4"
                   : typical->bits == 8               ? "q8"
                   : typical->matrix.dtype == DNK_F16 ? "f16"
                                                      : "f32";
    out->activations = options->calibrate ? "uint16" : "float";
    out->group = typical->matrix.group;
    out->parameters = summary.parameters;
    out->weight_bytes = windows->store.size;
    out->weights_file = DNK_PIPELINE_WEIGHTS;
    out->notes = dnk_arena_string(&out->arena, dnk_buffer_str(options->notes));
    return out->notes ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status describe_parts(const dnk_windows *windows, dnk_pipeline *out, dnk_error *err) {
    out->lookup_count = windows->table_count;
    out->layer_count = windows->graph->slot_count;
    out->lookups = dnk_arena_alloc(&out->arena, out->lookup_count, sizeof *out->lookups);
    out->layers = dnk_arena_alloc(&out->arena, out->layer_count, sizeof *out->layers);
    out->stages = dnk_arena_alloc(&out->arena, DNK_PIPELINE_MAX_STAGES, sizeof *out->stages);
    if (!out->lookups || !out->layers || !out->stages) return dnk_fail_memory(err);
    for (size_t i = 0; i < out->lookup_count; i++) {
        const dnk_row_table *table = &windows->tables[i];
        out->lookups[i] = (dnk_lookup){.by_position = table->by_position, .table = table->stored->matrix};
    }
    out->bias_count = windows->span_count;
    for (size_t i = 0; i < out->bias_count; i++) out->biases[i] = (dnk_bias){.span = windows->spans[i]};
    for (size_t i = 0; i < out->layer_count; i++) {
        const dnk_layer_plan *plan = &windows->layers[i];
        const dnk_slot slot = windows->graph->slots[i];
        out->layers[i] = (dnk_pipeline_layer){.heads = slot.heads,
                                              .head_size = slot.head_size,
                                              .span = windows->spans[plan->bias],
                                              .cos = plan->cos ? &out->lookups[plan->cos - windows->tables] : NULL,
                                              .sin = plan->sin ? &out->lookups[plan->sin - windows->tables] : NULL,
                                              .interleaved = plan->interleaved};
    }
    return DNK_OK;
}

/* ---- The graphs ---- */

/* In whatever mode and layout `windows` has now. */
static dnk_status write_graphs(dnk_windows *windows, const size_t *contexts, size_t context_count, dnk_error *err) {
    dnk_pipeline *pipeline = windows->pipeline;
    pipeline->flavour = windows->layout->flavour;
    pipeline->context_count = context_count;
    pipeline->stage_count = 0;
    memcpy(pipeline->contexts, contexts, context_count * sizeof *contexts);
    memset(pipeline->roles, 0, sizeof pipeline->roles);
    DNK_TRY(describe_parts(windows, pipeline, err));
    for (size_t i = 0; i < context_count; i++) {
        DNK_TRY(dnk_windows_write_step(windows, (dnk_step_shape){pipeline->window, contexts[i], true}, err));
        DNK_TRY(dnk_windows_write_step(windows, (dnk_step_shape){1, contexts[i], false}, err));
    }
    return DNK_OK;
}

/* ---- Calibration ---- */

/* The whole table, since the text has few of its rows. */
static dnk_grid grid_of_table(const dnk_windows *windows, const dnk_stored *stored) {
    dnk_interval span = {0};
    float weights[DNK_MAX_GROUP * DNK_PANEL];
    const size_t depth = stored->matrix.depth;
    for (size_t panel = 0; panel * DNK_PANEL < stored->matrix.channels; panel++) {
        for (size_t first = 0; first < depth; first += DNK_MAX_GROUP) {
            const size_t count = dnk_min(DNK_MAX_GROUP, depth - first);
            dnk_matrix_read_panel(&stored->source, panel, first, count, weights);
            dnk_interval_include(&span, weights, count * DNK_PANEL);
        }
    }
    dnk_evict_source(&windows->options->packing, &stored->source);
    return dnk_grid_u16(span);
}

/* As little as takes the highest score of any layer below its lowest. More would cost the NPU's sum its precision. */
static float integer_masked(const dnk_windows *windows) {
    float widest = 0;
    for (size_t i = 0; i < windows->graph->slot_count; i++) {
        const dnk_interval *scores = windows->layers[i].scores;
        widest = fmaxf(widest, scores->high - scores->low);
    }
    return -ceilf(widest + DNK_MASK_MARGIN);
}

/* The largest context, because RoPE turns the slowest pairs further there. */
static dnk_status calibrate(dnk_windows *windows, dnk_error *err) {
    const dnk_windows_options *options = windows->options;
    dnk_pipeline *pipeline = windows->pipeline;
    windows->layout = &dnk_window_layout_native;
    windows->mode = DNK_CANVAS_MEASURING;
    windows->kv = DNK_F32;
    DNK_TRY(write_graphs(windows, &options->contexts[options->context_count - 1], 1, err));
    DNK_TRY(options->calibrate(options->calibrate_context, pipeline, windows->folder, DNK_CANVAS_RANGES,
                               &windows->ranges, err));
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        dnk_path path;
        DNK_TRY(dnk_path_join(windows->folder, pipeline->stages[i].file, &path, err));
        if (remove(path.text) != 0) return dnk_file_fail(err, "remove", path.text);
    }
    for (size_t i = 0; i < windows->table_count; i++) {
        windows->tables[i].grid = grid_of_table(windows, windows->tables[i].stored);
    }
    pipeline->masked = integer_masked(windows);
    pipeline->pad_byte = DNK_U8_ZERO;
    windows->layout = options->layout;
    windows->mode = DNK_CANVAS_QUANTIZED;
    return DNK_OK;
}

/* ---- The whole ---- */

static dnk_status write_weights(dnk_windows *windows, dnk_error *err) {
    const dnk_windows_options *options = windows->options;
    const dnk_store_rules rules = {.format = options->format,
                                   .group = options->group,
                                   .per_channel = options->calibrate != NULL,
                                   .positions = options->contexts[options->context_count - 1]};
    dnk_path path;
    DNK_TRY(dnk_path_join(windows->folder, DNK_PIPELINE_WEIGHTS, &path, err));
    dnk_store_arrange(&windows->store, &rules, options->notes);
    DNK_TRY(dnk_store_write(&windows->store, &options->packing, path.text, err));
    DNK_TRY(dnk_file_map(path.text, UINT64_MAX, &windows->pipeline->mapping, err));
    dnk_store_bind(&windows->store, windows->pipeline->mapping);
    return DNK_OK;
}

static dnk_status write_all(dnk_windows *windows, dnk_error *err) {
    const dnk_windows_options *options = windows->options;
    DNK_TRY(dnk_windows_plan(windows, err));
    dnk_windows_plan_headroom(windows);
    if (options->layout->check) DNK_TRY(options->layout->check(windows, err));
    DNK_TRY(write_weights(windows, err));
    DNK_TRY(describe_model(windows, windows->pipeline, err));
    if (options->calibrate) DNK_TRY(calibrate(windows, err));
    DNK_TRY(write_graphs(windows, options->contexts, options->context_count, err));
    if (options->layout->finish) DNK_TRY(options->layout->finish(windows, err));
    return dnk_pipeline_save(windows->pipeline, windows->folder, err);
}

dnk_status dnk_export_windows(dnk_graph *graph, const dnk_windows_options *options, const char *folder,
                              dnk_pipeline *out, dnk_error *err) {
    *out = (dnk_pipeline){.masked = FLOAT_MASKED};
    dnk_windows windows = {.graph = graph,
                           .options = options,
                           .folder = folder,
                           .layout = options->layout,
                           .kv = options->kv,
                           .pipeline = out};
    const dnk_status status = write_all(&windows, err);
    dnk_ranges_free(&windows.ranges);
    return status;
}
