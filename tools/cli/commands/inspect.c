/* dunnock inspect: a model's shapes, ops and memory. The text is made from the JSON object. */
#include <stdlib.h>

#include "api/tooling.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/dims.h"
#include "cli/model.h"

enum { LINE_COLUMNS = 100 };

typedef struct inspect_settings {
    dnk_cli_model_settings model;
    dnk_cli_list dims;
    const char *target;
    bool graph;
    bool json;
} inspect_settings;

static dnk_status check(const void *data, dnk_error *err) {
    return dnk_cli_dims_check(&((const inspect_settings *)data)->dims, err);
}

#define FIELD(name) offsetof(inspect_settings, name)

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = FIELD(model)},
    {.group = dnk_cli_dim_flag, .offset = FIELD(dims)},
    {.name = "--target",
     .offset = FIELD(target),
     .choices = "qnn",
     .help = "List what keeps the graph off Qualcomm's NPU, and fail if anything does"},
    {.name = "--graph", .type = DNK_CLI_SWITCH, .offset = FIELD(graph), .help = "Print every node too"},
    DNK_CLI_JSON_FLAG(inspect_settings),
    {.group = dnk_cli_model_flags, .offset = FIELD(model)},
    {0},
};

/* ---- Text ---- */

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static long long number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static void print_joined(FILE *out, const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++) {
        fprintf(out, "%s%s", i ? ", " : "", json_string_value(json_array_get(texts, i)));
    }
}

static void print_ports(FILE *out, const char *title, const json_t *ports) {
    fprintf(out, "%s\n", title);
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        fprintf(out, "  %s: %s[", text_at(port, "name"), text_at(port, "type"));
        print_joined(out, json_object_get(port, "shape"));
        fprintf(out, "]\n");
    }
}

static void print_counts(FILE *out, const char *title, json_t *counts) {
    if (json_object_size(counts) == 0) return;
    const char *op = NULL;
    json_t *count = NULL;
    long long total = 0;
    json_object_foreach(counts, op, count) total += json_integer_value(count);
    fprintf(out, "%s: %lld", title, total);
    int column = LINE_COLUMNS;
    json_object_foreach(counts, op, count) {
        if (column + (int)strlen(op) >= LINE_COLUMNS) column = fprintf(out, "\n");
        column += fprintf(out, "  %s %lld", op, (long long)json_integer_value(count));
    }
    fprintf(out, "\n");
}

static void print_size(FILE *out, const char *before, const json_t *report, const char *key) {
    const long long bytes = number_at(report, key);
    if (bytes < 1000000) {
        fprintf(out, "%s%lld bytes", before, bytes);
    } else {
        fprintf(out, "%s%.1f MB", before, (double)bytes / 1e6);
    }
}

static void print_fit(FILE *out, const json_t *report) {
    print_size(out, "    of which the tokenizer ", report, "tokenizer_bytes");
    if (json_is_true(json_object_get(report, "lower_bound"))) fprintf(out, "\n  and what the driver or runtime adds");
    if (!json_is_null(json_object_get(report, "available_bytes"))) {
        print_size(out, "\nAvailable: ", report, "available_bytes");
    }
    const char *note = text_at(report, "memory_note");
    if (note) {
        fprintf(out, "\n%s: %s", json_is_true(json_object_get(report, "fits")) ? "Note" : "It would not load", note);
    }
    fprintf(out, "\n");
}

static void print_memory(FILE *out, const json_t *report) {
    const json_t *decoder = json_object_get(report, "decoder");
    if (json_is_null(json_object_get(report, "memory_bytes"))) {
        print_size(out, "Memory: weights ", report, "weight_bytes");
        fprintf(out, "; the rest depends on ");
        print_joined(out, json_object_get(report, "unknown_symbols"));
        fprintf(out, " (fix each with --dim)\n");
        return;
    }
    print_size(out, "Memory: ", report, "memory_bytes");
    print_size(out, "\n  weights ", report, "weight_bytes");
    if (decoder) {
        fprintf(out, ", as %s", text_at(decoder, "weights"));
        print_size(out, "\n  KV cache ", report, "cache_bytes");
        fprintf(out, ", as %s, for %lld tokens", text_at(decoder, "kv"), number_at(decoder, "context"));
    }
    print_size(out, decoder ? "\n  activations and other working memory " : "\n  activations ", report,
               "activation_bytes");
    if (decoder) fprintf(out, ", for steps of %lld tokens", number_at(decoder, "chunk"));
    fprintf(out, "\n");
    if (decoder) print_fit(out, report);
}

static void print_summary(FILE *out, const json_t *report) {
    const json_t *decoder = json_object_get(report, "decoder");
    const json_t *ops = json_object_get(report, "ops");
    const json_t *unraised = json_object_get(report, "unraised");
    if (decoder) {
        fprintf(out, "A decoder: %s, %lld layers, up to %lld tokens\n", text_at(decoder, "architecture"),
                number_at(decoder, "layers"), number_at(decoder, "context_limit"));
    } else {
        const char *reason = text_at(report, "not_a_decoder");
        fprintf(out, "A plain graph%s%s%s\n", reason ? " (" : "", reason ? reason : "", reason ? ")" : "");
    }
    print_ports(out, "Inputs", json_object_get(report, "inputs"));
    print_ports(out, "Outputs", json_object_get(report, "outputs"));
    print_counts(out, "Nodes as read", json_object_get(ops, "read"));
    print_counts(out, "Folded away", json_object_get(report, "folded"));
    print_counts(out, "Nodes after folding", json_object_get(ops, "after_folding"));
    if (decoder) {
        print_counts(out, "Raised", json_object_get(report, "raised"));
        print_counts(out, "Nodes after raising and fusion", json_object_get(ops, "final"));
    }
    fprintf(out, "Unraised: %zu\n", json_array_size(unraised));
    for (size_t i = 0; i < json_array_size(unraised); i++) {
        fprintf(out, "  %s\n", json_string_value(json_array_get(unraised, i)));
    }
    fprintf(out, "Imported in %.3f s, without packing\n", json_real_value(json_object_get(report, "import_s")));
    print_memory(out, report);
}

static void print_pipeline(FILE *out, const json_t *report) {
    const json_t *pipeline = json_object_get(report, "pipeline");
    const json_t *stages = json_object_get(pipeline, "stages");
    fprintf(out, "Static graphs (%s): %s, %lld layers, a window of %lld tokens\nStages\n", text_at(pipeline, "flavour"),
            text_at(pipeline, "architecture"), number_at(pipeline, "layers"), number_at(pipeline, "window"));
    for (size_t i = 0; i < json_array_size(stages); i++) {
        const json_t *stage = json_array_get(stages, i);
        fprintf(out, "  %s: context %lld%s%s, for the %s%s\n", text_at(stage, "file"), number_at(stage, "context"),
                json_is_true(json_object_get(stage, "prompt")) ? ", prompt" : "",
                json_is_true(json_object_get(stage, "token")) ? ", token" : "",
                json_is_true(json_object_get(stage, "npu")) ? "NPU" : "CPU",
                json_is_true(json_object_get(stage, "compiled")) ? ", compiled" : "");
    }
    if (text_at(pipeline, "chip")) fprintf(out, "Chip: %s\n", text_at(pipeline, "chip"));
    print_size(out, "Memory, besides the runtime's own: ", report, "memory_bytes");
    print_size(out, "\n  weights ", report, "weight_bytes");
    if (text_at(pipeline, "weights")[0]) fprintf(out, ", as %s", text_at(pipeline, "weights"));
    print_size(out, "\n  KV cache ", report, "cache_bytes");
    fprintf(out, ", as %s, for %lld tokens\n", text_at(pipeline, "kv"), number_at(pipeline, "context"));
    print_size(out, "  working memory ", report, "activation_bytes");
    fprintf(out, "\n");
    print_fit(out, report);
}

/* A fix that the next blocker shares is printed once, after the last of them. */
static void print_blockers(FILE *out, const json_t *blockers) {
    fprintf(out, "Blockers for QNN:%s\n", json_array_size(blockers) ? "" : " none");
    for (size_t i = 0; i < json_array_size(blockers); i++) {
        const json_t *blocker = json_array_get(blockers, i);
        fprintf(out, "  %s '%s'", text_at(blocker, "op"), text_at(blocker, "node"));
        if (number_at(blocker, "count") > 1) fprintf(out, " and %lld more", number_at(blocker, "count") - 1);
        fprintf(out, ": %s\n", text_at(blocker, "cause"));
        if (json_equal(json_object_get(blocker, "fix"), json_object_get(json_array_get(blockers, i + 1), "fix"))) {
            continue;
        }
        fprintf(out, "    Fix: %s\n", text_at(blocker, "fix"));
    }
}

/* After a failure the report is not `whole`, and only its graphs are shown: they may explain it. */
static dnk_status print_text(const json_t *report, bool whole, bool has_target, dnk_error *err) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out) return dnk_cli_fail_memory(err);
    const char *folded = text_at(json_object_get(report, "graphs"), "after_folding");
    const char *final = text_at(json_object_get(report, "graphs"), "final");
    const char *undescribed = text_at(report, "not_described");
    if (whole && undescribed) fprintf(out, "Not described: %s\n", undescribed);
    if (whole && !undescribed) (json_object_get(report, "pipeline") ? print_pipeline : print_summary)(out, report);
    if (folded) fprintf(out, "\nThe graph after folding\n%s", folded);
    if (final && json_object_get(report, "decoder")) fprintf(out, "\nThe graph after raising and fusion\n%s", final);
    if (whole && has_target) print_blockers(out, json_object_get(report, "blockers"));
    const bool failed = ferror(out) != 0;
    const dnk_status status = fclose(out) != 0 || failed ? dnk_cli_fail_memory(err) : dnk_cli_write(text, size, err);
    free(text);
    return status;
}

/* ---- The command ---- */

static dnk_status inspect(const inspect_settings *settings, const char *path, json_t **report, dnk_error *err) {
    dnk_tool_size *sizes = NULL;
    dnk_status status = dnk_cli_dims_read(&settings->dims, &sizes, err);
    dnk_model_options options = settings->model.options;
    options.struct_size = sizeof options;
    char *cache = NULL; /* Weights that are mapped from there fit where others may not. */
    if (!settings->model.no_cache) dnk_cli_model_cache_folder(&cache, &(dnk_error){{0}});
    options.cache_dir = cache;
    const dnk_tool_inspection inspection = {sizes, settings->dims.count, settings->graph, settings->target != NULL};
    if (status == DNK_OK) status = dnk_tool_inspect(path, &options, &inspection, report, err);
    free(cache);
    dnk_cli_dims_free(sizes);
    return status;
}

static dnk_status run(const void *data, dnk_error *err) {
    const inspect_settings *settings = data;
    char *path = NULL;
    DNK_CLI_TRY(dnk_cli_model_locate(settings->model.source, DNK_HUB_MODEL, &path, err));
    json_t *report = NULL;
    dnk_status status = inspect(settings, path, &report, err);
    if (status == DNK_OK) {
        status = settings->json ? dnk_cli_print_json(err, "O", report)
                                : print_text(report, true, settings->target != NULL, err);
        const size_t count = json_array_size(json_object_get(report, "blockers"));
        if (count) {
            status = dnk_cli_fail(err, DNK_UNSUPPORTED, "%zu %s the graph off the NPU", count,
                                  count == 1 ? "blocker keeps" : "blockers keep");
        }
    } else if (!settings->json) {
        print_text(report, false, false, &(dnk_error){{0}});
    }
    json_decref(report);
    free(path);
    return status;
}

const dnk_cli_command dnk_cli_command_inspect = {
    .name = "inspect",
    .summary = "Show a model's shapes, its ops before and after the passes, and the memory needed",
    .details = "MODEL may also be any ONNX graph. No weight is packed.\n",
    .flags = flags,
    .settings_size = sizeof(inspect_settings),
    .check = check,
    .run = run,
};
