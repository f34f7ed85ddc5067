#include "chat/conversation.h"

#include "base/size.h"
#include "tokenizer/unicode.h"

static dnk_status check_count(const char *what, size_t count, size_t limit, dnk_error *err) {
    if (count <= limit) return DNK_OK;
    return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the chat has %zu %s; the limit is %zu", count, what, limit);
}

/* Takes over `value`, which is NULL if making it failed. */
static dnk_status set_new(json_t *object, const char *key, json_t *value, dnk_error *err) {
    return json_object_set_new(object, key, value) == 0 ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status set_text(json_t *message, size_t index, const char *key, const char *text, dnk_error *err) {
    if (!text) return DNK_OK;
    const dnk_status status = dnk_unicode_check(dnk_str_of(text), err);
    if (status != DNK_OK) return dnk_annotate(err, status, "the %s of message %zu", key, index);
    return set_new(message, key, json_string_nocheck(text), err);
}

static dnk_status from_structs(const dnk_chat *chat, json_t **out, dnk_error *err) {
    DNK_TRY(check_count("messages", chat->message_count, DNK_MAX_MESSAGES, err));
    *out = json_pack("{s:[]}", "messages");
    if (!*out) return dnk_fail_memory(err);
    for (size_t i = 0; chat->messages && i < chat->message_count; i++) {
        json_t *message = json_object();
        if (json_array_append_new(json_object_get(*out, "messages"), message) != 0) return dnk_fail_memory(err);
        DNK_TRY(set_text(message, i, "role", chat->messages[i].role, err));
        DNK_TRY(set_text(message, i, "content", chat->messages[i].content, err));
    }
    return DNK_OK;
}

static dnk_status from_json(const char *text, json_t **out, dnk_error *err) {
    const dnk_bytes bytes = {(const uint8_t *)text, strlen(text)};
    DNK_TRY(check_count("bytes of JSON", bytes.size, DNK_CHAT_JSON_BYTES, err));
    static const dnk_json_cap caps[] = {{"messages", .limit = DNK_MAX_MESSAGES},
                                        {"messages", DNK_MAX_MESSAGES, .path = {"messages"}},
                                        {"tools", DNK_MAX_TOOLS, .path = {"tools"}},
                                        {0}};
    dnk_status status = dnk_json_check_caps(bytes, caps, err);
    if (status == DNK_OK) status = dnk_json_parse_limited(bytes, 0, out, err);
    if (status == DNK_INVALID_MODEL) status = DNK_INVALID_ARGUMENT;
    if (status != DNK_OK) return dnk_annotate(err, status, "the chat");
    if (json_is_object(*out)) return DNK_OK;
    json_t *messages = *out;
    *out = json_object();
    return set_new(*out, "messages", messages, err);
}

/* Templates read an assistant's reasoning under two names, and clients send it under three. */
static dnk_status alias_reasoning(json_t *messages, size_t index, dnk_error *err) {
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    json_t *message = json_array_get(messages, index);
    for (size_t i = 0; i < DNK_COUNT_OF(names); i++) {
        json_t *reasoning = json_object_get(message, names[i]);
        if (!reasoning) continue;
        json_t *aliased = json_pack("{s:o}", "thinking", json_deep_copy(reasoning));
        if (!aliased || json_object_update(aliased, message) != 0 ||
            json_object_set_new(aliased, "reasoning_content", json_deep_copy(reasoning)) != 0) {
            json_decref(aliased);
            return dnk_fail_memory(err);
        }
        return json_array_set_new(messages, index, aliased) == 0 ? DNK_OK : dnk_fail_memory(err);
    }
    return DNK_OK;
}

static dnk_status prepare_messages(json_t *messages, dnk_error *err) {
    if (json_array_size(messages) == 0) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the chat needs a list of messages, with at least one");
    }
    DNK_TRY(check_count("messages", json_array_size(messages), DNK_MAX_MESSAGES, err));
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i), *value = NULL;
        if (!json_is_string(json_object_get(message, "role"))) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "message %zu needs a role", i);
        }
        /* Templates cope with a missing key, but print a null one as "None". */
        const char *key = NULL;
        void *next = NULL;
        json_object_foreach_safe(message, next, key, value) {
            if (json_is_null(value)) json_object_del(message, key);
        }
        DNK_TRY(alias_reasoning(messages, i, err));
    }
    return DNK_OK;
}

static dnk_status prepare_list(json_t *variables, const char *key, size_t limit, dnk_error *err) {
    const json_t *list = json_object_get(variables, key);
    if (!list || json_is_null(list)) return set_new(variables, key, json_null(), err);
    bool objects = json_is_array(list);
    for (size_t i = 0; i < json_array_size(list); i++) objects &= json_is_object(json_array_get(list, i));
    if (!objects) return dnk_fail(err, DNK_INVALID_ARGUMENT, "%s must be a list of objects", key);
    return check_count(key, json_array_size(list), limit, err);
}

dnk_status dnk_conversation_read(const dnk_chat *chat, const dnk_chat_settings *settings, json_t **out,
                                 dnk_error *err) {
    *out = NULL;
    if (chat->json && (chat->messages || chat->message_count > 0)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the chat has both messages and json; give one");
    }
    DNK_TRY(chat->json ? from_json(chat->json, out, err) : from_structs(chat, out, err));
    json_t *variables = *out;
    DNK_TRY(prepare_messages(json_object_get(variables, "messages"), err));
    DNK_TRY(prepare_list(variables, "tools", DNK_MAX_TOOLS, err));
    DNK_TRY(prepare_list(variables, "documents", SIZE_MAX, err));
    const json_t *continued = json_object_get(variables, "continue_final_message");
    if (json_is_true(continued) || json_is_string(continued)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "continue_final_message is not supported");
    }
    if (!json_object_get(variables, "add_generation_prompt")) {
        DNK_TRY(set_new(variables, "add_generation_prompt", json_true(), err));
    }
    const char *name = NULL;
    json_t *spelling = NULL;
    json_object_foreach(settings->tokens, name, spelling) {
        if (!json_is_string(spelling) || json_object_get(variables, name)) continue;
        DNK_TRY(set_new(variables, name, json_copy(spelling), err));
    }
    return DNK_OK;
}
