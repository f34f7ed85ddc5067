/* A folder as transformers saves it: config.json, and the weights in one file or in the shards that an index lists. */
#include "formats/safetensors.h"
#include "architectures/architecture.h"
#include "import/import.h"
#include "passes/passes.h"

#define CONFIG "config.json"
#define SINGLE "model.safetensors"
#define INDEX "model.safetensors.index.json"

static dnk_status claims(const char *path, bool is_folder, bool *out, dnk_error *err) {
    (void)err;
    *out = is_folder || dnk_path_has_extension(path, ".safetensors");
    return DNK_OK;
}

/* ---- Finding the files ---- */

static dnk_status add_shard(dnk_source *source, const json_t *entry, dnk_map *seen, dnk_error *err) {
    const char *name = dnk_json_text(entry);
    if (!name) return dnk_fail(err, DNK_INVALID_MODEL, "weight_map holds something other than a file name");
    if (dnk_map_get(seen, dnk_str_of(name))) return DNK_OK;
    if (!dnk_map_put(seen, dnk_str_of(name), source)) return dnk_fail_memory(err);
    dnk_path path;
    DNK_TRY(dnk_path_resolve_inside(source->path.text, name, &path, err));
    return dnk_source_add_file(source, path.text, err);
}

static dnk_status add_shards(dnk_source *source, json_t *weight_map, dnk_error *err) {
    const size_t count = json_object_size(weight_map);
    if (count == 0) return dnk_fail(err, DNK_INVALID_MODEL, "there is no weight_map");
    if (count > DNK_MAX_TENSORS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu tensors are over the limit of %d", count, DNK_MAX_TENSORS);
    }
    DNK_TRY(dnk_source_add_file_in(source, source->path.text, INDEX, err));
    source->first_weights = source->file_count;
    dnk_map seen = {0};
    dnk_status status = DNK_OK;
    for (void *at = json_object_iter(weight_map); at && status == DNK_OK; at = json_object_iter_next(weight_map, at)) {
        status = add_shard(source, json_object_iter_value(at), &seen, err);
    }
    dnk_map_free(&seen);
    return status;
}

static bool lists(json_t *weight_map, const char *file) {
    for (void *at = json_object_iter(weight_map); at; at = json_object_iter_next(weight_map, at)) {
        if (dnk_str_is(dnk_config_string_of(json_object_iter_value(at)), file)) return true;
    }
    return false;
}

/* `chosen` is the file that the user named, or NULL. A shard stands for all of them; any other file, for itself. */
static dnk_status add_indexed(dnk_source *source, const char *chosen, dnk_error *err) {
    static const dnk_json_cap caps[] = {{"tensors", DNK_MAX_TENSORS, {"weight_map"}, .is_object = true}, {0}};
    json_t *index = NULL;
    DNK_TRY(dnk_json_load_capped(source->path.text, INDEX, DNK_JSON_CONFIG_BYTES, 0, caps, &index, err));
    json_t *weight_map = json_object_get(index, "weight_map");
    const dnk_status status = chosen && !lists(weight_map, chosen)
                                  ? dnk_source_add_file_in(source, source->path.text, chosen, err)
                                  : add_shards(source, weight_map, err);
    json_decref(index);
    return dnk_annotate(err, status, "%s" INDEX, source->path.text);
}

static dnk_status fail_no_weights(const dnk_source *source, dnk_error *err) {
    if (dnk_folder_has(source->path.text, "pytorch_model.bin") ||
        dnk_folder_has(source->path.text, "pytorch_model.bin.index.json")) {
        return dnk_fail(err, DNK_UNSUPPORTED, "PyTorch .bin weights are not supported; save them as safetensors");
    }
    return dnk_fail(err, DNK_NOT_FOUND, "the folder has neither " SINGLE " nor " INDEX);
}

static dnk_status locate(const char *path, bool is_folder, dnk_source *source, dnk_error *err) {
    const char *chosen = NULL;
    if (is_folder) {
        DNK_TRY(dnk_path_join(path, "", &source->path, err));
    } else {
        const char *slash = strrchr(path, '/');
        chosen = slash ? slash + 1 : path;
        DNK_TRY(dnk_path_folder(path, &source->path, err));
    }
    DNK_TRY(dnk_source_add_file_in(source, source->path.text, CONFIG, err));
    source->first_weights = source->file_count;
    if (!chosen && dnk_folder_has(source->path.text, SINGLE)) {
        return dnk_source_add_file_in(source, source->path.text, SINGLE, err);
    }
    if (dnk_folder_has(source->path.text, INDEX)) return add_indexed(source, chosen, err);
    if (chosen) return dnk_source_add_file_in(source, source->path.text, chosen, err);
    const dnk_status status = fail_no_weights(source, err);
    dnk_error_prefix(err, "%s", path);
    return status;
}

/* ---- Reading them ---- */

static dnk_status read_config(const dnk_source *source, dnk_graph *graph, dnk_transformer *out, dnk_error *err) {
    json_t *json = NULL;
    DNK_TRY(dnk_json_load(source->path.text, CONFIG, DNK_JSON_CONFIG_BYTES, 0, &json, err));
    const dnk_status status = dnk_architecture_configure((dnk_config){json, graph}, out, err);
    json_decref(json);
    return dnk_annotate(err, status, "%s" CONFIG, source->path.text);
}

static dnk_status read_weights(const char *path, dnk_imported *imported, dnk_checkpoint *checkpoint, dnk_error *err) {
    dnk_bytes bytes;
    DNK_TRY(dnk_imported_map(imported, path, &bytes, err));
    dnk_safetensors file;
    dnk_status status = dnk_safetensors_open(bytes, &file, err);
    for (size_t i = 0; i < file.count && status == DNK_OK; i++) {
        status = dnk_checkpoint_add(checkpoint, file.tensors[i].name, &file.tensors[i].tensor, err);
    }
    dnk_safetensors_close(&file);
    return dnk_annotate(err, status, "%s", path);
}

static dnk_status import(const dnk_source *source, dnk_imported *out, dnk_error *err) {
    dnk_transformer model;
    DNK_TRY(dnk_graph_create(&out->graph, err));
    DNK_TRY(read_config(source, out->graph, &model, err));
    dnk_checkpoint checkpoint = {0};
    dnk_status status = DNK_OK;
    for (size_t i = source->first_weights; i < source->file_count && status == DNK_OK; i++) {
        status = read_weights(source->files[i], out, &checkpoint, err);
    }
    checkpoint.mappings = out->mappings;
    checkpoint.mapping_count = out->mapping_count;
    if (status == DNK_OK) {
        status = dnk_transformer_build(&model, &checkpoint, out->graph, &out->notes, err);
        status = dnk_annotate(err, status, "%s", source->path.text);
    }
    dnk_checkpoint_free(&checkpoint);
    return status == DNK_OK ? dnk_pass_optimize(out->graph, err) : status;
}

const dnk_source_kind dnk_source_safetensors = {.claims = claims, .locate = locate, .import = import};
