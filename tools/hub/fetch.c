/* Decides which files a model needs, and whether the cache or the Hub provides them. */
#include "snapshot.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* The one small file without which the others are of no use. */
static const char *main_file(const dnk_hub_snapshot *s) {
    return s->reporter.options.files == DNK_HUB_TOKENIZER ? "tokenizer.json" : "config.json";
}

/* Makes each shard's name a key of `shards`. All are checked before any is fetched. */
static dnk_status list_shards(const json_t *index, json_t *shards, dnk_error *err) {
    json_t *map = json_object_get(index, "weight_map");
    if (json_object_size(map) == 0) {
        return dnk_hub_fail(err, DNK_INVALID_MODEL, DNK_HUB_SHARD_INDEX " has no weight_map");
    }
    for (void *entry = json_object_iter(map); entry; entry = json_object_iter_next(map, entry)) {
        const char *name = json_string_value(json_object_iter_value(entry));
        const char *extension = name ? strrchr(name, '.') : NULL;
        if (!extension || strcmp(extension, ".safetensors") != 0 || !dnk_hub_is_safe_name(name)) {
            return dnk_hub_fail(err, DNK_INVALID_MODEL,
                                DNK_HUB_SHARD_INDEX
                                " names '%s', which is not a safetensors file inside the model's folder",
                                name ? name : "");
        }
        if (json_object_set_nocheck(shards, name, json_null()) != 0) return dnk_hub_fail_memory(err);
    }
    return DNK_OK;
}

static dnk_status require_shards(dnk_hub_snapshot *s, dnk_error *err) {
    const dnk_hub_path path = dnk_hub_cache_path(&s->cache, "snapshots/%s/" DNK_HUB_SHARD_INDEX, s->commit);
    json_t *index = NULL;
    json_t *shards = json_object();
    dnk_status status = shards ? dnk_hub_read_json(&path, DNK_HUB_SHARD_INDEX, &index, err) : dnk_hub_fail_memory(err);
    if (status == DNK_OK) status = list_shards(index, shards, err);
    json_decref(index);
    for (void *entry = json_object_iter(shards); entry; entry = json_object_iter_next(shards, entry)) {
        if (status == DNK_OK) status = dnk_hub_snapshot_require(s, json_object_iter_key(entry), err);
    }
    json_decref(shards);
    return status;
}

static dnk_status require_weights(dnk_hub_snapshot *s, dnk_error *err) {
    if (dnk_hub_cache_find(&s->cache, s->commit, DNK_HUB_WEIGHTS) == DNK_HUB_PRESENT) return DNK_OK;
    if (dnk_hub_cache_find(&s->cache, s->commit, DNK_HUB_SHARD_INDEX) != DNK_HUB_PRESENT) {
        bool present = false;
        dnk_status status = dnk_hub_snapshot_obtain(s, DNK_HUB_WEIGHTS, &present, err);
        if (status != DNK_OK || present) return status;
        status = dnk_hub_snapshot_obtain(s, DNK_HUB_SHARD_INDEX, &present, err);
        if (status != DNK_OK) return status;
        if (!present) {
            return dnk_hub_fail(err, DNK_NOT_FOUND, "the %s has no safetensors weights (%s or %s)",
                                dnk_hub_snapshot_holder(s), DNK_HUB_WEIGHTS, DNK_HUB_SHARD_INDEX);
        }
    }
    return require_shards(s, err);
}

static dnk_status obtain_each(dnk_hub_snapshot *s, const char *const *names, dnk_error *err) {
    dnk_status status = DNK_OK;
    bool present = false;
    for (; *names && status == DNK_OK; names++) status = dnk_hub_snapshot_obtain(s, *names, &present, err);
    return status;
}

/* The weights come last, so a snapshot that we left half done never looks usable. */
static dnk_status gather(dnk_hub_snapshot *s, dnk_hub_rule rule, dnk_error *err) {
    s->rule = rule;
    dnk_status status = dnk_hub_snapshot_require(s, main_file(s), err);
    if (status == DNK_OK) status = obtain_each(s, dnk_hub_small_files, err);
    if (status == DNK_OK && dnk_hub_cache_find(&s->cache, s->commit, "tokenizer.json") != DNK_HUB_PRESENT) {
        status = obtain_each(s, dnk_hub_vocabulary_files, err);
    }
    return status == DNK_OK && s->reporter.options.files == DNK_HUB_MODEL ? require_weights(s, err) : status;
}

/* `has_fallback`: the cached snapshot has every required file, though perhaps not every optional one. */
static dnk_status fetch_from_hub(dnk_hub_snapshot *s, bool has_fallback, dnk_error *err) {
    const char *revision = s->remote.id.revision;
    dnk_status status = dnk_hub_snapshot_connect(s, err);
    if (status != DNK_OK) return status;

    dnk_hub_file first;
    const int retries = has_fallback ? 0 : DNK_HUB_MAX_RETRIES;
    status = dnk_hub_remote_describe(&s->remote, revision, main_file(s), retries, &first, err);
    if (has_fallback && (status == DNK_IO_ERROR || status == DNK_LIMIT_EXCEEDED)) {
        dnk_hub_note(&s->reporter, "Using the cached files, which may lack optional ones: %s", err->message);
        return DNK_OK;
    }
    if (status != DNK_OK) return status;

    /* From here on only the commit is named, so it does not matter if the branch moves. */
    memcpy(s->commit, first.commit, sizeof s->commit);
    if (dnk_hub_cache_find(&s->cache, s->commit, first.name) != DNK_HUB_PRESENT) {
        status = dnk_hub_download(&s->remote, &s->cache, &first, err);
    }
    if (status == DNK_OK) status = gather(s, DNK_HUB_UNKNOWN_IS_FETCHED, err);
    return status == DNK_OK ? dnk_hub_cache_write_ref(&s->cache, revision, s->commit, err) : status;
}

static dnk_status find_snapshot(dnk_hub_snapshot *s, dnk_error *err) {
    dnk_status cached = dnk_hub_fail(err, DNK_NOT_FOUND, "the cache %s does not have it", s->cache.root);
    const bool tagged = s->remote.id.tag[0] != '\0';
    if (dnk_hub_listed_is_cached(s)) return DNK_OK;
    if (!tagged && dnk_hub_cache_read_ref(&s->cache, s->remote.id.revision, s->commit)) {
        if (gather(s, DNK_HUB_UNKNOWN_FAILS, err) == DNK_OK) return DNK_OK;
        cached = gather(s, DNK_HUB_UNKNOWN_IS_ABSENT, err);
    }
    const char *offline = dnk_hub_read_switch("HF_HUB_OFFLINE")         ? "HF_HUB_OFFLINE"
                          : dnk_hub_read_switch("TRANSFORMERS_OFFLINE") ? "TRANSFORMERS_OFFLINE"
                                                                        : NULL;
    if (!offline) {
        const dnk_status status = tagged ? DNK_NOT_FOUND : fetch_from_hub(s, cached == DNK_OK, err);
        return status == DNK_NOT_FOUND ? dnk_hub_listed_fetch(s, err) : status;
    }
    if (cached == DNK_NOT_FOUND) cached = dnk_hub_listed_offline(s, err);
    if (cached != DNK_NOT_FOUND) return cached;
    return dnk_hub_fail(err, cached, "%s, and %s forbids downloads", err->message, offline);
}

dnk_status dnk_hub_fetch(const char *id, const dnk_hub_options *options, char **out_path, dnk_error *err) {
    *out_path = NULL;
    dnk_hub_snapshot s = {0};
    if (options) s.reporter.options = *options;
    if (!dnk_hub_parse_id(id, &s.remote.id)) {
        return dnk_hub_fail(err, DNK_INVALID_ARGUMENT,
                            "'%s' is not a model id, like org/name, org/name@revision or org/name:Q4_K_M", id);
    }
    dnk_error cause = {0};
    dnk_status status = dnk_hub_cache_locate(&s.remote.id, &s.cache, &cause);
    if (status == DNK_OK) status = find_snapshot(&s, &cause);
    dnk_hub_http_close(&s.remote.http);
    if (status != DNK_OK) return dnk_hub_fail(err, status, "%s: %s", id, cause.message);

    const dnk_hub_path path = dnk_hub_cache_path(&s.cache, "snapshots/%s%s%s", s.commit, s.file[0] ? "/" : "", s.file);
    *out_path = strdup(path.text);
    return *out_path ? DNK_OK : dnk_hub_fail_memory(err);
}
