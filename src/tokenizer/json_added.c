/* The added tokens of tokenizer.json, and those that transformers adds from tokenizer_config.json and
 * added_tokens.json. */
#include <stdlib.h>

#include "base/map.h"
#include "tokenizer/config.h"
#include "tokenizer/json_reader.h"

/* A token is an object or, in the configuration, perhaps only its spelling. Like `tokenizers`, this passes over the id
 * that the file gives. */
static dnk_status read_token(dnk_json_reader *reader, json_t *token, bool special, dnk_source_added *out) {
    out->flags = special ? DNK_ADDED_SPECIAL : 0;
    DNK_TRY(dnk_reader_string(reader, dnk_tokenizer_config_spelling(token), "content", &out->spelling));
    DNK_TRY(dnk_reader_flag(reader, token, "special", false, DNK_ADDED_SPECIAL, &out->flags));
    DNK_TRY(dnk_reader_flag(reader, token, "normalized", out->flags == 0, DNK_ADDED_NORMALIZED, &out->flags));
    DNK_TRY(dnk_reader_flag(reader, token, "lstrip", false, DNK_ADDED_STRIP_LEFT, &out->flags));
    DNK_TRY(dnk_reader_flag(reader, token, "rstrip", false, DNK_ADDED_STRIP_RIGHT, &out->flags));
    return dnk_reader_flag(reader, token, "single_word", false, DNK_ADDED_SINGLE_WORD, &out->flags);
}

dnk_status dnk_reader_added(dnk_json_reader *reader, const json_t *list) {
    dnk_tokenizer_source *source = reader->source;
    if (list && !json_is_null(list) && !json_is_array(list)) {
        return dnk_fail(reader->err, DNK_INVALID_MODEL, "added_tokens must be a list");
    }
    source->added_count = json_array_size(list);
    source->added = dnk_arena_alloc(&source->arena, source->added_count, sizeof *source->added);
    if (!source->added) return dnk_fail_memory(reader->err);
    for (size_t i = 0; i < source->added_count; i++) {
        const dnk_status status = read_token(reader, json_array_get(list, i), false, &source->added[i]);
        if (status != DNK_OK) return dnk_annotate(reader->err, status, "added token %zu", i);
    }
    return DNK_OK;
}

/* ---- The configuration ---- */

typedef struct overlay {
    dnk_json_reader reader;
    json_t *named;
    json_t *listed; /* NULL unless stated ids count. */
    bool settled;   /* Whether a token that is named later keeps the settings that it has. */
    dnk_map known;  /* The source's added tokens, by spelling. */
} overlay;

/* A token that is listed again takes the new settings, and stays special if it was. */
static dnk_status add(overlay *o, dnk_source_added token, bool replaces) {
    dnk_tokenizer_source *source = o->reader.source;
    dnk_source_added *known = dnk_map_get(&o->known, token.spelling);
    if (known) {
        if (replaces) known->flags = token.flags | (known->flags & DNK_ADDED_SPECIAL);
        if (token.numbered) {
            known->numbered = true;
            known->id = token.id;
        }
        return DNK_OK;
    }
    known = &source->added[source->added_count++];
    *known = token;
    return dnk_map_put(&o->known, token.spelling, known) ? DNK_OK : dnk_fail_memory(o->reader.err);
}

typedef struct numbered {
    unsigned long long id;
    dnk_source_added token;
} numbered;

static int compare_ids(const void *first, const void *second) {
    const numbered *a = first, *b = second;
    return (a->id > b->id) - (a->id < b->id);
}

/* Beside a tokenizer.json the ids only give the order: a new token takes the next free one. */
static dnk_status add_numbered(overlay *o, json_t *decoder) {
    numbered *entries = dnk_arena_alloc(&o->reader.source->arena, json_object_size(decoder), sizeof *entries);
    if (!entries) return dnk_fail_memory(o->reader.err);
    size_t count = 0;
    for (void *at = json_object_iter(decoder); at; at = json_object_iter_next(decoder, at), count++) {
        const char *key = json_object_iter_key(at);
        char *end = NULL;
        entries[count].id = strtoull(key, &end, 10);
        const dnk_status status =
            end == key || *end ? dnk_fail(o->reader.err, DNK_INVALID_MODEL, "that is not a token id")
                               : read_token(&o->reader, json_object_iter_value(at), false, &entries[count].token);
        DNK_TRY(dnk_annotate(o->reader.err, status, "'%.40s' in added_tokens_decoder", key));
        entries[count].token.numbered = o->listed != NULL;
        entries[count].token.id = (uint32_t)(entries[count].id < UINT32_MAX ? entries[count].id : UINT32_MAX);
    }
    qsort(entries, count, sizeof *entries, compare_ids);
    for (size_t i = 0; i < count; i++) DNK_TRY(add(o, entries[i].token, true));
    return DNK_OK;
}

static dnk_status add_listed(overlay *o) {
    for (void *at = json_object_iter(o->listed); at; at = json_object_iter_next(o->listed, at)) {
        const dnk_str key = dnk_str_of(json_object_iter_key(at));
        dnk_source_added token = {.spelling = {dnk_arena_string(&o->reader.source->arena, key), key.size},
                                  .flags = DNK_ADDED_NORMALIZED,
                                  .numbered = true};
        if (!token.spelling.data) return dnk_fail_memory(o->reader.err);
        const dnk_status status = dnk_reader_id(&o->reader, json_object_iter_value(at), &token.id);
        DNK_TRY(dnk_annotate(o->reader.err, status, "'%.*s' in added_tokens.json", DNK_STR_ARG(key)));
        DNK_TRY(add(o, token, false));
    }
    return DNK_OK;
}

static dnk_status add_special(overlay *o, json_t *value, bool named) {
    dnk_source_added token = {0};
    DNK_TRY(read_token(&o->reader, value, true, &token));
    dnk_source_added *known = dnk_map_get(&o->known, token.spelling);
    if (known && named) known->flags |= DNK_ADDED_SPECIAL;
    return add(o, token, !o->settled);
}

static dnk_status lay_over(overlay *o, json_t *config) {
    dnk_tokenizer_source *source = o->reader.source;
    json_t *decoder = json_object_get(config, "added_tokens_decoder");
    json_t *extra = json_object_get(config, "extra_special_tokens");
    if (json_array_size(extra) == 0) extra = json_object_get(config, "additional_special_tokens");

    const dnk_source_added *own = source->added;
    const size_t own_count = source->added_count;
    const size_t room = own_count + json_object_size(decoder) + json_object_size(o->listed) +
                        json_object_size(o->named) + json_array_size(extra);
    source->added = dnk_arena_alloc(&source->arena, room, sizeof *source->added);
    source->added_count = 0;
    if (!source->added) return dnk_fail_memory(o->reader.err);
    for (size_t i = 0; i < own_count; i++) DNK_TRY(add(o, own[i], true));
    DNK_TRY(add_numbered(o, decoder));
    o->settled = decoder || !o->listed;
    if (!o->settled) DNK_TRY(add_listed(o));
    for (void *at = json_object_iter(o->named); at; at = json_object_iter_next(o->named, at)) {
        const dnk_status status = add_special(o, json_object_iter_value(at), true);
        DNK_TRY(dnk_annotate(o->reader.err, status, "%.40s", json_object_iter_key(at)));
    }
    for (size_t i = 0; i < json_array_size(extra); i++) {
        const dnk_status status = add_special(o, json_array_get(extra, i), false);
        DNK_TRY(dnk_annotate(o->reader.err, status, "extra special token %zu", i));
    }
    return DNK_OK;
}

dnk_status dnk_source_add_configured(json_t *config, json_t *listed, dnk_tokenizer_source *source, dnk_error *err) {
    overlay o = {
        .reader = {.source = source, .err = err}, .named = dnk_tokenizer_config_named(config), .listed = listed};
    const dnk_status status = o.named ? lay_over(&o, config) : dnk_fail_memory(err);
    dnk_map_free(&o.known);
    json_decref(o.named);
    return status;
}
