#include "cli/model.h"

#include <stdlib.h>
#include <unistd.h>

#include "api/tooling.h"
#include "cli/console.h"
#include "common/clock.h"

enum { SCORE_BYTES = 64 << 20 };

dnk_status dnk_cli_model_locate(const char *source, dnk_hub_files files, char **out_path, dnk_error *err) {
    if (access(source, F_OK) != 0 && dnk_hub_is_id(source)) {
        return dnk_hub_fetch(source, &(dnk_hub_options){.files = files, .progress = stderr}, out_path, err);
    }
    *out_path = strdup(source);
    return *out_path ? DNK_OK : dnk_cli_fail_memory(err);
}

dnk_status dnk_cli_model_cache_folder(char **out_path, dnk_error *err) {
    *out_path = NULL;
    const char *root = getenv("XDG_CACHE_HOME");
    const bool from_home = !root || root[0] != '/'; /* The XDG specification says to ignore a relative path. */
    if (from_home) root = getenv("HOME");
    if (!root || !*root) return dnk_cli_fail(err, DNK_NOT_FOUND, "no cache folder: set XDG_CACHE_HOME or HOME");
    char *path = NULL;
    if (asprintf(&path, "%s%s/dunnock/models", root, from_home ? "/.cache" : "") < 0) return dnk_cli_fail_memory(err);
    *out_path = path;
    return DNK_OK;
}

static dnk_model_options options_with_progress(const dnk_cli_model_settings *settings, dnk_cli_progress *progress) {
    *progress =
        (dnk_cli_progress){.label = settings->options.calibration ? "Calibrating, then packing" : "Packing weights"};
    dnk_model_options options = settings->options;
    options.struct_size = sizeof options;
    options.progress = dnk_cli_progress_update;
    options.user_data = progress;
    return options;
}

/* NULL for none. Release it with free. */
static char *choose_cache(const dnk_cli_model_settings *settings) {
    char *cache = NULL;
    dnk_error cause;
    if (!settings->no_cache && dnk_cli_model_cache_folder(&cache, &cause) != DNK_OK) {
        dnk_cli_note("note: the weights are packed in memory: %s", cause.message);
    }
    return cache;
}

static dnk_status open_path(const char *path, const dnk_cli_model_settings *settings, dnk_cli_model *model,
                            dnk_error *err) {
    char *cache = choose_cache(settings);
    dnk_cli_progress progress;
    dnk_model_options options = options_with_progress(settings, &progress);
    options.cache_dir = cache;
    const double start = dnk_now();
    const dnk_status status = dnk_model_open(path, &options, &model->handle, err);
    model->load_seconds = dnk_now() - start;
    dnk_cli_progress_end(&progress);
    free(cache);
    return status;
}

dnk_status dnk_cli_model_open(const dnk_cli_model_settings *settings, dnk_cli_model *out, dnk_error *err) {
    *out = (dnk_cli_model){.info.struct_size = sizeof out->info, .shifts = settings->shift};
    char *path = NULL;
    DNK_CLI_TRY(dnk_cli_model_locate(settings->source, DNK_HUB_MODEL, &path, err));
    dnk_status status = open_path(path, settings, out, err);
    free(path);
    if (status == DNK_OK) status = dnk_model_describe(out->handle, &out->info, err);
    if (status == DNK_OK) status = dnk_cli_model_keep(out, 0, err);
    if (status == DNK_OK) {
        dnk_cli_print_notes(out->info.notes);
        if (out->shifts && !out->info.shifts_in_place) {
            dnk_cli_note("note: this model's cache cannot be moved, so each shift runs the remaining tokens again");
        }
    } else {
        dnk_cli_model_close(out);
    }
    return status;
}

void dnk_cli_model_close(dnk_cli_model *model) {
    dnk_sequence_destroy(model->sequence);
    dnk_model_close(model->handle);
    *model = (dnk_cli_model){0};
}

dnk_status dnk_cli_model_keep(dnk_cli_model *model, size_t keep, dnk_error *err) {
    const dnk_sequence_options options = {
        .struct_size = sizeof options, .keep = (uint32_t)keep, .shift = model->shifts};
    dnk_sequence_destroy(model->sequence);
    return dnk_sequence_create(model->handle, &options, &model->sequence, err);
}

dnk_status dnk_cli_model_check_room(const dnk_cli_model *model, const char *what, size_t count, dnk_error *err) {
    if (count <= model->info.context || model->shifts) return DNK_OK;
    return dnk_cli_fail(err, DNK_CONTEXT_FULL, "%s has %zu tokens, but the context holds %u (--context)", what, count,
                        model->info.context);
}

size_t dnk_cli_model_score_rows(const dnk_cli_model *model) {
    size_t rows = SCORE_BYTES / sizeof(float) / model->info.vocabulary;
    if (rows > model->info.context) rows = model->info.context;
    if (rows > model->info.chunk) rows -= rows % model->info.chunk; /* The same steps as in one long call. */
    return rows ? rows : 1;
}

dnk_status dnk_cli_model_convert(const dnk_cli_model_settings *settings, const char *output, dnk_error *err) {
    char *path = NULL;
    DNK_CLI_TRY(dnk_cli_model_locate(settings->source, DNK_HUB_MODEL, &path, err));
    dnk_cli_progress progress;
    const dnk_model_options options = options_with_progress(settings, &progress);
    char *notes = NULL;
    const dnk_status status = dnk_tool_convert(path, &options, output, &notes, err);
    dnk_cli_progress_end(&progress);
    if (notes) dnk_cli_print_notes(notes);
    dnk_free(notes);
    free(path);
    return status;
}

dnk_status dnk_cli_model_verify(const dnk_cli_model_settings *settings, dnk_verification *result, dnk_error *err) {
    char *path = NULL;
    DNK_CLI_TRY(dnk_cli_model_locate(settings->source, DNK_HUB_MODEL, &path, err));
    char *cache = choose_cache(settings);
    dnk_cli_progress progress;
    dnk_model_options options = options_with_progress(settings, &progress);
    options.cache_dir = cache;
    const dnk_status status = dnk_model_verify(path, &options, result, err);
    dnk_cli_progress_end(&progress);
    free(cache);
    free(path);
    return status;
}
