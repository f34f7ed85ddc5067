#include "api/tokenizer.h"

#include <stdlib.h>

#include "api/sized.h"
#include "chat/prompt.h"
#include "formats/dnk_file.h"
#include "formats/pipeline.h"

struct dnk_tokenizer {
    dnk_vocabulary *vocabulary;
    dnk_chat_settings settings;
    /* What the sections lie in, unless they are borrowed: one or the other. */
    dnk_text_sections packed;
    dnk_bytes mapping;
};

static dnk_status attach(dnk_tokenizer *tokenizer, dnk_bytes vocabulary, dnk_bytes chat, dnk_error *err) {
    DNK_TRY(dnk_vocabulary_open(vocabulary, &tokenizer->vocabulary, err));
    return dnk_chat_settings_open(chat, tokenizer->vocabulary, &tokenizer->settings, err);
}

static dnk_status close_on_failure(dnk_status status, dnk_tokenizer **tokenizer) {
    if (status == DNK_OK) return DNK_OK;
    dnk_tokenizer_close(*tokenizer);
    *tokenizer = NULL;
    return status;
}

dnk_status dnk_text_open(dnk_bytes vocabulary, dnk_bytes chat, dnk_tokenizer **out, dnk_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out) return dnk_fail_memory(err);
    return close_on_failure(attach(*out, vocabulary, chat, err), out);
}

const dnk_vocabulary *dnk_text_vocabulary(const dnk_tokenizer *tokenizer) {
    return tokenizer->vocabulary;
}

const dnk_chat_settings *dnk_text_settings(const dnk_tokenizer *tokenizer) {
    return &tokenizer->settings;
}

const int32_t *dnk_text_end_ids(const dnk_tokenizer *tokenizer, size_t *out_count) {
    *out_count = tokenizer->settings.end_count;
    return tokenizer->settings.end_ids;
}

const char *dnk_text_note(const dnk_tokenizer *tokenizer) {
    return tokenizer->settings.note;
}

static dnk_status attach_container(dnk_tokenizer *tokenizer, const dnk_container *container, dnk_error *err) {
    dnk_bytes vocabulary, chat, reason;
    const dnk_status status = dnk_container_section(container, DNK_SECTION_VOCABULARY, &vocabulary, err);
    if (status == DNK_NOT_FOUND) {
        if (dnk_container_section(container, DNK_SECTION_TEXT_ERROR, &reason, NULL) != DNK_OK) {
            return dnk_fail(err, DNK_NOT_FOUND, "the model has no tokenizer");
        }
        const int length = (int)(reason.size < sizeof err->message ? reason.size : sizeof err->message);
        return dnk_fail(err, DNK_NOT_FOUND, "the model has no tokenizer: %.*s", length, (const char *)reason.data);
    }
    DNK_TRY(status);
    DNK_TRY(dnk_container_section(container, DNK_SECTION_CHAT, &chat, err));
    return attach(tokenizer, vocabulary, chat, err);
}

static dnk_status load_packed(dnk_tokenizer *tokenizer, const char *path, dnk_error *err) {
    DNK_TRY(dnk_file_map(path, UINT64_MAX, &tokenizer->mapping, err));
    dnk_container container = {0};
    dnk_status status = dnk_container_open(tokenizer->mapping, &container, err);
    if (status == DNK_OK) status = attach_container(tokenizer, &container, err);
    dnk_container_close(&container);
    return dnk_annotate(err, status, "%s", path);
}

/* Attaches the sections that the tokenizer owns, unless `packing` them has failed. */
static dnk_status attach_own(dnk_tokenizer *tokenizer, dnk_status packing, dnk_error *err) {
    DNK_TRY(packing);
    const dnk_text_sections *packed = &tokenizer->packed;
    return attach(tokenizer, dnk_buffer_bytes(&packed->vocabulary), dnk_buffer_bytes(&packed->chat), err);
}

static dnk_status load_pipeline(dnk_tokenizer *tokenizer, const char *folder, dnk_error *err) {
    return attach_own(tokenizer, dnk_text_pack_pipeline(folder, &tokenizer->packed, err), err);
}

static dnk_status load_source(dnk_tokenizer *tokenizer, const dnk_source *source, dnk_error *err) {
    if (source->kind->packed) return load_packed(tokenizer, source->path.text, err);
    return attach_own(tokenizer, dnk_text_pack_source(source, &tokenizer->packed, err), err);
}

/* Looks where dnk_model_open would, except that a folder need not hold a model. */
static dnk_status load(dnk_tokenizer *tokenizer, const char *path, dnk_error *err) {
    dnk_file_info info;
    DNK_TRY(dnk_file_stat(path, &info, err));
    if (!info.is_folder && dnk_path_has_extension(path, ".json")) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "%s: give the folder that holds this file", path);
    }
    bool is_pipeline = false;
    if (info.is_folder) DNK_TRY(dnk_pipeline_claims(path, &is_pipeline, err));
    if (is_pipeline) return load_pipeline(tokenizer, path, err);
    dnk_source source;
    dnk_status status = dnk_source_locate(path, &source, err);
    if (status == DNK_OK) {
        status = load_source(tokenizer, &source, err);
    } else if (info.is_folder && status != DNK_OUT_OF_MEMORY) {
        dnk_error cause;
        const dnk_status loaded = attach_own(tokenizer, dnk_text_pack(path, &tokenizer->packed, &cause), &cause);
        /* With several GGUF models and no other tokenizer, the user must be asked to choose. */
        const bool undecided = loaded == DNK_NOT_FOUND && source.kind && source.kind->holds_text;
        if (!undecided) status = loaded == DNK_OK ? DNK_OK : dnk_fail(err, loaded, "%s", cause.message);
    }
    dnk_source_free(&source);
    return status;
}

dnk_status dnk_tokenizer_open(const char *path, dnk_tokenizer **out, dnk_error *err) {
    if (out) *out = NULL;
    if (!path || !out) return dnk_fail(err, DNK_INVALID_ARGUMENT, "path or out is NULL");
    *out = calloc(1, sizeof **out);
    if (!*out) return dnk_fail_memory(err);
    return close_on_failure(load(*out, path, err), out);
}

dnk_status dnk_text_open_pipeline(const char *folder, dnk_tokenizer **out, dnk_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out) return dnk_fail_memory(err);
    return close_on_failure(load_pipeline(*out, folder, err), out);
}

void dnk_tokenizer_close(dnk_tokenizer *tokenizer) {
    if (!tokenizer) return;
    dnk_chat_settings_close(&tokenizer->settings);
    dnk_vocabulary_close(tokenizer->vocabulary);
    dnk_text_sections_free(&tokenizer->packed);
    dnk_file_unmap(tokenizer->mapping);
    free(tokenizer);
}

/* These two give a result to the caller or, after a failure or if it is not wanted, free it. */
static void hand_over_ids(dnk_status status, dnk_ids ids, int32_t **out_ids, size_t *out_count) {
    if (status != DNK_OK || !out_ids) {
        free(ids.items);
        ids = (dnk_ids){0};
    }
    if (out_ids) *out_ids = ids.items;
    if (out_count) *out_count = ids.count;
}

static void hand_over_text(dnk_status status, dnk_buffer text, char **out_text, size_t *out_size) {
    if (out_size) *out_size = status == DNK_OK ? text.size : 0;
    if (status != DNK_OK || !out_text) dnk_buffer_free(&text);
    if (out_text) *out_text = text.data;
}

dnk_status dnk_tokenizer_encode(const dnk_tokenizer *tokenizer, const char *text, size_t size, uint32_t flags,
                                int32_t **out_ids, size_t *out_count, dnk_error *err) {
    return dnk_tokenizer_encode_within(tokenizer, text, size, flags, 0, out_ids, out_count, err);
}

dnk_status dnk_tokenizer_encode_within(const dnk_tokenizer *tokenizer, const char *text, size_t size, uint32_t flags,
                                       size_t context, int32_t **out_ids, size_t *out_count, dnk_error *err) {
    dnk_ids ids = {.context = context};
    dnk_status status = DNK_OK;
    if (!tokenizer || (!text && size > 0) || !out_ids || !out_count) {
        status = dnk_fail(err, DNK_INVALID_ARGUMENT, "tokenizer, text, out_ids or out_count is NULL");
    } else if (flags & ~(uint32_t)(DNK_ENCODE_ADD_SPECIAL | DNK_ENCODE_PLAIN)) {
        status = dnk_fail(err, DNK_INVALID_ARGUMENT, "unknown flags in %#x", (unsigned)flags);
    } else {
        status =
            dnk_vocabulary_encode(tokenizer->vocabulary, (dnk_str){text ? text : "", size}, NULL, flags, &ids, err);
    }
    hand_over_ids(status, ids, out_ids, out_count);
    return status;
}

static dnk_status decode(const dnk_tokenizer *tokenizer, const int32_t *ids, size_t count, dnk_buffer *text,
                         dnk_error *err) {
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0) return dnk_fail(err, DNK_INVALID_ARGUMENT, "token %zu has the negative id %d", i, (int)ids[i]);
    }
    return dnk_vocabulary_decode(tokenizer->vocabulary, ids, count, text, err);
}

dnk_status dnk_tokenizer_decode(const dnk_tokenizer *tokenizer, const int32_t *ids, size_t count, char **out_text,
                                size_t *out_size, dnk_error *err) {
    dnk_buffer text = {0};
    const dnk_status status = tokenizer && (ids || count == 0) && out_text
                                  ? decode(tokenizer, ids, count, &text, err)
                                  : dnk_fail(err, DNK_INVALID_ARGUMENT, "tokenizer, ids or out_text is NULL");
    hand_over_text(status, text, out_text, out_size);
    return status;
}

const char *dnk_tokenizer_token(const dnk_tokenizer *tokenizer, int32_t id, size_t *out_size) {
    const dnk_str piece = tokenizer ? dnk_vocabulary_piece(tokenizer->vocabulary, id) : dnk_str_of("");
    if (out_size) *out_size = piece.size;
    return piece.size ? piece.data : "";
}

static dnk_status encode_chat(const dnk_tokenizer *tokenizer, const dnk_chat *theirs, dnk_buffer *text, dnk_ids *ids,
                              dnk_error *err) {
    dnk_chat chat;
    DNK_TRY(dnk_sized_read(theirs, &chat, sizeof chat, "dnk_chat", err));
    DNK_TRY(dnk_prompt_build(&chat, &tokenizer->settings, tokenizer->vocabulary, text, ids, err));
    return dnk_buffer_append(text, "", 0) ? DNK_OK : dnk_fail_memory(err); /* An empty text is a string too. */
}

dnk_status dnk_tokenizer_encode_chat(const dnk_tokenizer *tokenizer, const dnk_chat *chat, int32_t **out_ids,
                                     size_t *out_count, char **out_text, size_t *out_size, dnk_error *err) {
    dnk_buffer text = {0};
    dnk_ids ids = {0};
    const dnk_status status =
        tokenizer && chat && out_ids && out_count
            ? encode_chat(tokenizer, chat, &text, &ids, err)
            : dnk_fail(err, DNK_INVALID_ARGUMENT, "tokenizer, chat, out_ids or out_count is NULL");
    hand_over_ids(status, ids, out_ids, out_count);
    hand_over_text(status, text, out_text, out_size);
    return status;
}
