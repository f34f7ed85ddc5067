#include "cli/conversation.h"

#include <jansson.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "api/tooling.h"
#include "cli/console.h"

void dnk_cli_conversation_free(dnk_cli_conversation *talk) {
    dnk_cli_conversation_keep_first(talk, 0);
    free(talk->messages);
    *talk = (dnk_cli_conversation){0};
}

dnk_status dnk_cli_conversation_add(dnk_cli_conversation *talk, const char *role, const char *content, dnk_error *err) {
    dnk_message *grown = realloc(talk->messages, (talk->count + 1) * sizeof *grown);
    if (!grown) return dnk_cli_fail_memory(err);
    talk->messages = grown;
    const char *copy = strdup(content);
    if (!copy) return dnk_cli_fail_memory(err);
    talk->messages[talk->count++] = (dnk_message){.role = role, .content = copy};
    return DNK_OK;
}

void dnk_cli_conversation_keep_first(dnk_cli_conversation *talk, size_t count) {
    while (talk->count > count) free((char *)talk->messages[--talk->count].content);
}

const char *dnk_cli_conversation_system(const dnk_cli_conversation *talk) {
    return talk->count && strcmp(talk->messages[0].role, "system") == 0 ? talk->messages[0].content : NULL;
}

/* ---- Saving ---- */

/* NULL when memory runs out. */
static char *write_json(const dnk_cli_conversation *talk) {
    json_t *messages = json_array();
    bool whole = true;
    for (size_t i = 0; i < talk->count && whole; i++) {
        json_t *message = json_pack("{ss ss}", "role", talk->messages[i].role, "content", talk->messages[i].content);
        whole = json_array_append_new(messages, message) == 0;
    }
    json_t *root = json_pack("{so si}", "messages", messages, "next", talk->has_next ? talk->next : -1);
    char *text = whole ? dnk_tool_json_text(root, JSON_COMPACT) : NULL;
    json_decref(root);
    return text;
}

dnk_status dnk_cli_conversation_save(const dnk_cli_conversation *talk, const dnk_sequence *sequence, const char *path,
                                     dnk_error *err) {
    char *text = write_json(talk);
    if (!text) return dnk_cli_fail_memory(err);
    dnk_saved report = {.struct_size = sizeof report};
    const dnk_status status = dnk_sequence_save(sequence, path, text, strlen(text), &report, err);
    free(text);
    if (report.note[0]) dnk_cli_note("note: %s", report.note);
    return status;
}

/* ---- Reading ---- */

enum { MAX_MESSAGES = 1 << 16 };

static const char *known_role(const char *name) {
    static const char *const roles[] = {"system", "user", "assistant"};
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++) {
        if (strcmp(name, roles[i]) == 0) return roles[i];
    }
    return NULL;
}

/* NULL unless the member is a string with no NUL. */
static const char *text_of(const json_t *message, const char *key) {
    const json_t *value = json_object_get(message, key);
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static dnk_status read_messages(dnk_cli_conversation *talk, const json_t *messages, dnk_error *err) {
    if (json_array_size(messages) > MAX_MESSAGES) {
        return dnk_cli_fail(err, DNK_LIMIT_EXCEEDED, "it has more than %d messages", MAX_MESSAGES);
    }
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const char *role = text_of(json_array_get(messages, i), "role");
        const char *content = text_of(json_array_get(messages, i), "content");
        if (!role || !content || !known_role(role)) {
            return dnk_cli_fail(err, DNK_INVALID_ARGUMENT,
                                "message %zu is not a text of the system, the user or the assistant", i + 1);
        }
        DNK_CLI_TRY(dnk_cli_conversation_add(talk, known_role(role), content, err));
    }
    return DNK_OK;
}

static dnk_status read_json(dnk_cli_conversation *talk, const json_t *root, bool raw, dnk_error *err) {
    const json_t *next = json_object_get(root, "next");
    const json_t *messages = json_object_get(root, "messages");
    talk->has_next = json_is_integer(next) && json_integer_value(next) >= 0 && json_integer_value(next) <= INT32_MAX;
    if (talk->has_next) talk->next = (int32_t)json_integer_value(next);
    if (raw) return DNK_OK;
    if (!json_is_array(messages) || (talk->has_next && json_array_size(messages) == 0)) {
        return dnk_cli_fail(err, DNK_INVALID_ARGUMENT, "it holds a text and no chat; continue it with --raw");
    }
    return read_messages(talk, messages, err);
}

/* An app's own data may be anything, and *out is NULL unless it is JSON. */
static dnk_status load_json(const char *path, json_t **out, size_t *out_size, dnk_error *err) {
    char *data = NULL;
    DNK_CLI_TRY(dnk_saved_data(path, &data, out_size, err));
    const dnk_status status = dnk_tool_json_parse(data, *out_size, out, err);
    dnk_free(data);
    return status == DNK_OUT_OF_MEMORY ? status : DNK_OK;
}

dnk_status dnk_cli_conversation_read(dnk_cli_conversation *talk, const char *path, bool raw, dnk_error *err) {
    json_t *root = NULL;
    size_t size = 0;
    DNK_CLI_TRY(load_json(path, &root, &size, err));
    const dnk_status status = read_json(talk, root, raw, err);
    json_decref(root);
    if (status != DNK_OK) dnk_cli_error_prefix(err, path);
    return status;
}

dnk_status dnk_cli_conversation_check_raw_save(const char *resume, const char *save, dnk_error *err) {
    struct stat from;
    struct stat to;
    if (stat(resume, &from) != 0 || stat(save, &to) != 0 || from.st_dev != to.st_dev || from.st_ino != to.st_ino) {
        return DNK_OK;
    }
    json_t *root = NULL;
    size_t size = 0;
    DNK_CLI_TRY(load_json(resume, &root, &size, err));
    const json_t *messages = json_object_get(root, "messages");
    const bool is_text = size == 0 || (json_object_size(root) == 2 && json_is_integer(json_object_get(root, "next")) &&
                                       json_is_array(messages) && json_array_size(messages) == 0);
    json_decref(root);
    if (is_text) return DNK_OK;
    dnk_cli_error_set(err, "it holds a chat's messages or an app's data, which --raw would drop; --save another file");
    dnk_cli_error_prefix(err, save);
    return DNK_INVALID_ARGUMENT;
}
