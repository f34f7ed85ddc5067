#include "listing.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "api/tooling.h"

/* A name that could not be a file of the cache is left out. False when memory runs out. */
static bool add_name(json_t *listing, const char *name) {
    return !name || !dnk_hub_is_safe_name(name) || json_array_append_new(listing, json_string_nocheck(name)) == 0;
}

/* `model` is the Hub's description of a repository. */
static json_t *names_of(const json_t *model) {
    const json_t *files = json_object_get(model, "siblings");
    json_t *listing = json_is_array(files) ? json_array() : NULL;
    for (size_t i = 0; listing && i < json_array_size(files); i++) {
        if (add_name(listing, json_string_value(json_object_get(json_array_get(files, i), "rfilename")))) continue;
        json_decref(listing);
        listing = NULL;
    }
    return listing;
}

static dnk_status collect(void *user_data, const dnk_hub_reply *reply, const char *bytes, size_t size, dnk_error *err) {
    (void)reply;
    FILE *body = user_data;
    if ((size_t)ftell(body) + size > DNK_HUB_MAX_LISTING_BYTES) {
        return dnk_hub_fail(err, DNK_LIMIT_EXCEEDED, "the list of files is over the limit of %d bytes",
                            DNK_HUB_MAX_LISTING_BYTES);
    }
    return fwrite(bytes, 1, size, body) == size ? DNK_OK : dnk_hub_fail_memory(err);
}

/* *out is NULL if the reply is not JSON. */
static dnk_status ask(dnk_hub_remote *remote, dnk_hub_reply *reply, json_t **out, dnk_error *err) {
    char *text = NULL;
    size_t size = 0;
    FILE *body = open_memstream(&text, &size);
    if (!body) return dnk_hub_fail_memory(err);
    const dnk_hub_request request = {.body = collect, .user_data = body};
    const dnk_status status = dnk_hub_remote_send(remote, remote->id.revision, NULL, request, reply, err);
    const bool lacks_memory =
        fclose(body) != 0 || (status == DNK_OK && dnk_tool_json_parse(text, size, out, NULL) == DNK_OUT_OF_MEMORY);
    free(text);
    return lacks_memory ? dnk_hub_fail_memory(err) : status;
}

static dnk_hub_path kept_path(const dnk_hub_cache *cache, const char *commit) {
    return dnk_hub_cache_path(cache, "listings/%s.json", commit);
}

/* A cache that cannot be written to costs one more request next time. */
static void keep(const dnk_hub_cache *cache, const char *commit, const json_t *model) {
    json_t *part = json_pack("{sO}", "siblings", json_object_get(model, "siblings"));
    char *text = dnk_tool_json_text(part, JSON_COMPACT);
    const dnk_hub_path path = kept_path(cache, commit);
    if (text) dnk_hub_cache_save(cache, &path, text, NULL);
    free(text);
    json_decref(part);
}

dnk_status dnk_hub_listing_fetch(dnk_hub_remote *remote, const dnk_hub_cache *cache,
                                 char out_commit[DNK_HUB_SHA1_DIGITS + 1], json_t **out, dnk_error *err) {
    json_t *model = NULL;
    for (int retry = 0;; retry++) {
        dnk_hub_reply reply = {0};
        dnk_status status = ask(remote, &reply, &model, err);
        if (status == DNK_OK) break;
        if (!reply.transient || retry == DNK_HUB_MAX_RETRIES) return status;
        status = dnk_hub_remote_back_off(remote, &reply, retry, err);
        if (status != DNK_OK) return status;
    }
    const char *revision = remote->id.revision;
    const char *commit = json_string_value(json_object_get(model, "sha"));
    const bool valid = json_is_array(json_object_get(model, "siblings")) && commit && dnk_hub_is_commit(commit) &&
                       (!dnk_hub_is_commit(revision) || strcmp(commit, revision) == 0);
    *out = valid ? names_of(model) : NULL;
    if (*out) {
        memcpy(out_commit, commit, DNK_HUB_SHA1_DIGITS + 1);
        keep(cache, commit, model);
    }
    json_decref(model);
    if (valid) return *out ? DNK_OK : dnk_hub_fail_memory(err);
    return dnk_hub_fail(err, DNK_IO_ERROR, "%s gave no valid list of files; a proxy or a login page may be in the way",
                        remote->http.origin);
}

json_t *dnk_hub_listing_recall(const dnk_hub_cache *cache, const char *commit) {
    const dnk_hub_path path = kept_path(cache, commit);
    json_t *model = NULL;
    dnk_hub_read_json(&path, "", &model, NULL);
    json_t *listing = names_of(model);
    json_decref(model);
    return listing;
}

/* Adds the files in the snapshot's `folder`, which is empty or ends in a slash, to `files` and its folders to
 * `folders`, which may be NULL. */
static bool scan(const dnk_hub_cache *cache, const char *commit, const char *folder, json_t *files, json_t *folders) {
    const dnk_hub_path path = dnk_hub_cache_path(cache, "snapshots/%s/%s", commit, folder);
    struct dirent **entries = NULL;
    const int count = scandir(path.text, &entries, NULL, alphasort);
    bool complete = true;
    for (int i = 0; i < count; i++) {
        char name[2 * DNK_HUB_MAX_NAME + 2];
        snprintf(name, sizeof name, "%s%s", folder, entries[i]->d_name);
        free(entries[i]);
        if (!dnk_hub_is_safe_name(name)) continue;
        const dnk_hub_path file = dnk_hub_cache_path(cache, "snapshots/%s/%s", commit, name);
        struct stat info;
        if (stat(file.text, &info) != 0) continue;
        json_t *list = S_ISDIR(info.st_mode) ? folders : files;
        if (list && !add_name(list, name)) complete = false;
    }
    free((void *)entries);
    return complete;
}

json_t *dnk_hub_listing_present(const dnk_hub_cache *cache, const char *commit) {
    json_t *files = json_array();
    json_t *folders = json_array();
    bool complete = files && folders && scan(cache, commit, "", files, folders);
    for (size_t i = 0; complete && i < json_array_size(folders); i++) {
        char folder[DNK_HUB_MAX_NAME + 2];
        snprintf(folder, sizeof folder, "%s/", json_string_value(json_array_get(folders, i)));
        complete = scan(cache, commit, folder, files, NULL);
    }
    json_decref(folders);
    if (!complete) json_decref(files);
    return complete ? files : NULL;
}

bool dnk_hub_listing_has(const json_t *listing, const char *name) {
    for (size_t i = 0; i < json_array_size(listing); i++) {
        if (strcmp(json_string_value(json_array_get(listing, i)), name) == 0) return true;
    }
    return false;
}
