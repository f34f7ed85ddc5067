#include "cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "api/tooling.h"

enum { MAX_JSON_BYTES = 64 << 20 };

_Static_assert(sizeof(dnk_hub_cache) + DNK_HUB_MAX_NAME + 128 < PATH_MAX, "every path in the cache fits");

dnk_status dnk_hub_cache_locate(const dnk_hub_id *id, dnk_hub_cache *out, dnk_error *err) {
    snprintf(out->repository, sizeof out->repository, "models--%s--%s", id->owner, id->name);
    return dnk_hub_read_cache_root(out->root, err);
}

dnk_hub_path dnk_hub_cache_path(const dnk_hub_cache *cache, const char *format, ...) {
    dnk_hub_path path;
    const size_t length = (size_t)snprintf(path.text, sizeof path.text, "%s/%s/", cache->root, cache->repository);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + length, sizeof path.text - length, format, arguments);
    va_end(arguments);
    return path;
}

dnk_status dnk_hub_fail_file(dnk_error *err, const char *action, const dnk_hub_path *path) {
    return dnk_hub_fail(err, DNK_IO_ERROR, "cannot %s %s: %s", action, path->text, strerror(errno));
}

static dnk_status make_parents(const dnk_hub_path *path, dnk_error *err) {
    dnk_hub_path parent = *path;
    for (char *slash = strchr(parent.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(parent.text, 0777) != 0 && errno != EEXIST) return dnk_hub_fail_file(err, "create", &parent);
        *slash = '/';
    }
    return DNK_OK;
}

dnk_status dnk_hub_open_file(const dnk_hub_path *path, int *out_descriptor, dnk_error *err) {
    *out_descriptor = -1;
    const dnk_status status = make_parents(path, err);
    if (status != DNK_OK) return status;
    *out_descriptor = open(path->text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    return *out_descriptor < 0 ? dnk_hub_fail_file(err, "create", path) : DNK_OK;
}

static dnk_status parse_file(FILE *file, size_t size, const char *name, json_t **out, dnk_error *err) {
    char *text = malloc(size + 1);
    if (!text) return dnk_hub_fail_memory(err);
    dnk_error cause;
    const dnk_status status = dnk_tool_json_parse(text, fread(text, 1, size, file), out, &cause);
    free(text);
    return status == DNK_OK ? status : dnk_hub_fail(err, status, "%s: %s", name, cause.message);
}

dnk_status dnk_hub_read_json(const dnk_hub_path *path, const char *name, json_t **out, dnk_error *err) {
    *out = NULL;
    struct stat info;
    FILE *file = stat(path->text, &info) == 0 ? fopen(path->text, "rbe") : NULL;
    if (!file) return dnk_hub_fail_file(err, "read", path);
    const dnk_status status =
        info.st_size > MAX_JSON_BYTES
            ? dnk_hub_fail(err, DNK_LIMIT_EXCEEDED, "%s is over the limit of %d bytes", name, MAX_JSON_BYTES)
            : parse_file(file, (size_t)info.st_size, name, out, err);
    fclose(file);
    return status;
}

bool dnk_hub_cache_read_ref(const dnk_hub_cache *cache, const char *revision, char out[DNK_HUB_SHA1_DIGITS + 1]) {
    if (dnk_hub_is_commit(revision)) {
        memcpy(out, revision, DNK_HUB_SHA1_DIGITS + 1);
        return true;
    }
    const dnk_hub_path path = dnk_hub_cache_path(cache, "refs/%s", revision);
    FILE *file = fopen(path.text, "rbe");
    if (!file) return false;
    out[fread(out, 1, DNK_HUB_SHA1_DIGITS, file)] = '\0';
    fclose(file);
    return dnk_hub_is_commit(out);
}

dnk_status dnk_hub_cache_save(const dnk_hub_cache *cache, const dnk_hub_path *path, const char *text, dnk_error *err) {
    const dnk_hub_path temporary = dnk_hub_cache_path(cache, "text.%ld.incomplete", syscall(SYS_gettid));
    const size_t size = strlen(text);
    int descriptor = -1;
    dnk_status status = make_parents(path, err);
    if (status == DNK_OK) status = dnk_hub_open_file(&temporary, &descriptor, err);
    if (status != DNK_OK) return status;
    if (ftruncate(descriptor, 0) != 0 || write(descriptor, text, size) != (ssize_t)size || fsync(descriptor) != 0 ||
        rename(temporary.text, path->text) != 0) {
        status = dnk_hub_fail_file(err, "write", path);
        unlink(temporary.text);
    }
    close(descriptor);
    return status;
}

dnk_status dnk_hub_cache_write_ref(const dnk_hub_cache *cache, const char *revision, const char *commit,
                                   dnk_error *err) {
    char known[DNK_HUB_SHA1_DIGITS + 1];
    if (dnk_hub_cache_read_ref(cache, revision, known) && strcmp(known, commit) == 0) return DNK_OK;
    const dnk_hub_path path = dnk_hub_cache_path(cache, "refs/%s", revision);
    return dnk_hub_cache_save(cache, &path, commit, err);
}

static bool is_left_out_of_tree(const dnk_hub_cache *cache, const char *commit, const char *name) {
    const dnk_hub_path path = dnk_hub_cache_path(cache, "trees/%s.json", commit);
    json_t *tree = NULL;
    dnk_hub_read_json(&path, "", &tree, NULL);
    const json_t *files = json_object_get(tree, "files");
    const bool left_out = json_integer_value(json_object_get(tree, "format_version")) == 1 && json_is_object(files) &&
                          !json_object_get(files, name);
    json_decref(tree);
    return left_out;
}

dnk_hub_presence dnk_hub_cache_find(const dnk_hub_cache *cache, const char *commit, const char *name) {
    const dnk_hub_path file = dnk_hub_cache_path(cache, "snapshots/%s/%s", commit, name);
    if (access(file.text, F_OK) == 0) return DNK_HUB_PRESENT;
    const dnk_hub_path mark = dnk_hub_cache_path(cache, ".no_exist/%s/%s", commit, name);
    return access(mark.text, F_OK) == 0 || is_left_out_of_tree(cache, commit, name) ? DNK_HUB_ABSENT : DNK_HUB_UNKNOWN;
}

void dnk_hub_cache_mark_absent(const dnk_hub_cache *cache, const char *commit, const char *name) {
    const dnk_hub_path mark = dnk_hub_cache_path(cache, ".no_exist/%s/%s", commit, name);
    int descriptor = -1;
    if (dnk_hub_open_file(&mark, &descriptor, NULL) == DNK_OK) close(descriptor);
}

dnk_status dnk_hub_cache_lock(const dnk_hub_cache *cache, const char *hash, const char *name,
                              dnk_hub_reporter *reporter, int *out_descriptor, dnk_error *err) {
    dnk_hub_path path;
    snprintf(path.text, sizeof path.text, "%s/.locks/%s/%s.lock", cache->root, cache->repository, hash);
    dnk_status status = dnk_hub_open_file(&path, out_descriptor, err);
    if (status != DNK_OK) return status;
    for (bool told = false; status == DNK_OK; told = true) {
        if (flock(*out_descriptor, LOCK_EX | LOCK_NB) == 0) return DNK_OK;
        if (errno != EWOULDBLOCK && errno != EINTR) break;
        if (!told) dnk_hub_note(reporter, "Waiting for another process that is downloading %s", name);
        status = dnk_hub_wait(reporter, 0.05, err);
    }
    close(*out_descriptor);
    *out_descriptor = -1;
    return status;
}

dnk_status dnk_hub_cache_link(const dnk_hub_cache *cache, const char *hash, const char *commit, const char *name,
                              dnk_error *err) {
    const dnk_hub_path file = dnk_hub_cache_path(cache, "snapshots/%s/%s", commit, name);
    const dnk_status status = make_parents(&file, err);
    if (status != DNK_OK) return status;

    /* The link is relative, so that the cache can be moved. */
    dnk_hub_path target;
    char *end = target.text;
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) end = stpcpy(end, "../");
    stpcpy(stpcpy(end, "../../blobs/"), hash);

    if (access(file.text, F_OK) == 0) return DNK_OK;
    unlink(file.text); /* A link whose blob was deleted. */
    if (!dnk_hub_read_switch("HF_HUB_DISABLE_SYMLINKS") && (symlink(target.text, file.text) == 0 || errno == EEXIST)) {
        return DNK_OK;
    }
    const dnk_hub_path blob = dnk_hub_cache_path(cache, "blobs/%s", hash);
    return rename(blob.text, file.text) == 0 ? DNK_OK : dnk_hub_fail_file(err, "create", &file);
}
