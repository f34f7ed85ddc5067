/* Imports a model a stage at a time, and describes each as JSON. */
#include <stdlib.h>

#include "api/export.h"
#include "api/inspect_pipeline.h"
#include "api/model_cache.h"
#include "api/tooling.h"
#include "api/tooling_blockers.h"
#include "api/tooling_memory.h"
#include "base/map.h"
#include "formats/pipeline.h"
#include "graph/op.h"
#include "graph/print.h"
#include "import/onnx/onnx.h"
#include "platform/clock.h"

typedef struct file_node {
    const char *op_type;
    const char *name;
} file_node;

typedef struct inspector {
    const dnk_tool_inspection *options;
    dnk_packer packer;
    dnk_onnx_model model;
    json_t *report, *ops, *graphs;
    bool is_open; /* `model` has been read. */
    bool is_plain;
    bool exhausted;     /* Memory ran out somewhere, so the report is not whole. */
    uint64_t import_ns; /* Without the time spent on the report. */
    file_node *nodes;   /* As read. */
    size_t node_count, node_capacity;
    dnk_arena names;
    dnk_error *err;
} inspector;

/* ---- JSON ---- */

static void set(inspector *in, json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) != 0) in->exhausted = true;
}

static void append(inspector *in, json_t *array, json_t *value) {
    if (json_array_append_new(array, value) != 0) in->exhausted = true;
}

static json_t *take_text(dnk_buffer *text) {
    json_t *result = text->failed ? NULL : json_string(dnk_buffer_str(text).data);
    dnk_buffer_free(text);
    return result;
}

/* Bytes that are not UTF-8 are escaped. */
static json_t *name_of(const char *name) {
    json_t *plain = json_string(name);
    if (plain) return plain;
    dnk_buffer text = {0};
    dnk_name_print(dnk_str_of(name), &text);
    return take_text(&text);
}

static json_t *names_of(inspector *in, const char *const *names, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) append(in, list, name_of(names[i]));
    return list;
}

static void count(inspector *in, json_t *counts, const char *op, json_int_t change) {
    set(in, counts, op, json_integer(json_integer_value(json_object_get(counts, op)) + change));
}

/* ---- Stages ---- */

static void saw_node(void *context, const char *op_type, const char *name) {
    inspector *in = context;
    const char *copy = dnk_arena_string(&in->names, dnk_str_of(name));
    if (copy && DNK_RESERVE(in->nodes, in->node_capacity, in->node_count + 1)) {
        in->nodes[in->node_count++] = (file_node){op_type, copy};
    } else {
        in->exhausted = true;
    }
}

static json_t *record_stage(inspector *in, const char *stage) {
    const dnk_graph *graph = in->packer.imported.graph;
    json_t *counts = json_object();
    for (const dnk_node *node = graph->first; node; node = node->next) count(in, counts, node->op->name, 1);
    set(in, in->ops, stage, counts);
    if (in->graphs) {
        dnk_buffer text = {0};
        dnk_graph_print(graph, &text);
        set(in, in->graphs, stage, take_text(&text));
    }
    return json_object_get(in->ops, stage);
}

/* A node of the file is folded if no node of the graph has its name. */
static void record_folding(inspector *in) {
    dnk_map kept = {0};
    for (dnk_node *node = in->packer.imported.graph->first; node; node = node->next) {
        if (!dnk_map_put(&kept, dnk_str_of(node->name), node)) in->exhausted = true;
    }
    json_t *read = json_object();
    json_t *folded = json_object();
    for (size_t i = 0; i < in->node_count; i++) {
        count(in, read, in->nodes[i].op_type, 1);
        if (!dnk_map_get(&kept, dnk_str_of(in->nodes[i].name))) count(in, folded, in->nodes[i].op_type, 1);
    }
    dnk_map_free(&kept);
    set(in, in->ops, "read", read);
    set(in, in->report, "folded", folded);
    record_stage(in, "after_folding");
}

static void record_raising(inspector *in) {
    const json_t *final = record_stage(in, "final");
    json_t *before = json_object_get(in->ops, "after_folding");
    json_t *raised = json_object();
    for (void *at = json_object_iter(before); at; at = json_object_iter_next(before, at)) {
        const char *op = json_object_iter_key(at);
        const json_int_t gone =
            json_integer_value(json_object_iter_value(at)) - json_integer_value(json_object_get(final, op));
        if (gone > 0) count(in, raised, op, gone);
    }
    set(in, in->report, "raised", raised);
}

/* ---- Importing ---- */

static dnk_status begin_graph(inspector *in) {
    dnk_imported_free(&in->packer.imported);
    in->node_count = 0;
    DNK_TRY(dnk_graph_create(&in->packer.imported.graph, in->err));
    in->packer.imported.graph->never_runs = true;
    return DNK_OK;
}

static dnk_status import_plain(inspector *in) {
    in->is_plain = true;
    DNK_TRY(begin_graph(in));
    dnk_graph *graph = in->packer.imported.graph;
    const size_t size_count = in->options->size_count;
    const dnk_onnx_size *sizes = dnk_tool_sizes_copy(in->options->sizes, size_count, &in->names);
    if (!sizes) return dnk_fail_memory(in->err);
    dnk_onnx_plain plain = {.sizes = sizes, .size_count = size_count, .watch = {.node = saw_node, .context = in}};
    const dnk_status status = dnk_onnx_import_plain(&in->model, &plain, graph, in->err);
    if (status != DNK_OK && graph->needs_constant) dnk_error_prefix(in->err, "without --dim or a run's inputs");
    return dnk_annotate(in->err, status, "%s", in->model.files[0].path);
}

/* A file that is not a decoder is a plain graph, and the report says why. */
static dnk_status import_folded(inspector *in, const char *path, dnk_onnx_decoder *decoder) {
    DNK_TRY(dnk_onnx_open(path, &in->model, in->err));
    in->is_open = true;
    if (in->options->size_count > 0) return import_plain(in);
    DNK_TRY(begin_graph(in));
    dnk_error cause;
    const dnk_status status = dnk_onnx_import_decoder(&in->model, decoder, in->packer.imported.graph, &cause);
    if (status == DNK_OK) return DNK_OK;
    if (decoder->recognized || status == DNK_OUT_OF_MEMORY) return dnk_fail(in->err, status, "%s", cause.message);
    set(in, in->report, "not_a_decoder", json_string(cause.message));
    return import_plain(in);
}

static dnk_status import_onnx(inspector *in) {
    const char *path = in->packer.source.files[in->packer.source.first_weights];
    dnk_onnx_decoder decoder = {.watch = {.node = saw_node, .context = in}};
    uint64_t start = dnk_clock_ns();
    DNK_TRY(import_folded(in, path, &decoder));
    in->import_ns = dnk_clock_ns() - start;
    record_folding(in);
    if (in->is_plain) return DNK_OK;
    start = dnk_clock_ns();
    const dnk_status status = dnk_onnx_finish_decoder(&decoder, in->packer.imported.graph, in->err);
    in->import_ns += dnk_clock_ns() - start;
    return dnk_annotate(in->err, status, "%s", path);
}

static dnk_status import(inspector *in) {
    const dnk_source *source = &in->packer.source;
    if (source->kind == &dnk_source_onnx) return import_onnx(in);
    if (in->options->size_count > 0) {
        return dnk_fail(in->err, DNK_INVALID_ARGUMENT,
                        "only an ONNX file has symbols to fix; give this model a context and a chunk");
    }
    const uint64_t start = dnk_clock_ns();
    DNK_TRY(source->kind->import(source, &in->packer.imported, in->err));
    in->import_ns = dnk_clock_ns() - start;
    return DNK_OK;
}

/* ---- The result ---- */

static json_t *describe_ports(inspector *in, const dnk_port *ports, size_t port_count) {
    json_t *list = json_array();
    for (size_t i = 0; i < port_count; i++) {
        const dnk_type *type = &ports[i].value->type;
        json_t *shape = json_array();
        for (size_t axis = 0; axis < type->rank; axis++) {
            dnk_buffer text = {0};
            dnk_dim_print(in->packer.imported.graph->dims, type->dims[axis], &text);
            append(in, shape, take_text(&text));
        }
        append(in, list,
               json_pack("{so ss so}", "name", name_of(ports[i].name), "type", dnk_dtype_name(type->dtype), "shape",
                         shape));
    }
    return list;
}

static dnk_status describe_decoder(inspector *in) {
    dnk_packer *packer = &in->packer;
    const dnk_graph *graph = packer->imported.graph;
    dnk_fit fit;
    DNK_TRY(dnk_packer_choose_formats(packer, in->err));
    if (!packer->source.kind->packed) DNK_TRY(dnk_packer_read_text(packer, in->err));
    DNK_TRY(dnk_packer_fit(packer, &fit, in->err));
    const dnk_program_options *program = &fit.needs.program;
    set(in, in->report, "decoder",
        json_pack("{so sI sI sI sI ss ss}", "architecture", name_of(graph->architecture), "layers",
                  (json_int_t)graph->slot_count, "context_limit", (json_int_t)graph->context_limit, "context",
                  (json_int_t)program->context, "chunk", (json_int_t)program->chunk, "weights", fit.needs.format, "kv",
                  dnk_kv_option_name(program->kv)));
    return dnk_memory_report(&fit, in->report, in->err);
}

static dnk_status describe_plain(inspector *in) {
    dnk_memory_needs needs;
    DNK_TRY(dnk_memory_of_plain(in->packer.imported.graph, &needs, in->err));
    const bool known = needs.unknown_count == 0;
    const uint64_t total = needs.weights + needs.activations;
    set(in, in->report, "weight_bytes", json_integer((json_int_t)needs.weights));
    set(in, in->report, "cache_bytes", json_integer(0));
    set(in, in->report, "activation_bytes", known ? json_integer((json_int_t)needs.activations) : json_null());
    set(in, in->report, "memory_bytes", known ? json_integer((json_int_t)total) : json_null());
    set(in, in->report, "unknown_symbols", names_of(in, needs.unknown, needs.unknown_count));
    return DNK_OK;
}

static dnk_status describe(inspector *in, const char *path, const dnk_model_settings *settings) {
    DNK_TRY(dnk_packer_init(&in->packer, path, settings, in->err));
    DNK_TRY(import(in));
    dnk_graph *graph = in->packer.imported.graph;
    dnk_onnx_names unraised;
    DNK_TRY(dnk_onnx_unraised(graph, &unraised, in->err));
    record_raising(in);
    set(in, in->report, "inputs", describe_ports(in, graph->inputs, graph->input_count));
    set(in, in->report, "outputs", describe_ports(in, graph->outputs, graph->output_count));
    set(in, in->report, "unraised", names_of(in, unraised.items, unraised.count));
    set(in, in->report, "import_s", json_real((double)in->import_ns / 1e9));
    return in->is_plain ? describe_plain(in) : describe_decoder(in);
}

/* A graph that we cannot import may still suit the NPU, or have blockers to tell. */
static dnk_status describe_for_qnn(inspector *in, const char *path, const dnk_model_settings *settings) {
    json_t *blockers = json_object_get(in->report, "blockers");
    dnk_error *const err = in->err;
    dnk_error cause;
    in->err = &cause;
    const dnk_status status = describe(in, path, settings);
    in->err = err;
    dnk_blocked_model model = {path, in->options, .file = in->is_open ? &in->model : NULL, .is_decoder = !in->is_plain};
    if (status == DNK_OK) {
        model.decoder = in->is_plain ? NULL : in->packer.imported.graph;
    } else if (status == DNK_UNSUPPORTED && model.file) {
        model.import_failure = cause.message;
        set(in, in->report, "not_described", json_string(cause.message));
    } else {
        return dnk_fail(err, status, "%s", cause.message);
    }
    return dnk_blockers_of_model(&model, blockers, err);
}

dnk_status dnk_tool_inspect(const char *path, const dnk_model_options *options, const dnk_tool_inspection *inspection,
                            json_t **out, dnk_error *err) {
    *out = NULL;
    dnk_model_settings settings;
    DNK_TRY(dnk_model_settings_read(options, &settings, err));
    *out = json_pack("{s{} s{} s[]}", "ops", "folded", "blockers");
    if (!*out) return dnk_fail_memory(err);
    bool is_pipeline = false;
    DNK_TRY(dnk_model_is_pipeline(path, &settings, &is_pipeline, err));
    if (is_pipeline) {
        if (inspection->size_count > 0 || inspection->with_graphs) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "%s holds several static graphs; give one of its .onnx files",
                            path);
        }
        DNK_TRY(dnk_inspect_pipeline(path, &settings, *out, err));
        return inspection->for_qnn ? dnk_blockers_of_pipeline(path, json_object_get(*out, "blockers"), err) : DNK_OK;
    }
    inspector in = {.options = inspection, .report = *out, .ops = json_object_get(*out, "ops"), .err = err};
    if (inspection->with_graphs) set(&in, in.report, "graphs", json_object());
    in.graphs = json_object_get(in.report, "graphs");
    const dnk_status status = (inspection->for_qnn ? describe_for_qnn : describe)(&in, path, &settings);
    dnk_packer_free(&in.packer);
    dnk_onnx_close(&in.model);
    dnk_arena_free(&in.names);
    free(in.nodes);
    return status == DNK_OK && in.exhausted ? dnk_fail_memory(err) : status;
}
