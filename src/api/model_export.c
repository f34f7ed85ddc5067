#include "api/model_export.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/model_cache.h"
#include "api/tooling.h"
#include "backend/static/static.h"
#include "base/size.h"
#include "platform/folder_writer.h"

/* A short text runs in a small context, whatever the largest. Naming the layout refuses a plain graph. */
static dnk_status export_to(const char *path, const dnk_model_settings *settings, const char *folder, dnk_error *err) {
    static const size_t steps[] = {512, DNK_EXPORTED_CONTEXT};
    dnk_fit fit; /* If the model cannot be read, the export says why. */
    if (dnk_model_fit_source(path, settings, &fit, NULL) == DNK_OK) DNK_TRY(dnk_fit_accept(&fit, NULL, err));
    dnk_model_options options = settings->options;
    options.struct_size = sizeof options;
    options.device = "cpu";
    options.context = options.chunk = 0;
    const size_t largest = settings->options.context;
    size_t contexts[DNK_COUNT_OF(steps) + 1];
    dnk_tool_exporting exporting = {.window = settings->options.chunk,
                                    .contexts = contexts,
                                    .layout = "native",
                                    .to_cache = true,
                                    .range = settings->range};
    for (size_t i = 0; i < DNK_COUNT_OF(steps); i++) {
        if (steps[i] < largest && steps[i] >= exporting.window) contexts[exporting.context_count++] = steps[i];
    }
    if (largest) {
        contexts[exporting.context_count++] = largest;
        exporting.window = dnk_min(exporting.window ? exporting.window : dnk_backend_static.default_chunk, largest);
    }
    json_t *report = NULL;
    const dnk_status status = dnk_tool_export(path, &options, &exporting, folder, &report, err);
    json_decref(report); /* The manifest has its notes. */
    return status;
}

static dnk_status cached_folder(const char *path, const dnk_model_settings *settings, dnk_path *out, dnk_error *err) {
    const dnk_model_options *given = &settings->options;
    char recipe[64];
    snprintf(recipe, sizeof recipe, " %d %" PRIu32 " %" PRIu32 " %s", DNK_PIPELINE_VERSION, given->chunk,
             given->context, given->kv ? given->kv : "auto");
    dnk_packer packer;
    dnk_status status = dnk_packer_init(&packer, path, settings, err);
    if (status == DNK_OK) status = dnk_model_cache_path(&packer, recipe, ".npu", out, err);
    dnk_packer_free(&packer);
    return status;
}

static dnk_status export_to_cache(const char *path, const dnk_model_settings *settings, const char *folder,
                                  dnk_buffer *notes, dnk_error *err) {
    dnk_file_info info;
    if (dnk_file_stat(folder, &info, NULL) == DNK_OK) {
        if (dnk_folder_is_intact(folder)) return DNK_OK;
        dnk_buffer_printf(notes, "a damaged export in the cache was made again\n");
        dnk_folder_remove(folder);
    }
    return export_to(path, settings, folder, err);
}

static dnk_status export_to_scratch(const char *path, const dnk_model_settings *settings, dnk_path *scratch,
                                    dnk_path *out, dnk_error *err) {
    const char *parent = getenv("TMPDIR");
    DNK_TRY(dnk_path_join(parent && *parent ? parent : "/tmp", "dunnock-XXXXXX", out, err));
    if (!mkdtemp(out->text)) return dnk_file_fail(err, "create", out->text);
    *scratch = *out;
    DNK_TRY(dnk_path_join(scratch->text, "export", out, err));
    return export_to(path, settings, out->text, err);
}

dnk_status dnk_model_export_find(const char *path, const dnk_model_settings *settings, dnk_path *out,
                                 dnk_path *out_scratch, dnk_buffer *notes, dnk_error *err) {
    if (settings->options.cache_dir) {
        dnk_error cause;
        DNK_TRY(cached_folder(path, settings, out, err));
        const dnk_status status = export_to_cache(path, settings, out->text, notes, &cause);
        if (status == DNK_OK) return DNK_OK;
        if (status != DNK_IO_ERROR && status != DNK_NOT_FOUND) return dnk_fail(err, status, "%s", cause.message);
        dnk_buffer_printf(notes, "the model was exported to a temporary folder, without the cache: %s\n",
                          cause.message);
    }
    return export_to_scratch(path, settings, out_scratch, out, err);
}
