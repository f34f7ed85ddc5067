#include "api/tooling_blockers.h"

#include <inttypes.h>

#include "api/export.h"
#include "import/onnx/qnn/blockers.h"

/* A size that is not given is tried at this value, and at most this many are tried. */
enum { TRIAL_SIZE = 16, MAX_TRIED = 16 };

/* What export makes of the model. */
typedef struct advice {
    dnk_buffer command; /* Empty if it refuses. */
    dnk_error refusal;
    bool has_blanks; /* The command has sizes for the user to fill in. */
} advice;

/* ---- Asking export ---- */

static void append_word(dnk_buffer *command, const char *word) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@";
    dnk_error clean;
    dnk_error_set(&clean, "%s", word);
    const char *quote = clean.message[strspn(clean.message, plain)] ? "'" : "";
    dnk_buffer_printf(command, " %s", quote);
    for (const char *next = clean.message; *next; next++) {
        dnk_buffer_append(command, *next == '\'' ? "'\\''" : next, *next == '\'' ? 4 : 1);
    }
    dnk_buffer_printf(command, "%s", quote);
}

static void write_command(const dnk_blocked_model *model, const dnk_tool_size *sizes, size_t count, advice *out) {
    dnk_buffer_printf(&out->command, "dunnock export");
    append_word(&out->command, model->path);
    dnk_buffer_printf(&out->command, " -o static");
    for (size_t i = 0; i < count; i++) {
        dnk_buffer_printf(&out->command, " --dim");
        append_word(&out->command, sizes[i].symbol);
        if (i < model->inspection->size_count) {
            dnk_buffer_printf(&out->command, "=%" PRId64, sizes[i].value);
        } else {
            dnk_buffer_printf(&out->command, "=N");
            out->has_blanks = true;
        }
    }
}

/* Sets `out_refused` unless export succeeds, or fails only for the sizes that it was given. */
static dnk_status try_sizes(const dnk_blocked_model *model, const dnk_tool_size *sizes, size_t count, advice *out,
                            bool *out_refused) {
    json_t *report = json_object();
    if (!report) return DNK_OUT_OF_MEMORY;
    const dnk_status status = dnk_export_plain_graph(model->file, sizes, count, NULL, report, NULL, &out->refusal);
    *out_refused = status == DNK_UNSUPPORTED || json_array_size(json_object_get(report, "refusals")) > 0;
    json_decref(report);
    return status;
}

/* Names one symbol after another, until the rest follow from them. */
static dnk_status advise_plain(const dnk_blocked_model *model, const dnk_blocker *found, dnk_arena *arena,
                               advice *out) {
    const size_t given = model->inspection->size_count;
    size_t all = given;
    for (const dnk_blocker *each = found; each; each = each->next) all += each->symbol != NULL;
    dnk_tool_size *sizes = dnk_arena_alloc(arena, all, sizeof *sizes);
    if (!sizes) return DNK_OUT_OF_MEMORY;
    for (size_t i = 0; i < given; i++) sizes[i] = model->inspection->sizes[i];
    for (size_t i = given; found; found = found->next) {
        if (found->symbol) sizes[i++] = (dnk_tool_size){found->symbol, TRIAL_SIZE};
    }
    for (size_t count = given;; count = count - given < MAX_TRIED ? count + 1 : all) {
        bool refused = false;
        const dnk_status status = try_sizes(model, sizes, count, out, &refused);
        if (status == DNK_OUT_OF_MEMORY) return status;
        if (refused || (status != DNK_OK && all == given)) return DNK_OK;
        if (status != DNK_OK && count < all) continue;
        write_command(model, sizes, count, out);
        return DNK_OK;
    }
}

static dnk_status advise(const dnk_blocked_model *model, const dnk_blocker *found, dnk_arena *arena, advice *out) {
    if (!model->is_decoder) return advise_plain(model, found, arena, out);
    if (model->import_failure) {
        dnk_error_set(&out->refusal, "%s", model->import_failure);
        return DNK_OK;
    }
    const dnk_status status = dnk_export_windows_check(model->decoder, NULL, &out->refusal);
    if (status == DNK_OK) write_command(model, NULL, 0, out);
    return status == DNK_OUT_OF_MEMORY ? status : DNK_OK;
}

/* ---- The list ---- */

static json_t *fix_of(const dnk_blocker *blocker, const advice *advised) {
    if (advised->command.size) {
        return json_sprintf("%s%s", advised->command.data, advised->has_blanks ? "  # with a size for each N" : "");
    }
    return json_sprintf("%s (export cannot: %s)", blocker->remedy, advised->refusal.message);
}

/* A model has the same fault in every layer, so nodes of one op with one cause share an entry. */
static dnk_status list(const dnk_blocker *found, const advice *advised, json_t *blockers) {
    json_t *seen = json_object();
    int failures = !seen || advised->command.failed;
    for (; found && !failures; found = found->next) {
        if (found->is_excused) continue;
        json_t *key = json_sprintf("%s: %s", found->op, found->cause);
        json_t *entry = json_object_get(seen, json_string_value(key));
        if (!entry) {
            entry = json_pack("{ss ss ss so si}", "node", found->node, "op", found->op, "cause", found->cause, "fix",
                              fix_of(found, advised), "count", 0);
            failures |= json_object_set(seen, json_string_value(key), entry) | json_array_append_new(blockers, entry);
        }
        json_decref(key);
        json_t *count = failures ? NULL : json_object_get(entry, "count");
        failures |= json_integer_set(count, json_integer_value(count) + 1);
    }
    json_decref(seen);
    return failures ? DNK_OUT_OF_MEMORY : DNK_OK;
}

static dnk_status find(const dnk_blocked_model *model, dnk_arena *arena, dnk_blocker **out, dnk_error *err) {
    const size_t count = model->inspection->size_count;
    const dnk_onnx_size *sizes = dnk_tool_sizes_copy(model->inspection->sizes, count, arena);
    if (!sizes) return dnk_fail_memory(err);
    const dnk_status status = dnk_qnn_find_blockers(model->file, sizes, count, arena, out, err);
    return dnk_annotate(err, status, "%s", model->file->files[0].path);
}

static bool any_stands(const dnk_blocker *found) {
    while (found && found->is_excused) found = found->next;
    return found != NULL;
}

dnk_status dnk_blockers_of_model(const dnk_blocked_model *model, json_t *blockers, dnk_error *err) {
    dnk_blocker weights = {
        .node = "tokens",
        .op = "input",
        .cause = "the model is no ONNX graph, and takes any number of tokens; the HTP needs graphs of fixed shapes",
        .remedy = "export it with another tool"};
    dnk_blocker *found = &weights;
    dnk_arena arena = {0};
    advice advised = {0};
    dnk_status status = model->file ? find(model, &arena, &found, err) : DNK_OK;
    if (status == DNK_OK && any_stands(found) &&
        (advise(model, found, &arena, &advised) != DNK_OK || list(found, &advised, blockers) != DNK_OK)) {
        status = dnk_fail_memory(err);
    }
    dnk_buffer_free(&advised.command);
    dnk_arena_free(&arena);
    return status;
}

/* Adds the stage's blockers at `end`. */
static dnk_status find_in_stage(const char *folder, const dnk_stage *stage, dnk_arena *arena, dnk_blocker **end,
                                dnk_error *err) {
    dnk_path path;
    DNK_TRY(dnk_path_join(folder, stage->file, &path, err));
    dnk_onnx_model file;
    dnk_status status = dnk_onnx_open(path.text, &file, err);
    if (status == DNK_OK) {
        status = find(&(dnk_blocked_model){.inspection = &(dnk_tool_inspection){0}, .file = &file}, arena, end, err);
    }
    dnk_onnx_close(&file);
    return status;
}

dnk_status dnk_blockers_of_pipeline(const char *folder, json_t *blockers, dnk_error *err) {
    static const advice advised = {.refusal = {"it takes only the model that these graphs came from"}};
    dnk_pipeline pipeline;
    dnk_blocker *found = NULL;
    dnk_blocker **end = &found;
    dnk_status status = dnk_pipeline_open(folder, &pipeline, err);
    for (size_t i = 0; status == DNK_OK && i < pipeline.stage_count; i++) {
        if (pipeline.stages[i].on_npu) status = find_in_stage(folder, &pipeline.stages[i], &pipeline.arena, end, err);
        while (*end) end = &(*end)->next;
    }
    if (status == DNK_OK && list(found, &advised, blockers) != DNK_OK) status = dnk_fail_memory(err);
    dnk_pipeline_close(&pipeline);
    return status;
}
