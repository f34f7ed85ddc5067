/* Jansson's builders take a NULL as a failure and release the rest, so one check at the end finds any. */
#include "formats/json.h"
#include "formats/pipeline_native.h"
#include "tensor/nbits.h"

const dnk_table_layout dnk_table_layouts[] = {{"rows", &dnk_layout_rows},
                                              {"columns", &dnk_layout_columns},
                                              {"scaled_columns", &dnk_layout_scaled_columns},
                                              {"nbits", &dnk_layout_nbits},
                                              {0}};

static json_t *number(uint64_t value) {
    return json_integer((json_int_t)value);
}

static json_t *end_of(const dnk_wire_end *end) {
    json_t *out = json_pack("{ss}", "name", end->name);
    return end->scale == 0
               ? out
               : dnk_json_with(dnk_json_with(out, "scale", json_real(end->scale)), "zero", json_integer(end->zero));
}

static json_t *with_part(json_t *table, const char *key, const dnk_pipeline *pipeline, dnk_bytes part) {
    if (part.size == 0) return table;
    const json_int_t offset = part.data - pipeline->mapping.data;
    return dnk_json_with(table, key, json_pack("{sI so}", "offset", offset, "size", number(part.size)));
}

static json_t *table_of(const dnk_pipeline *pipeline, const dnk_matrix *matrix) {
    const dnk_table_layout *row = dnk_table_layouts;
    while (row->name && row->layout != matrix->layout) row++;
    json_t *table = json_pack("{ss so so ss}", "layout", row->name, "count", number(matrix->channels), "width",
                              number(matrix->depth), "type", dnk_dtype_name(matrix->dtype));
    if (matrix->layout == &dnk_layout_nbits) {
        table =
            dnk_json_with(dnk_json_with(table, "bits", number(matrix->format->bits)), "group", number(matrix->group));
    }
    table = with_part(table, "data", pipeline, matrix->data);
    table = with_part(table, "scales", pipeline, matrix->scales);
    return with_part(table, "zeros", pipeline, matrix->zeros);
}

static json_t *lookup_at(const dnk_pipeline *pipeline, size_t index) {
    const dnk_lookup *lookup = &pipeline->lookups[index];
    return json_pack("{so ss so}", "input", end_of(&lookup->input), "by", lookup->by_position ? "position" : "token",
                     "table", table_of(pipeline, &lookup->table));
}

static json_t *layer_at(const dnk_pipeline *pipeline, size_t index) {
    const dnk_pipeline_layer *layer = &pipeline->layers[index];
    json_t *out = json_pack("{so so ss ss so so}", "keys_in", end_of(&layer->keys_in), "values_in",
                            end_of(&layer->values_in), "keys_out", layer->keys_out, "values_out", layer->values_out,
                            "heads", number(layer->heads), "head_size", number(layer->head_size));
    if (layer->span) out = dnk_json_with(out, "span", number(layer->span));
    if (!layer->cos) return out;
    return dnk_json_with(out, "rope",
                         json_pack("{ss ss sb}", "cos", layer->cos->input.name, "sin", layer->sin->input.name,
                                   "interleaved", layer->interleaved));
}

static json_t *stage_at(const dnk_pipeline *pipeline, size_t index) {
    const dnk_stage *stage = &pipeline->stages[index];
    return json_pack("{ss ss ss* so ss sb}", "name", stage->name, "file", stage->file, "compiled", stage->compiled,
                     "context", number(stage->context), "step", stage->on_prompt ? "window" : "token", "head",
                     stage->is_head);
}

static json_t *context_at(const dnk_pipeline *pipeline, size_t index) {
    return number(pipeline->contexts[index]);
}

static json_t *list_of(const dnk_pipeline *pipeline, size_t count, json_t *(*item)(const dnk_pipeline *, size_t)) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) list = dnk_json_followed_by(list, item(pipeline, i));
    return list;
}

static bool has_local_layers(const dnk_pipeline *p) {
    return p->bias_count > 1 || p->biases[0].span;
}

static json_t *with_biases(json_t *root, const dnk_pipeline *p) {
    const size_t whole = dnk_pipeline_find_bias(p, 0);
    if (whole < p->bias_count) root = dnk_json_with(root, "bias", end_of(&p->biases[whole].input));
    if (!has_local_layers(p)) return root;
    json_t *list = json_array();
    for (const dnk_bias *bias = p->biases; bias < p->biases + p->bias_count; bias++) {
        if (!bias->span) continue;
        list =
            dnk_json_followed_by(list, json_pack("{so so}", "input", end_of(&bias->input), "span", number(bias->span)));
    }
    return dnk_json_with(root, "local_biases", list);
}

static json_t *manifest_of(const dnk_pipeline *p) {
    const int version = has_local_layers(p) ? DNK_PIPELINE_VERSION : 1;
    json_t *root = json_pack("{ss si}", "format", DNK_PIPELINE_FORMAT, "version", version);
    root = dnk_json_with(root, "about",
                         json_pack("{ss ss ss so so so}", "architecture", p->architecture, "weights", p->weights,
                                   "activations", p->activations, "group", number(p->group), "parameters",
                                   number(p->parameters), "weight_bytes", number(p->weight_bytes)));
    if (p->notes && p->notes[0]) root = dnk_json_with(root, "notes", dnk_json_lines(p->notes));
    root = dnk_json_with(root, "window", number(p->window));
    root = dnk_json_with(root, "contexts", list_of(p, p->context_count, context_at));
    root = dnk_json_with(root, "vocabulary", number(p->vocabulary));
    root = dnk_json_with(root, "masked", json_real(p->masked));
    root = dnk_json_with(root, "pad_byte", number(p->pad_byte));
    root = dnk_json_with(root, "movable", json_boolean(p->movable));
    root = dnk_json_with(root, "identity", number(p->identity));
    root = dnk_json_with(root, "rotation", number(p->rotation));
    if (p->soc) {
        root = dnk_json_with(root, "compiled", json_pack("{so sb}", "soc", number(p->soc), "shared", p->shared_binary));
    }
    root = dnk_json_with(root, "weights",
                         json_pack("{ss so so}", "file", p->weights_file, "size", number(p->mapping.size),
                                   "sample_hash", number(dnk_pipeline_sample_weights(p->mapping))));
    root = with_biases(root, p);
    root = dnk_json_with(root, "logits", end_of(&p->roles[DNK_ROLE_LOGITS]));
    root = dnk_json_with(root, "lookups", list_of(p, p->lookup_count, lookup_at));
    root = dnk_json_with(root, "layers", list_of(p, p->layer_count, layer_at));
    return dnk_json_with(root, "stages", list_of(p, p->stage_count, stage_at));
}

dnk_status dnk_pipeline_write_native(const dnk_pipeline *pipeline, const char *folder, dnk_error *err) {
    json_t *root = manifest_of(pipeline);
    const dnk_status status = dnk_json_save(folder, DNK_PIPELINE_MANIFEST, root, err);
    json_decref(root);
    return status;
}
