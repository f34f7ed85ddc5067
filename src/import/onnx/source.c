/* An ONNX decoder as a source of models. */
#include "base/map.h"
#include "import/import.h"
#include "import/onnx/onnx.h"
#include "ops/movement.h"
#include "ops/registry.h"

enum { NOTED_NAMES = 3 };

dnk_status dnk_onnx_unraised(dnk_graph *graph, dnk_onnx_names *out, dnk_error *err) {
    *out = (dnk_onnx_names){.items = dnk_graph_alloc(graph, graph->node_count, sizeof *out->items)};
    dnk_map seen = {0};
    bool fits = out->items != NULL;
    for (dnk_node *node = graph->first; node && fits; node = node->next) {
        if (node->op == &dnk_op_dims && !node->name[0]) continue; /* It only gives sizes to a node that is listed. */
        const char *name = node->name[0] ? node->name : node->op->name;
        if (!dnk_op_is_primitive(node->op) || dnk_map_get(&seen, dnk_str_of(name))) continue;
        fits = dnk_map_put(&seen, dnk_str_of(name), node);
        out->items[out->count++] = name;
    }
    dnk_map_free(&seen);
    return fits ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status note_unraised(dnk_imported *imported, dnk_error *err) {
    dnk_onnx_names names;
    DNK_TRY(dnk_onnx_unraised(imported->graph, &names, err));
    if (names.count == 0) return DNK_OK;
    dnk_buffer *notes = &imported->notes;
    dnk_buffer_printf(notes, "%zu unraised %s on slow reference kernels: ", names.count,
                      names.count == 1 ? "node runs" : "nodes run");
    for (size_t i = 0; i < names.count && i < NOTED_NAMES; i++) {
        dnk_buffer_printf(notes, "%s%.100s", i ? ", " : "", names.items[i]);
    }
    dnk_buffer_printf(notes, "%s\n", names.count > NOTED_NAMES ? " and others; 'dunnock inspect' lists them" : "");
    return notes->failed ? dnk_fail_memory(err) : DNK_OK;
}

static dnk_status keep_mappings(dnk_onnx_model *model, dnk_imported *out, dnk_error *err) {
    if (!DNK_RESERVE(out->mappings, out->mapping_capacity, out->mapping_count + model->file_count)) {
        return dnk_fail_memory(err);
    }
    for (size_t i = 0; i < model->file_count; i++) {
        out->mappings[out->mapping_count++] = model->files[i].mapping;
        model->files[i].mapping = (dnk_bytes){0};
    }
    return DNK_OK;
}

static dnk_status open_model(const dnk_source *source, dnk_onnx_model *out, dnk_error *err) {
    if (!source->range) return dnk_onnx_open(source->files[source->first_weights], out, err);
    dnk_bytes mapping;
    DNK_TRY(dnk_source_map(source, 0, &mapping, err));
    return dnk_onnx_open_alone(source->range->name, mapping, out, err);
}

static dnk_status import(const dnk_source *source, dnk_imported *out, dnk_error *err) {
    const char *path = source->files[source->first_weights];
    DNK_TRY(dnk_graph_create(&out->graph, err));
    dnk_onnx_model model = {0};
    dnk_onnx_decoder decoder = {0};
    dnk_status status = open_model(source, &model, err);
    if (status == DNK_OK) status = dnk_onnx_import_decoder(&model, &decoder, out->graph, err);
    if (status == DNK_OK) status = keep_mappings(&model, out, err);
    dnk_onnx_close(&model);
    DNK_TRY(status);
    status = dnk_onnx_finish_decoder(&decoder, out->graph, err);
    if (status == DNK_OK) status = note_unraised(out, err);
    return dnk_annotate(err, status, "%s", path);
}

const dnk_source_kind dnk_source_onnx = {
    .claims = dnk_onnx_claims, .recognizes = dnk_onnx_has_signature, .locate = dnk_onnx_locate, .import = import};
