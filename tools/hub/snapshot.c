#include "snapshot.h"

const char *const dnk_hub_small_files[] = {
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
    "special_tokens_map.json",
    "additional_chat_templates/tool_use.jinja",
    NULL,
};

const char *const dnk_hub_vocabulary_files[] = {"tokenizer.model", "vocab.json", "merges.txt", "added_tokens.json",
                                                NULL};

const char *dnk_hub_snapshot_holder(const dnk_hub_snapshot *s) {
    return s->rule == DNK_HUB_UNKNOWN_IS_FETCHED ? "repository" : "cache";
}

dnk_status dnk_hub_snapshot_connect(dnk_hub_snapshot *s, dnk_error *err) {
    return s->remote.http.curl ? DNK_OK : dnk_hub_http_open(&s->remote.http, &s->reporter, err);
}

dnk_status dnk_hub_snapshot_obtain(dnk_hub_snapshot *s, const char *name, bool *out_present, dnk_error *err) {
    const dnk_hub_presence presence = dnk_hub_cache_find(&s->cache, s->commit, name);
    *out_present = presence == DNK_HUB_PRESENT;
    if (presence != DNK_HUB_UNKNOWN || s->rule == DNK_HUB_UNKNOWN_IS_ABSENT) return DNK_OK;
    if (s->rule == DNK_HUB_UNKNOWN_FAILS) return dnk_hub_fail(err, DNK_NOT_FOUND, "the cache has no %s", name);

    dnk_hub_file file;
    const dnk_status status = dnk_hub_remote_describe(&s->remote, s->commit, name, DNK_HUB_MAX_RETRIES, &file, err);
    if (status == DNK_NOT_FOUND) {
        dnk_hub_cache_mark_absent(&s->cache, s->commit, name);
        return DNK_OK;
    }
    *out_present = true;
    return status == DNK_OK ? dnk_hub_download(&s->remote, &s->cache, &file, err) : status;
}

dnk_status dnk_hub_snapshot_require(dnk_hub_snapshot *s, const char *name, dnk_error *err) {
    bool present = false;
    const dnk_status status = dnk_hub_snapshot_obtain(s, name, &present, err);
    if (status != DNK_OK || present) return status;
    return dnk_hub_fail(err, DNK_NOT_FOUND, "the %s has no %s", dnk_hub_snapshot_holder(s), name);
}
