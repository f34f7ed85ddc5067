/* Which file of a folder is the model, and which others it depends on. */
#include "import/import.h"
#include "import/onnx/onnx.h"
#include "import/onnx/settings.h"

typedef struct candidates {
    const char *prefix;
    size_t count;
    dnk_buffer names; /* With commas between them. */
} candidates;

static void consider(const char *name, void *context) {
    candidates *found = context;
    if (!dnk_path_has_extension(name, ".onnx")) return;
    dnk_buffer_printf(&found->names, "%s%s%s", found->count++ ? ", " : "", found->prefix, name);
}

/* The folder's own .onnx files or, if it has none, those in onnx/. Free the names. */
static candidates list_candidates(const char *folder) {
    candidates found = {.prefix = ""};
    dnk_status status = dnk_folder_list(folder, consider, &found, NULL);
    dnk_path inner;
    found.prefix = "onnx/";
    if (status == DNK_OK && found.count == 0 && dnk_path_join(folder, "onnx", &inner, NULL) == DNK_OK) {
        status = dnk_folder_list(inner.text, consider, &found, NULL);
    }
    if (status == DNK_OUT_OF_MEMORY) found.names.failed = true;
    return found;
}

static dnk_status choose_only(const char *folder, dnk_path *out, dnk_error *err) {
    candidates found = list_candidates(folder);
    dnk_status status = DNK_OK;
    if (found.names.failed) {
        status = dnk_fail_memory(err);
    } else if (found.count == 0) {
        status = dnk_fail(err, DNK_NOT_FOUND, "the folder has no .onnx file");
    } else if (found.count > 1) {
        status = dnk_fail(err, DNK_INVALID_ARGUMENT, "the folder has %zu .onnx files; give one of them: %.350s",
                          found.count, found.names.data);
    } else {
        status = dnk_path_join(folder, found.names.data, out, err);
    }
    dnk_buffer_free(&found.names);
    return dnk_annotate(err, status, "%s", folder);
}

dnk_status dnk_onnx_choose(const char *path, dnk_path *out, dnk_error *err) {
    dnk_file_info info;
    DNK_TRY(dnk_file_stat(path, &info, err));
    if (!info.is_folder) return dnk_path_join("", path, out, err);
    dnk_onnx_settings settings;
    dnk_status status = dnk_onnx_settings_load(path, path, &settings, err);
    const bool named = settings.file != NULL;
    if (status == DNK_OK && named) {
        status = dnk_path_resolve_inside(path, settings.file, out, err);
        status = dnk_annotate(err, status, "the file that " DNK_GENAI_CONFIG " names");
    }
    dnk_onnx_settings_free(&settings);
    if (status != DNK_OK || named) return status;
    if (dnk_folder_has(path, "model.onnx")) return dnk_path_join(path, "model.onnx", out, err);
    if (dnk_folder_has(path, "onnx/model.onnx")) return dnk_path_join(path, "onnx/model.onnx", out, err);
    return choose_only(path, out, err);
}

static bool has_tokenizer(const char *folder) {
    return dnk_folder_has(folder, "tokenizer.json") || dnk_folder_has(folder, "tokenizer.model") ||
           dnk_folder_has(folder, "vocab.json");
}

dnk_status dnk_onnx_home(const char *folder, dnk_path *out, dnk_error *err) {
    DNK_TRY(dnk_path_join(folder, "", out, err));
    const size_t length = strlen(out->text);
    const bool is_inner =
        strcmp(out->text, "onnx/") == 0 || (length > 5 && strcmp(out->text + length - 6, "/onnx/") == 0);
    if (has_tokenizer(folder) || !(is_inner || dnk_folder_has(folder, "../tokenizer.json"))) return DNK_OK;
    return dnk_path_join(folder, "../", out, err);
}

/* A repository that has both forms is loaded from its safetensors. */
dnk_status dnk_onnx_claims(const char *path, bool is_folder, bool *out, dnk_error *err) {
    *out = !is_folder && dnk_path_has_extension(path, ".onnx");
    if (!is_folder || dnk_folder_has(path, "model.safetensors") ||
        dnk_folder_has(path, "model.safetensors.index.json")) {
        return DNK_OK;
    }
    candidates found = list_candidates(path);
    const dnk_status status = found.names.failed ? dnk_fail_memory(err) : DNK_OK;
    dnk_buffer_free(&found.names);
    *out = found.count > 0 || dnk_folder_has(path, DNK_GENAI_CONFIG);
    return status;
}

/* Only the file knows its external data, so it is parsed even when a packed copy is in the cache. */
dnk_status dnk_onnx_locate(const char *path, bool is_folder, dnk_source *source, dnk_error *err) {
    (void)is_folder;
    dnk_path file;
    dnk_path folder;
    DNK_TRY(dnk_onnx_choose(path, &file, err));
    DNK_TRY(dnk_path_folder(file.text, &folder, err));
    DNK_TRY(dnk_onnx_home(folder.text, &source->path, err));
    DNK_TRY(dnk_source_add_file_in(source, folder.text, DNK_GENAI_CONFIG, err));
    DNK_TRY(dnk_source_add_file_in(source, folder.text, "config.json", err));
    source->first_weights = source->file_count;
    dnk_onnx_model model;
    dnk_status status = dnk_onnx_open(file.text, &model, err);
    for (size_t i = 0; i < model.file_count && status == DNK_OK; i++) {
        status = dnk_source_add_file(source, model.files[i].path, err);
    }
    dnk_onnx_close(&model);
    return status;
}
