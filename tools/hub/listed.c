/* Models whose files only a listing can name: GGUF, ONNX, and tokenizers without a tokenizer.json. */
#include "choice.h"
#include "listing.h"
#include "snapshot.h"

#include <string.h>

static bool wants_tokenizer(const dnk_hub_snapshot *s) {
    return s->reporter.options.files == DNK_HUB_TOKENIZER;
}

/* Requires those of `names` that the listing has in a folder, given as the first `length` bytes of `folder`. */
static dnk_status require_listed(dnk_hub_snapshot *s, const json_t *listing, const char *folder, size_t length,
                                 const char *const *names, dnk_error *err) {
    dnk_status status = DNK_OK;
    for (; *names && status == DNK_OK; names++) {
        char name[2 * DNK_HUB_MAX_NAME];
        snprintf(name, sizeof name, "%.*s%s", (int)length, folder, *names);
        if (dnk_hub_listing_has(listing, name)) status = dnk_hub_snapshot_require(s, name, err);
    }
    return status;
}

static dnk_status require_text(dnk_hub_snapshot *s, const json_t *listing, const char *folder, size_t length,
                               dnk_error *err) {
    const dnk_status status = require_listed(s, listing, folder, length, dnk_hub_small_files, err);
    if (status != DNK_OK || dnk_hub_listing_has(listing, "tokenizer.json")) return status;
    return require_listed(s, listing, folder, length, dnk_hub_vocabulary_files, err);
}

/* External data is named after its graph: model.onnx_data, model.onnx.data, model.onnx_data_1. The graph comes last,
 * so that a half-done download never looks usable. */
static dnk_status require_onnx(dnk_hub_snapshot *s, const json_t *listing, const char *graph, dnk_error *err) {
    static const char *const genai[] = {"genai_config.json", NULL};
    const char *slash = strrchr(graph, '/');
    const size_t folder = slash ? (size_t)(slash + 1 - graph) : 0;
    dnk_status status = require_text(s, listing, "", 0, err);
    if (status == DNK_OK) status = require_text(s, listing, graph, folder, err);
    if (status == DNK_OK) status = require_listed(s, listing, graph, folder, genai, err);
    for (size_t i = 0; status == DNK_OK && i < json_array_size(listing); i++) {
        const char *name = json_string_value(json_array_get(listing, i));
        const size_t length = strlen(graph);
        if (strncmp(name, graph, length) == 0 && name[length]) status = dnk_hub_snapshot_require(s, name, err);
    }
    return status == DNK_OK ? dnk_hub_snapshot_require(s, graph, err) : status;
}

/* The vocabulary is in the first part. */
static dnk_status require_gguf(dnk_hub_snapshot *s, const dnk_hub_choice *choice, dnk_error *err) {
    dnk_status status = dnk_hub_snapshot_require(s, choice->name, err);
    for (unsigned i = 1; i < choice->parts && status == DNK_OK && !wants_tokenizer(s); i++) {
        char name[DNK_HUB_MAX_NAME + 1];
        dnk_hub_choice_part(choice, i, name);
        status = dnk_hub_snapshot_require(s, name, err);
    }
    return status;
}

static void note_default(dnk_hub_snapshot *s, const json_t *listing, const dnk_hub_choice *choice) {
    char tags[200];
    dnk_hub_list_tags(listing, tags, sizeof tags);
    if (s->remote.id.tag[0]) return;
    dnk_hub_note(&s->reporter, "Using %s; to choose a file, end the id in :TAG (%s)", choice->name, tags);
}

static bool has_plain_vocabulary(const json_t *listing) {
    return dnk_hub_listing_has(listing, "tokenizer.model") || dnk_hub_listing_has(listing, "vocab.json");
}

/* Whether an id without a tag stands for something other than the files that fetch.c asks for by name. */
static bool applies(const dnk_hub_snapshot *s, const json_t *listing) {
    if (!listing || s->remote.id.tag[0]) return listing != NULL;
    if (wants_tokenizer(s)) {
        return !dnk_hub_listing_has(listing, "tokenizer.json") &&
               (has_plain_vocabulary(listing) || dnk_hub_has_choices(listing));
    }
    const bool has_weights =
        dnk_hub_listing_has(listing, DNK_HUB_WEIGHTS) || dnk_hub_listing_has(listing, DNK_HUB_SHARD_INDEX);
    return !(has_weights && dnk_hub_listing_has(listing, "config.json")) && dnk_hub_has_choices(listing);
}

/* Takes over the listing. Where it does not apply, gives DNK_NOT_FOUND and leaves `err` alone. */
static dnk_status gather(dnk_hub_snapshot *s, json_t *listing, dnk_hub_rule rule, dnk_error *err) {
    s->rule = rule;
    dnk_hub_choice choice = {0};
    dnk_status status = applies(s, listing) ? DNK_OK : DNK_NOT_FOUND;
    if (status == DNK_OK && wants_tokenizer(s) && !s->remote.id.tag[0] && has_plain_vocabulary(listing)) {
        status = require_text(s, listing, "", 0, err);
    } else if (status == DNK_OK) {
        const bool downloads = rule == DNK_HUB_UNKNOWN_IS_FETCHED;
        status = dnk_hub_choose(listing, s->remote.id.tag, dnk_hub_snapshot_holder(s), &choice, err);
        if (status == DNK_OK && downloads) note_default(s, listing, &choice);
        if (status == DNK_OK) {
            status = choice.is_onnx ? require_onnx(s, listing, choice.name, err) : require_gguf(s, &choice, err);
        }
        if (status == DNK_OK && !downloads) note_default(s, listing, &choice);
    }
    if (status == DNK_OK) memcpy(s->file, choice.name, sizeof s->file);
    json_decref(listing);
    return status;
}

static bool read_ref(dnk_hub_snapshot *s) {
    return dnk_hub_cache_read_ref(&s->cache, s->remote.id.revision, s->commit);
}

/* Another program's download leaves no listing, but a tag needs none. */
bool dnk_hub_listed_is_cached(dnk_hub_snapshot *s) {
    if (!read_ref(s)) return false;
    json_t *listing = dnk_hub_listing_recall(&s->cache, s->commit);
    if (!listing && s->remote.id.tag[0]) listing = dnk_hub_listing_present(&s->cache, s->commit);
    return gather(s, listing, DNK_HUB_UNKNOWN_FAILS, NULL) == DNK_OK;
}

dnk_status dnk_hub_listed_offline(dnk_hub_snapshot *s, dnk_error *err) {
    if (!read_ref(s)) return DNK_NOT_FOUND;
    return gather(s, dnk_hub_listing_present(&s->cache, s->commit), DNK_HUB_UNKNOWN_FAILS, err);
}

dnk_status dnk_hub_listed_fetch(dnk_hub_snapshot *s, dnk_error *err) {
    dnk_error cause = {0};
    dnk_status status = dnk_hub_snapshot_connect(s, err);
    if (status != DNK_OK) return status;

    /* While the cached commit has the file, stay on it: the files of other tags would be lost to offline use. */
    if (read_ref(s)) {
        status = gather(s, dnk_hub_listing_recall(&s->cache, s->commit), DNK_HUB_UNKNOWN_IS_FETCHED, &cause);
        if (status != DNK_NOT_FOUND) return status == DNK_OK ? status : dnk_hub_fail(err, status, "%s", cause.message);
    }
    json_t *listing = NULL;
    status = dnk_hub_listing_fetch(&s->remote, &s->cache, s->commit, &listing, &cause);
    if (status == DNK_NOT_FOUND && !s->remote.id.tag[0]) return status;
    if (status != DNK_OK && !s->remote.id.tag[0]) {
        return dnk_hub_fail(err, status, "%s, and its other files cannot be listed: %s", err->message, cause.message);
    }
    if (status != DNK_OK) return dnk_hub_fail(err, status, "%s", cause.message);
    status = gather(s, listing, DNK_HUB_UNKNOWN_IS_FETCHED, err);
    return status == DNK_OK ? dnk_hub_cache_write_ref(&s->cache, s->remote.id.revision, s->commit, err) : status;
}
