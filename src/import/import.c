#include "import/import.h"

#include <stdlib.h>
#include <strings.h>

#include "base/size.h"
#include "formats/placeholder.h"

/* The first that claims a path gets it. */
static const dnk_source_kind *const kinds[] = {&dnk_source_onnx, &dnk_source_gguf, &dnk_source_safetensors,
                                               &dnk_source_dnk};

/* Files that people will try, and that no row reads. */
static const struct {
    const char *extension;
    const char *name;
} foreign[] = {{".bin", "PyTorch"}, {".pt", "PyTorch"}, {".pth", "PyTorch"}};

bool dnk_path_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool dnk_folder_has(const char *folder, const char *name) {
    dnk_path path;
    dnk_file_info info;
    return dnk_path_join(folder, name, &path, NULL) == DNK_OK && dnk_file_stat(path.text, &info, NULL) != DNK_NOT_FOUND;
}

dnk_status dnk_source_locate(const char *path, dnk_source *out, dnk_error *err) {
    *out = (dnk_source){0};
    dnk_file_info info;
    DNK_TRY(dnk_file_stat(path, &info, err));
    for (size_t i = 0; i < DNK_COUNT_OF(kinds); i++) {
        bool claimed = false;
        DNK_TRY(kinds[i]->claims(path, info.is_folder, &claimed, err));
        if (!claimed) continue;
        out->kind = kinds[i];
        return kinds[i]->locate(path, info.is_folder, out, err);
    }
    dnk_bytes bytes; /* A download often has no extension. */
    const dnk_status status =
        dnk_file_map(path, UINT64_MAX, &bytes, NULL) == DNK_OK ? dnk_refuse_placeholder(bytes, err) : DNK_OK;
    dnk_file_unmap(bytes);
    if (status != DNK_OK) return dnk_annotate(err, status, "%s", path);
    const char *name = "such";
    for (size_t i = 0; i < DNK_COUNT_OF(foreign); i++) {
        if (dnk_path_has_extension(path, foreign[i].extension)) name = foreign[i].name;
    }
    dnk_error_set(
        err, "%s files are not supported; give a safetensors folder, a GGUF file, an ONNX model or a .dnk file", name);
    dnk_error_prefix(err, "%s", path);
    return DNK_UNSUPPORTED;
}

dnk_status dnk_source_of_range(const dnk_file_range *range, dnk_source *out, dnk_error *err) {
    *out = (dnk_source){.range = range};
    dnk_bytes bytes;
    DNK_TRY(dnk_file_map_range(range, &bytes, err));
    for (size_t i = 0; i < DNK_COUNT_OF(kinds) && !out->kind; i++) {
        if (kinds[i]->recognizes && kinds[i]->recognizes(bytes)) out->kind = kinds[i];
    }
    const dnk_status status = out->kind ? DNK_OK : dnk_refuse_placeholder(bytes, err);
    dnk_file_unmap(bytes);
    if (status != DNK_OK) return dnk_annotate(err, status, "%s", range->name);
    if (!out->kind) {
        return dnk_fail(err, DNK_UNSUPPORTED,
                        "%s: no .dnk, GGUF or ONNX file starts there; in an archive, a model must not be compressed",
                        range->name);
    }
    DNK_TRY(dnk_path_join("", range->name, &out->path, err));
    return dnk_source_add_file(out, range->name, err);
}

dnk_status dnk_source_add_file(dnk_source *source, const char *path, dnk_error *err) {
    const char *copy = dnk_arena_string(&source->arena, dnk_str_of(path));
    if (!copy || !DNK_RESERVE(source->files, source->file_capacity, source->file_count + 1)) {
        return dnk_fail_memory(err);
    }
    source->files[source->file_count++] = copy;
    return DNK_OK;
}

dnk_status dnk_source_add_file_in(dnk_source *source, const char *folder, const char *name, dnk_error *err) {
    dnk_path path;
    DNK_TRY(dnk_path_join(folder, name, &path, err));
    return dnk_source_add_file(source, path.text, err);
}

void dnk_source_free(dnk_source *source) {
    free(source->files);
    dnk_arena_free(&source->arena);
    *source = (dnk_source){0};
}

dnk_status dnk_source_map(const dnk_source *source, size_t index, dnk_bytes *out, dnk_error *err) {
    if (source->range) return dnk_file_map_range(source->range, out, err);
    return dnk_file_map(source->files[index], UINT64_MAX, out, err);
}

dnk_status dnk_imported_map_source(dnk_imported *imported, const dnk_source *source, size_t index, dnk_bytes *out,
                                   dnk_error *err) {
    if (!DNK_RESERVE(imported->mappings, imported->mapping_capacity, imported->mapping_count + 1)) {
        return dnk_fail_memory(err);
    }
    DNK_TRY(dnk_source_map(source, index, out, err));
    imported->mappings[imported->mapping_count++] = *out;
    return DNK_OK;
}

dnk_status dnk_imported_map(dnk_imported *imported, const char *path, dnk_bytes *out, dnk_error *err) {
    return dnk_imported_map_source(imported, &(dnk_source){.files = &path, .file_count = 1}, 0, out, err);
}

void dnk_imported_free(dnk_imported *imported) {
    dnk_graph_destroy(imported->graph);
    for (size_t i = 0; i < imported->mapping_count; i++) dnk_file_unmap(imported->mappings[i]);
    free(imported->mappings);
    dnk_region_free(&imported->region);
    dnk_buffer_free(&imported->notes);
    *imported = (dnk_imported){0};
}
