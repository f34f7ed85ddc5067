/* An ONNX decoder as a source of models: a file, or a folder that holds one. */
#include "base/map.h"
#include "import/import.h"
#include "import/onnx/onnx.h"
#include "import/onnx/settings.h"
#include "ops/movement.h"
#include "ops/registry.h"

enum { NOTED_NAMES = 3 };

/* ---- Finding the files ---- */

/* A file that is there but cannot be opened counts, so that the reason gets reported. */
static bool has(const char *folder, const char *name) {
    dnk_path path;
    dnk_file_info info;
    return dnk_path_join(folder, name, &path, NULL) == DNK_OK && dnk_file_stat(path.text, &info, NULL) != DNK_NOT_FOUND;
}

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
    if (has(path, "model.onnx")) return dnk_path_join(path, "model.onnx", out, err);
    if (has(path, "onnx/model.onnx")) return dnk_path_join(path, "onnx/model.onnx", out, err);
    return choose_only(path, out, err);
}

static bool has_tokenizer(const char *folder) {
    return has(folder, "tokenizer.json") || has(folder, "tokenizer.model") || has(folder, "vocab.json");
}

dnk_status dnk_onnx_home(const char *folder, dnk_path *out, dnk_error *err) {
    DNK_TRY(dnk_path_join(folder, "", out, err));
    const size_t length = strlen(out->text);
    const bool is_inner =
        strcmp(out->text, "onnx/") == 0 || (length > 5 && strcmp(out->text + length - 6, "/onnx/") == 0);
    if (has_tokenizer(folder) || !(is_inner || has(folder, "../tokenizer.json"))) return DNK_OK;
    return dnk_path_join(folder, "../", out, err);
}

/* A repository that has both forms is loaded from its safetensors. */
static dnk_status claims(const char *path, bool is_folder, bool *out, dnk_error *err) {
    *out = !is_folder && dnk_path_has_extension(path, ".onnx");
    if (!is_folder || has(path, "model.safetensors") || has(path, "model.safetensors.index.json")) return DNK_OK;
    candidates found = list_candidates(path);
    const dnk_status status = found.names.failed ? dnk_fail_memory(err) : DNK_OK;
    dnk_buffer_free(&found.names);
    *out = found.count > 0 || has(path, DNK_GENAI_CONFIG);
    return status;
}

static dnk_status add_settings_file(dnk_source *source, const char *folder, const char *name, dnk_error *err) {
    dnk_path path;
    DNK_TRY(dnk_path_join(folder, name, &path, err));
    return dnk_source_add_file(source, path.text, err);
}

/* Only the file knows its external data, so it is parsed even when a packed copy is in the cache. */
static dnk_status locate(const char *path, bool is_folder, dnk_source *source, dnk_error *err) {
    (void)is_folder;
    dnk_path file;
    dnk_path folder;
    DNK_TRY(dnk_onnx_choose(path, &file, err));
    DNK_TRY(dnk_path_folder(file.text, &folder, err));
    DNK_TRY(dnk_onnx_home(folder.text, &source->path, err));
    DNK_TRY(add_settings_file(source, folder.text, DNK_GENAI_CONFIG, err));
    DNK_TRY(add_settings_file(source, folder.text, "config.json", err));
    source->first_weights = source->file_count;
    dnk_onnx_model model;
    dnk_status status = dnk_onnx_open(file.text, &model, err);
    for (size_t i = 0; i < model.file_count && status == DNK_OK; i++) {
        status = dnk_source_add_file(source, model.files[i].path, err);
    }
    dnk_onnx_close(&model);
    return status;
}

/* ---- Importing ---- */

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
    .claims = claims, .recognizes = dnk_onnx_has_signature, .locate = locate, .import = import};
