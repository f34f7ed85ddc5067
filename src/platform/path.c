/* Paths, and which of them a model may name. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "platform/file.h"

dnk_status dnk_path_join(const char *folder, const char *name, dnk_path *out, dnk_error *err) {
    const size_t length = strlen(folder);
    const char *separator = length == 0 || folder[length - 1] == '/' ? "" : "/";
    if (snprintf(out->text, sizeof out->text, "%s%s%s", folder, separator, name) >= DNK_PATH_BYTES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "a path is over the limit of %d bytes: %.200s...", DNK_PATH_BYTES - 1,
                        out->text);
    }
    return DNK_OK;
}

dnk_status dnk_path_folder(const char *file, dnk_path *out, dnk_error *err) {
    DNK_TRY(dnk_path_join(strchr(file, '/') ? "" : ".", file, out, err));
    char *slash = strrchr(out->text, '/');
    if (slash) slash[1] = '\0';
    return DNK_OK;
}

dnk_status dnk_path_absolute(const char *path, dnk_path *out, dnk_error *err) {
    char real[PATH_MAX];
    return realpath(path, real) ? dnk_path_join("", real, out, err) : dnk_file_fail(err, "open", path);
}

dnk_status dnk_path_annotate(dnk_error *err, dnk_status status, const char *folder, const char *name) {
    dnk_path path;
    return dnk_annotate(err, status, "%s", dnk_path_join(folder, name, &path, NULL) == DNK_OK ? path.text : name);
}

static bool climbs(const char *name) {
    for (const char *at = strstr(name, ".."); at; at = strstr(at + 1, "..")) {
        if ((at == name || at[-1] == '/') && (at[2] == '\0' || at[2] == '/')) return true;
    }
    return false;
}

static bool is_blob_of(const char *root, size_t length, const char *target) {
    return strncmp(target, root, length) == 0 && strncmp(target + length, "/blobs/", strlen("/blobs/")) == 0;
}

/* Whether `target` is under `folder` or, where `folder` is under CACHE/REPOSITORY/snapshots, under REPOSITORY/blobs
 * or CACHE/blobs. huggingface_hub keeps large files in the latter, to share them between repositories. */
static bool belongs(const char *folder, const char *target) {
    const size_t length = strlen(folder);
    if (strncmp(target, folder, length) == 0 && (target[length] == '/' || length == 1)) return true;
    for (const char *at = strstr(folder, "/snapshots/"); at; at = strstr(at + 1, "/snapshots/")) {
        const size_t root = (size_t)(at - folder);
        if (is_blob_of(folder, root, target)) return true;
        const char *repository = memrchr(folder, '/', root);
        if (repository && strncmp(repository, "/models--", strlen("/models--")) == 0 &&
            is_blob_of(folder, (size_t)(repository - folder), target)) {
            return true;
        }
    }
    return false;
}

dnk_status dnk_path_resolve_inside(const char *folder, const char *name, dnk_path *out, dnk_error *err) {
    if (name[0] == '\0' || name[0] == '/' || climbs(name)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "'%.200s' is not a file name inside the model's folder", name);
    }
    DNK_TRY(dnk_path_join(folder, name, out, err));
    char real_folder[PATH_MAX];
    char real_target[PATH_MAX];
    if (!realpath(folder[0] ? folder : ".", real_folder)) return dnk_file_fail(err, "open", folder);
    if (!realpath(out->text, real_target)) return dnk_file_fail(err, "open", out->text);
    if (!belongs(real_folder, real_target)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "'%.200s' is a link that leads out of the model's folder", name);
    }
    return DNK_OK;
}
