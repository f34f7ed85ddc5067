#include "backend/static/graph_file.h"

#include <stdio.h>

#include "base/map.h"
#include "formats/onnx_context.h"

enum { MAX_INPUTS = 4096 };

static dnk_status read_port(const dnk_onnx_value *value, dnk_arena *arena, dnk_graph_port *out, dnk_error *err) {
    *out = (dnk_graph_port){dnk_arena_string(arena, dnk_str_of(value->name)), .has_shape = value->has_shape,
                            .fixed = value->has_shape};
    if (!out->name) return dnk_fail_memory(err);
    if (value->kind || !dnk_onnx_dtype(value->type, &out->form.dtype)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "'%.100s' is %s, which cannot pass between the host and a graph",
                        value->name, value->kind ? value->kind : dnk_onnx_type_name(value->type));
    }
    if (value->rank > DNK_MAX_RANK) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "'%.100s' has rank %zu, over the limit of %d", value->name,
                        value->rank, DNK_MAX_RANK);
    }
    out->form.rank = value->rank;
    for (size_t axis = 0; axis < value->rank; axis++) {
        const int64_t size = value->dims[axis].size;
        out->form.dims[axis] = size < 0 ? DNK_OPEN_DIM : (size_t)size;
        if (size < 0) out->fixed = false;
    }
    return DNK_OK;
}

/* Old files list their initializers among the inputs. */
static dnk_status read_inputs(const dnk_onnx_graph *graph, dnk_arena *arena, dnk_graph_file *out, dnk_error *err) {
    dnk_map initializers = {0};
    dnk_status status = DNK_OK;
    for (size_t i = 0; i < graph->initializer_count && status == DNK_OK; i++) {
        dnk_onnx_tensor *tensor = &graph->initializers[i];
        if (!dnk_map_put(&initializers, dnk_str_of(tensor->name), tensor)) status = dnk_fail_memory(err);
    }
    for (size_t i = 0; i < graph->input_count && status == DNK_OK; i++) {
        if (dnk_map_get(&initializers, dnk_str_of(graph->inputs[i].name))) continue;
        status = read_port(&graph->inputs[i], arena, &out->inputs[out->input_count++], err);
    }
    dnk_map_free(&initializers);
    if (status != DNK_OK || out->input_count <= MAX_INPUTS) return status;
    return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu inputs are over the limit of %d", out->input_count, MAX_INPUTS);
}

static dnk_status find_version(const dnk_graph_file *file, uint64_t *out, dnk_error *err) {
    *out = 0;
    for (size_t i = 0; i < file->path_count; i++) {
        dnk_file_info info;
        DNK_TRY(dnk_file_stat(file->paths[i], &info, err));
        *out = dnk_hash(&info.version, sizeof info.version, *out);
    }
    return DNK_OK;
}

static dnk_status read_model(const dnk_onnx_model *model, dnk_arena *arena, dnk_graph_file *out, dnk_error *err) {
    const dnk_onnx_graph *graph = &model->graph;
    out->inputs = dnk_arena_alloc(arena, graph->input_count, sizeof *out->inputs);
    out->outputs = dnk_arena_alloc(arena, graph->output_count, sizeof *out->outputs);
    out->paths = dnk_arena_alloc(arena, model->file_count, sizeof *out->paths);
    if (!out->path || !out->inputs || !out->outputs || !out->paths) return dnk_fail_memory(err);
    DNK_TRY(read_inputs(graph, arena, out, err));
    for (; out->output_count < graph->output_count; out->output_count++) {
        DNK_TRY(read_port(&graph->outputs[out->output_count], arena, &out->outputs[out->output_count], err));
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        if (strcmp(graph->nodes[i].op_type, "EPContext") != 0) continue;
        out->compiled = true;
        dnk_path binary;
        DNK_TRY(dnk_onnx_context_binary(&graph->nodes[i], out->path, &binary, err));
    }
    for (; out->path_count < model->file_count; out->path_count++) {
        out->paths[out->path_count] = dnk_arena_string(arena, dnk_str_of(model->files[out->path_count].path));
        if (!out->paths[out->path_count]) return dnk_fail_memory(err);
    }
    return find_version(out, &out->version, err);
}

dnk_status dnk_graph_file_read(const char *path, dnk_arena *arena, dnk_graph_file *out, dnk_error *err) {
    *out = (dnk_graph_file){.path = dnk_arena_string(arena, dnk_str_of(path))};
    dnk_onnx_model model;
    dnk_status status = dnk_onnx_open(path, &model, err);
    if (status == DNK_OK) {
        status = read_model(&model, arena, out, err);
        status = dnk_annotate(err, status, "%s", path);
    }
    dnk_onnx_close(&model);
    return status;
}

bool dnk_graph_file_is_current(const dnk_graph_file *file) {
    uint64_t version = 0;
    return find_version(file, &version, NULL) == DNK_OK && version == file->version;
}

bool dnk_graph_port_takes(const dnk_graph_port *port, const dnk_tensor *tensor) {
    if (!port->has_shape) return true;
    if (port->form.rank != tensor->rank) return false;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        const size_t ours = port->form.dims[axis];
        if (ours != tensor->dims[axis] && ours != DNK_OPEN_DIM && tensor->dims[axis] != DNK_OPEN_DIM) return false;
    }
    return true;
}

dnk_form_text dnk_form_print(const dnk_tensor *form) {
    dnk_form_text out;
    size_t size = (size_t)snprintf(out.text, sizeof out.text, "%s [", dnk_dtype_name(form->dtype));
    for (size_t axis = 0; axis < form->rank && size < sizeof out.text; axis++) {
        char number[24] = "?";
        if (form->dims[axis] != DNK_OPEN_DIM) snprintf(number, sizeof number, "%zu", form->dims[axis]);
        size += (size_t)snprintf(out.text + size, sizeof out.text - size, "%s%s", axis ? "," : "", number);
    }
    if (size < sizeof out.text) snprintf(out.text + size, sizeof out.text - size, "]");
    return out;
}
