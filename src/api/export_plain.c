/* The export of a graph that is no language model, and its report. */
#include <inttypes.h>

#include "api/export.h"
#include "base/map.h"
#include "base/size.h"
#include "export/plain/plain.h"
#include "import/onnx/onnx.h"

typedef struct plain_job {
    json_t *report;
    dnk_buffer *notes;
    dnk_arena arena;
    dnk_map ops;           /* From a node's name to its type in the file. */
    const char *last_node; /* That the importer met. */
    bool failed;           /* Memory ran out. */
} plain_job;

static const char *const lists[] = {
    [DNK_FINDING_REWRITE] = "rewrites", [DNK_FINDING_CAVEAT] = "caveats", [DNK_FINDING_REFUSAL] = "refusals"};

/* ---- The report ---- */

/* Names in a file need not be UTF-8. */
static dnk_error printable(const char *text) {
    dnk_error clean;
    dnk_error_set(&clean, "%s", text);
    return clean;
}

static void put(plain_job *p, json_t *object, const char *key, json_t *value) {
    p->failed |= json_object_set_new(object, printable(key).message, value) != 0;
}

static void saw_node(void *context, const char *op_type, const char *name) {
    plain_job *p = context;
    p->last_node = dnk_arena_string(&p->arena, dnk_str_of(name));
    p->failed |= !p->last_node || !dnk_map_put(&p->ops, dnk_str_of(p->last_node), (void *)op_type);
}

/* One of the file's nodes may be many primitives, which say the same in turn. */
static bool repeats(const json_t *list, const json_t *entry) {
    for (size_t i = json_array_size(list); i-- > 0;) {
        const json_t *earlier = json_array_get(list, i);
        if (json_equal(earlier, entry)) return true;
        if (!json_equal(json_object_get(earlier, "node"), json_object_get(entry, "node"))) break;
    }
    return false;
}

static void record(void *context, const dnk_finding *finding) {
    plain_job *p = context;
    if (finding->kind == DNK_FINDING_PADDED) {
        put(p, json_object_get(p->report, "padded"), finding->node, json_string(printable(finding->text).message));
        if (p->notes) {
            dnk_buffer_printf(p->notes, "output '%s' is padded with zeros; '%s' gives its true shape\n", finding->node,
                              finding->text);
        }
        return;
    }
    const bool is_port = strcmp(finding->op, "input") == 0 || strcmp(finding->op, "output") == 0;
    const char *own = is_port ? NULL : dnk_map_get(&p->ops, dnk_str_of(finding->node));
    const char *op = own ? own : finding->op;
    dnk_error text = printable(finding->text);
    if (strcmp(op, finding->op) != 0) dnk_error_prefix(&text, "its %s", finding->op);
    json_t *list = json_object_get(p->report, lists[finding->kind]);
    json_t *entry = json_pack("{ssssss}", "node", printable(finding->node).message, "op", printable(op).message, "text",
                              text.message);
    if (!repeats(list, entry)) p->failed |= json_array_append(list, entry) != 0;
    json_decref(entry);
}

/* A large model has the same caveat in every layer, so each gets one line. */
static void note_caveats(plain_job *p) {
    const json_t *caveats = json_object_get(p->report, "caveats");
    dnk_map seen = {0};
    for (size_t i = 0; p->notes && i < json_array_size(caveats); i++) {
        const json_t *entry = json_array_get(caveats, i);
        const char *text = json_string_value(json_object_get(entry, "text"));
        if (dnk_map_get(&seen, dnk_str_of(text))) continue;
        p->failed |= !dnk_map_put(&seen, dnk_str_of(text), p);
        size_t others = 0;
        for (size_t k = i + 1; k < json_array_size(caveats); k++) {
            others += strcmp(json_string_value(json_object_get(json_array_get(caveats, k), "text")), text) == 0;
        }
        dnk_buffer_printf(p->notes, "%s '%s'", json_string_value(json_object_get(entry, "op")),
                          json_string_value(json_object_get(entry, "node")));
        if (others) dnk_buffer_printf(p->notes, " and %zu more", others);
        dnk_buffer_printf(p->notes, ": %s\n", text);
    }
    dnk_map_free(&seen);
}

/* ---- Exporting ---- */

dnk_onnx_size *dnk_tool_sizes_copy(const dnk_tool_size *sizes, size_t count, dnk_arena *arena) {
    dnk_onnx_size *copy = dnk_arena_alloc(arena, count, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++) copy[i] = (dnk_onnx_size){sizes[i].symbol, sizes[i].value};
    return copy;
}

static dnk_status fix_sizes(plain_job *p, const dnk_onnx_model *model, const dnk_tool_size *sizes, size_t count,
                            dnk_onnx_sizes *out, dnk_error *err) {
    json_t *dims = json_object_get(p->report, "dims");
    const dnk_onnx_size *given = dnk_tool_sizes_copy(sizes, count, &p->arena);
    if (!given) return dnk_fail_memory(err);
    for (size_t i = 0; i < count; i++) put(p, dims, sizes[i].symbol, json_integer(sizes[i].value));
    DNK_TRY(dnk_onnx_derive_sizes(model, given, count, &p->arena, out, err));
    for (const dnk_onnx_size *size = out->items + out->given_count; size < out->items + out->count; size++) {
        put(p, dims, size->symbol, json_integer(size->value));
        if (p->notes) dnk_buffer_printf(p->notes, "derived %s = %" PRId64 "\n", size->symbol, size->value);
    }
    return DNK_OK;
}

/* The static graph has no defaults, since compiling it would lose their inputs. */
static void report_defaults(plain_job *p, const dnk_onnx_model *model, const bool *defaulted, const dnk_graph *graph) {
    const char *text = graph->input_count == model->graph.input_count
                           ? "it loses its default, so every run must give it"
                           : "the file lists its weights as inputs, so its default becomes a constant";
    for (size_t i = 0; i < model->graph.input_count && model->has_defaults; i++) {
        if (defaulted[i]) record(p, &(dnk_finding){DNK_FINDING_CAVEAT, model->graph.inputs[i].name, "input", text});
    }
}

static dnk_status import(plain_job *p, const dnk_onnx_model *model, const dnk_onnx_sizes *sizes, dnk_graph *graph,
                         dnk_error *err) {
    dnk_onnx_plain options = {.sizes = sizes->items,
                              .size_count = sizes->count,
                              .names_expressions = true,
                              .keeps_defaulted = true,
                              .watch = {.node = saw_node, .context = p}};
    graph->traces_values = true;
    dnk_error cause;
    const dnk_status status = dnk_onnx_import_plain(model, &options, graph, &cause);
    if (status == DNK_OK) {
        report_defaults(p, model, options.defaulted, graph);
        return DNK_OK;
    }
    if (!graph->needs_constant || !p->last_node) return dnk_fail(err, status, "%s", cause.message);
    dnk_error_set(err,
                  "%s; if it comes from a small integer input, --dim NAME=VALUE freezes that (NAME_0, NAME_1 and "
                  "so on for several elements)",
                  cause.message);
    const char *op = dnk_map_get(&p->ops, dnk_str_of(p->last_node));
    record(p, &(dnk_finding){DNK_FINDING_REFUSAL, p->last_node, op ? op : "", err ? err->message : cause.message});
    return status;
}

dnk_status dnk_export_plain_graph(const dnk_onnx_model *model, const dnk_tool_size *sizes, size_t size_count,
                                  const char *folder, json_t *report, dnk_buffer *notes, dnk_error *err) {
    plain_job p = {.report = report, .notes = notes};
    put(&p, report, "dims", json_object());
    put(&p, report, "padded", json_object());
    for (size_t i = 0; i < DNK_COUNT_OF(lists); i++) put(&p, report, lists[i], json_array());
    dnk_onnx_sizes fixed = {0};
    dnk_graph *graph = NULL;
    dnk_plain_export job = {.folder = folder, .report = record, .context = &p};
    dnk_status status = fix_sizes(&p, model, sizes, size_count, &fixed, err);
    if (status == DNK_OK) status = dnk_graph_create(&graph, err);
    if (status == DNK_OK) status = import(&p, model, &fixed, graph, err);
    if (status == DNK_OK) status = dnk_export_plain(graph, &job, err);
    if (status == DNK_OK) put(&p, report, "nodes", json_integer((json_int_t)job.node_count));
    if (status == DNK_OK) note_caveats(&p);
    dnk_graph_destroy(graph);
    dnk_map_free(&p.ops);
    dnk_arena_free(&p.arena);
    return p.failed ? dnk_fail_memory(err) : status;
}

static dnk_status is_decoder(const dnk_onnx_model *model, bool *out, dnk_error *err) {
    dnk_graph *graph = NULL;
    DNK_TRY(dnk_graph_create(&graph, err));
    dnk_onnx_decoder decoder = {0};
    const dnk_status status = dnk_onnx_import_decoder(model, &decoder, graph, NULL);
    dnk_graph_destroy(graph);
    *out = decoder.recognized;
    return status == DNK_OUT_OF_MEMORY ? dnk_fail_memory(err) : DNK_OK;
}

static dnk_status export_model(dnk_export_job *job, const dnk_onnx_model *model, bool *out_taken, dnk_error *err) {
    const dnk_tool_exporting *exporting = job->exporting;
    bool decoder = false;
    if (exporting->size_count == 0) DNK_TRY(is_decoder(model, &decoder, err));
    if (decoder) return DNK_OK;
    *out_taken = true;
    const dnk_status status = dnk_export_plain_graph(model, exporting->sizes, exporting->size_count, job->folder,
                                                     job->report, &job->packer.imported.notes, err);
    return dnk_annotate(err, status, "%s", model->files[0].path);
}

dnk_status dnk_export_if_plain(dnk_export_job *job, bool *out_taken, dnk_error *err) {
    const dnk_tool_exporting *exporting = job->exporting;
    const dnk_source *source = &job->packer.source;
    const bool wants_decoder = exporting->window || exporting->context_count || exporting->activations ||
                               exporting->calibration || exporting->layout;
    *out_taken = false;
    if (source->kind != &dnk_source_onnx || (wants_decoder && exporting->size_count == 0)) return DNK_OK;
    dnk_onnx_model model;
    dnk_status status = dnk_onnx_open(source->files[source->first_weights], &model, err);
    if (status == DNK_OK) status = export_model(job, &model, out_taken, err);
    dnk_onnx_close(&model);
    return status;
}
