#include "server/logprobs.h"

#include <math.h>
#include <string.h>

#include "server/request.h"

enum { IMPOSSIBLE = -9999 }; /* The API's stand-in for minus infinity, which JSON lacks. */

typedef struct record {
    dnk_token_value picked;
    size_t offset;
    size_t top_count;
    dnk_token_value top[DNK_SERVER_MAX_TOP_LOGPROBS];
} record;

typedef json_t *view_fn(const dnk_tokenizer *tokenizer, const record *token);

static bool spells(dnk_server_logprobs *logprobs, int32_t token, uint32_t flags) {
    const dnk_tokenizer *tokenizer = logprobs->tokenizer;
    size_t size = 0, count = 0;
    const char *bytes = dnk_tokenizer_token(tokenizer, token, &size);
    int32_t *ids = NULL;
    const dnk_status status = dnk_tokenizer_encode(tokenizer, bytes, size, flags, &ids, &count, NULL);
    const bool same = status == DNK_OK && count > 0 && ids[count - 1] == token;
    logprobs->records.failed |= status == DNK_OUT_OF_MEMORY;
    dnk_free(ids);
    return same;
}

static bool ends_turn(dnk_server_logprobs *logprobs, const dnk_piece *piece) {
    if (piece->finish != DNK_FINISH_STOP && piece->finish != DNK_FINISH_CALLS) return false;
    return spells(logprobs, piece->token, 0) && !spells(logprobs, piece->token, DNK_ENCODE_PLAIN);
}

void dnk_server_logprobs_add(dnk_server_logprobs *logprobs, const dnk_piece *piece) {
    if (piece->token < 0 || ends_turn(logprobs, piece)) return;
    record token = {.picked = {piece->token, piece->logprob}, .offset = logprobs->characters};
    token.top_count = piece->top_count;
    for (size_t i = 0; i < piece->top_count; i++) token.top[i] = piece->top[i];
    dnk_server_text_add(&logprobs->records, (const char *)&token, sizeof token);
    size_t size = 0;
    const char *bytes = dnk_tokenizer_token(logprobs->tokenizer, piece->token, &size);
    for (size_t i = 0; i < size; i++) logprobs->characters += (bytes[i] & 0xC0) != 0x80;
}

static json_t *spelling(const dnk_tokenizer *tokenizer, int32_t token) {
    size_t size = 0;
    const char *bytes = dnk_tokenizer_token(tokenizer, token, &size);
    return dnk_server_json_spelling(bytes, size);
}

static json_t *number(float logprob) {
    return json_real(isfinite(logprob) ? logprob : IMPOSSIBLE);
}

/* Both take over their arguments, and give NULL if either is. */
static json_t *appended(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0) return list;
    json_decref(list);
    return NULL;
}

static json_t *with_member(json_t *object, const char *name, size_t size, json_t *value) {
    if (json_object_setn_new(object, name, size, value) == 0) return object;
    json_decref(object);
    return NULL;
}

static json_t *describe(const dnk_tokenizer *tokenizer, dnk_token_value token) {
    size_t size = 0;
    const char *bytes = dnk_tokenizer_token(tokenizer, token.token, &size);
    json_t *list = json_array();
    for (size_t i = 0; i < size; i++) list = appended(list, json_integer((unsigned char)bytes[i]));
    return json_pack("{so so so}", "token", spelling(tokenizer, token.token), "logprob", number(token.value), "bytes",
                     list);
}

static json_t *view_entry(const dnk_tokenizer *tokenizer, const record *token) {
    static const char name[] = "top_logprobs";
    json_t *top = json_array();
    for (size_t i = 0; i < token->top_count; i++) top = appended(top, describe(tokenizer, token->top[i]));
    return with_member(describe(tokenizer, token->picked), name, sizeof name - 1, top);
}

static json_t *view_token(const dnk_tokenizer *tokenizer, const record *token) {
    return spelling(tokenizer, token->picked.token);
}

static json_t *view_logprob(const dnk_tokenizer *tokenizer, const record *token) {
    (void)tokenizer;
    return number(token->picked.value);
}

static json_t *view_offset(const dnk_tokenizer *tokenizer, const record *token) {
    (void)tokenizer;
    return json_integer((json_int_t)token->offset);
}

/* The likeliest tokens and the one that was picked, by spelling. */
static json_t *view_top(const dnk_tokenizer *tokenizer, const record *token) {
    json_t *top = json_object();
    for (size_t i = 0; i <= token->top_count; i++) {
        const dnk_token_value entry = i < token->top_count ? token->top[i] : token->picked;
        json_t *name = spelling(tokenizer, entry.token);
        top = with_member(top, json_string_value(name), json_string_length(name), number(entry.value));
        json_decref(name);
    }
    return top;
}

static void write_list(const dnk_server_logprobs *logprobs, const char *before, view_fn *view, dnk_server_text *out) {
    dnk_server_text_add_string(out, before);
    dnk_server_text_add_string(out, "[");
    for (size_t at = 0; at < logprobs->records.size; at += sizeof(record)) {
        record token;
        memcpy(&token, logprobs->records.data + at, sizeof token);
        if (at) dnk_server_text_add_string(out, ",");
        dnk_server_text_add_json(out, view(logprobs->tokenizer, &token));
    }
    dnk_server_text_add_string(out, "]");
}

void dnk_server_logprobs_write(dnk_server_logprobs *logprobs, bool is_chat, dnk_server_text *out) {
    if (is_chat) {
        write_list(logprobs, "{\"refusal\":null,\"content\":", view_entry, out);
    } else {
        write_list(logprobs, "{\"tokens\":", view_token, out);
        write_list(logprobs, ",\"token_logprobs\":", view_logprob, out);
        write_list(logprobs, ",\"top_logprobs\":", view_top, out);
        write_list(logprobs, ",\"text_offset\":", view_offset, out);
    }
    dnk_server_text_add_string(out, "}");
    out->failed |= logprobs->records.failed;
    logprobs->records.size = 0;
}
