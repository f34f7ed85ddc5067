/* The query heads of a group are folded into rows, so that no key or value is repeated. */
#include <inttypes.h>

#include "base/size.h"
#include "export/windows/emit.h"

static const dnk_row_table *angles_of(const dnk_windows *windows, const dnk_node *node, size_t index) {
    const dnk_value *value = dnk_input(node, index);
    const dnk_row_table *table = value ? windows->values[value->id].table : NULL;
    return table && table->by_position ? table : NULL;
}

static dnk_status find_span(dnk_windows *windows, size_t window, size_t *out_index, dnk_error *err) {
    const size_t span = dnk_min(window, INT32_MAX);
    size_t index = 0;
    while (index < windows->span_count && windows->spans[index] != span) index++;
    if (index == DNK_PIPELINE_MAX_BIASES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the model is over the limit of %d different windows of attention",
                        DNK_PIPELINE_MAX_BIASES);
    }
    windows->spans[index] = span;
    windows->span_count += index == windows->span_count;
    *out_index = index;
    return DNK_OK;
}

static dnk_status plan(dnk_windows *windows, const dnk_node *node, dnk_error *err) {
    const dnk_attention_attrs *attrs = node->attrs;
    dnk_layer_plan *layer = &windows->layers[attrs->slot];
    if (layer->attention) {
        return dnk_fail(err, DNK_UNSUPPORTED, "another node writes the cache of layer %" PRId64 " too", attrs->slot);
    }
    layer->attention = node;
    DNK_TRY(find_span(windows, windows->graph->slots[attrs->slot].window, &layer->bias, err));
    const dnk_row_table *cos = angles_of(windows, node, DNK_ATTENTION_COS);
    const dnk_row_table *sin = angles_of(windows, node, DNK_ATTENTION_SIN);
    if (!cos || !sin) return DNK_OK;
    layer->cos = cos;
    layer->sin = sin;
    layer->interleaved = attrs->interleaved;
    windows->angle_uses += 2;
    return DNK_OK;
}

static const dnk_edge *turned_heads(dnk_builder *builder, const dnk_node *node, const dnk_edge *rows, size_t size) {
    const dnk_attention_attrs *attrs = node->attrs;
    const dnk_edge *heads = dnk_emit_heads(&builder->canvas, rows, size);
    const dnk_edge *cos = dnk_emit_input(builder, node, DNK_ATTENTION_COS);
    const dnk_edge *sin = dnk_emit_input(builder, node, DNK_ATTENTION_SIN);
    return cos ? dnk_emit_turned(&builder->canvas, heads, cos, sin, attrs->interleaved) : heads;
}

static const dnk_edge *on_cache_grid(dnk_canvas *canvas, const dnk_edge *x) {
    if (canvas->mode != DNK_CANVAS_QUANTIZED) return x;
    if (!x->span) return dnk_canvas_fail(canvas, DNK_UNSUPPORTED, "keys or values that are not computed have no range");
    return dnk_canvas_regrid(canvas, x, dnk_grid_symmetric(*x->span, DNK_U8));
}

/* Never two Transposes in a row: ONNX Runtime would merge them into one on bare integers, which the NPU refuses. */
static const dnk_edge *fresh_keys(dnk_builder *builder, const dnk_node *node, size_t size) {
    dnk_canvas *canvas = &builder->canvas;
    const dnk_edge *rows = dnk_emit_input(builder, node, DNK_ATTENTION_K);
    if (dnk_input(node, DNK_ATTENTION_COS)) {
        return dnk_canvas_swap_axes(canvas, on_cache_grid(canvas, turned_heads(builder, node, rows, size)), 2, 3);
    }
    const dnk_edge *columns = dnk_canvas_swap_axes(canvas, on_cache_grid(canvas, rows), 1, 2);
    return dnk_canvas_reshape(canvas, columns, DNK_SHAPE(1, rows->shape.dims[2] / size, size, builder->step.size));
}

/* The step's own rows are rounded as the cache's are, so that results do not depend on where windows fall. */
static const dnk_edge *with_past(dnk_builder *builder, size_t slot, bool values, const dnk_edge *fresh) {
    dnk_canvas *canvas = &builder->canvas;
    fresh = dnk_canvas_cast(canvas, fresh, builder->windows->kv);
    return dnk_canvas_cast(canvas, builder->windows->layout->cache(builder, slot, values, fresh), DNK_F32);
}

/* In integers, masked scores saturate at the bottom of a grid that ends just below the real ones. */
static const dnk_edge *weigh(dnk_builder *builder, size_t bias, const dnk_edge *scores) {
    dnk_canvas *canvas = &builder->canvas;
    if (!builder->biases[bias]) builder->biases[bias] = builder->windows->layout->bias(builder, bias);
    const dnk_interval span = scores->span ? *scores->span : (dnk_interval){0};
    const dnk_grid grid = dnk_grid_u16((dnk_interval){span.low - DNK_MASK_MARGIN, span.high});
    const dnk_edge *masked =
        dnk_canvas_compute_on(canvas, &(dnk_operation){"Add", .inputs = {scores, builder->biases[bias]}}, grid);
    const dnk_operation softmax = {"Softmax", .inputs = {masked}, .attributes = {DNK_INT_ATTRIBUTE("axis", -1)}};
    return dnk_canvas_compute_on(canvas, &softmax, dnk_grid_u16((dnk_interval){0, 1}));
}

static const dnk_edge *multiply(dnk_canvas *canvas, const dnk_edge *heads, const dnk_edge *cache) {
    const size_t *dims = heads->shape.dims;
    const size_t groups = cache->shape.dims[1];
    const size_t rows = dims[1] / groups * dims[2];
    const size_t width = cache->shape.dims[3];
    const dnk_edge *folded = dnk_canvas_reshape(canvas, heads, DNK_SHAPE(1, groups, rows, dims[3]));
    const dnk_operation product = {"MatMul", .inputs = {folded, cache}, .shape = DNK_SHAPE(1, groups, rows, width)};
    return dnk_canvas_reshape(canvas, dnk_canvas_compute(canvas, &product), DNK_SHAPE(1, dims[1], dims[2], width));
}

static void emit(dnk_builder *builder, const dnk_node *node) {
    const dnk_attention_attrs *attrs = node->attrs;
    dnk_canvas *canvas = &builder->canvas;
    const size_t slot = (size_t)attrs->slot;
    const size_t size = builder->windows->graph->slots[slot].head_size;

    /* The queries take the scale, because unscaled scores can overflow fp16. */
    const dnk_edge *q = dnk_emit_input(builder, node, DNK_ATTENTION_Q);
    q = dnk_emit_scaled(canvas, q, attrs->scale);
    q = turned_heads(builder, node, q, size);
    const dnk_edge *keys = with_past(builder, slot, false, fresh_keys(builder, node, size));
    const dnk_edge *v = on_cache_grid(canvas, dnk_emit_input(builder, node, DNK_ATTENTION_V));
    const dnk_edge *values = with_past(builder, slot, true, dnk_emit_heads(canvas, v, size));
    if (canvas->status != DNK_OK) return;

    const dnk_edge *scores = multiply(canvas, q, keys);
    if (attrs->soft_cap > 0) scores = dnk_emit_capped(canvas, scores, attrs->soft_cap);
    dnk_layer_plan *layer = &builder->windows->layers[slot];
    layer->scores = scores->span;
    dnk_emit_result(builder, node, 0,
                    dnk_emit_rows(canvas, multiply(canvas, weigh(builder, layer->bias, scores), values)));
}

const dnk_emitter dnk_emitter_attention = {&dnk_op_attention, plan, emit};
