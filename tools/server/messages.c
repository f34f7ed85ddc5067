/* The API's messages, in the one shape that chat templates expect: content is a string, the roles are system, user,
 * assistant and tool, and a call's arguments are an object. Nothing else of a message reaches the template. */
#include <stdio.h>

#include "api/tooling.h"
#include "server/fields.h"
#include "server/request.h"
#include "server/text.h"

enum { MAX_MESSAGES = 65536 };

typedef struct reader {
    size_t index;
    char param[64];
    dnk_server_problem *problem;
} reader;

static const char *param(reader *r, const char *field) {
    snprintf(r->param, sizeof r->param, "messages[%zu].%s", r->index, field);
    return r->param;
}

/* Takes over `value`, which is NULL if it could not be made. */
static bool put(reader *r, json_t *object, const char *name, json_t *value) {
    return json_object_set_new(object, name, value) == 0 || dnk_server_fail_memory(r->problem);
}

static bool read_role(reader *r, const json_t *message, json_t *out) {
    json_t *role = dnk_server_field(message, "role");
    if (dnk_server_is(role, "developer")) return put(r, out, "role", json_string("system"));
    if (dnk_server_is(role, "system") || dnk_server_is(role, "user") || dnk_server_is(role, "assistant") ||
        dnk_server_is(role, "tool")) {
        return put(r, out, "role", json_incref(role));
    }
    return dnk_server_invalid(r->problem, param(r, "role"), "must be system, developer, user, assistant or tool");
}

static bool join_parts(reader *r, const json_t *parts, dnk_server_text *joined) {
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const char *type = dnk_server_c_string(dnk_server_field(part, "type"));
        const bool is_refusal = dnk_server_is(dnk_server_field(part, "type"), "refusal");
        if (type && !is_refusal && !dnk_server_is(dnk_server_field(part, "type"), "text")) {
            return dnk_server_unsupported(r->problem, param(r, "content"),
                                          "a part of type '%.40s' is not supported; only text is", type);
        }
        const json_t *text = type ? dnk_server_field(part, type) : NULL;
        if (!json_is_string(text)) {
            return dnk_server_invalid(r->problem, param(r, "content"), "part %zu needs a type and a text", i);
        }
        if (i) dnk_server_text_add_string(joined, "\n");
        dnk_server_text_add(joined, json_string_value(text), json_string_length(text));
    }
    return true;
}

static bool read_content(reader *r, const json_t *message, json_t *out) {
    json_t *content = dnk_server_field(message, "content");
    if (json_is_string(content)) return put(r, out, "content", json_incref(content));
    if (content && !json_is_array(content)) {
        return dnk_server_invalid(r->problem, param(r, "content"), "must be a string, a list of parts or null");
    }
    dnk_server_text joined = {0};
    const bool ok = join_parts(r, content, &joined) && put(r, out, "content", dnk_server_text_json(&joined));
    dnk_server_text_free(&joined);
    return ok;
}

static bool copy_string(reader *r, const json_t *message, const char *name, json_t *out) {
    json_t *value = dnk_server_field(message, name);
    if (value && !json_is_string(value)) return dnk_server_invalid(r->problem, param(r, name), "must be a string");
    return !value || put(r, out, name, json_incref(value));
}

/* A model can write an object that Jansson cannot hold, as with an integer past 64 bits. Text in braces that does not
 * parse stays text, so that any call which we gave can come back. *out is NULL for anything else but an object. */
static bool parse_arguments(reader *r, json_t *arguments, json_t **out) {
    if (arguments && !json_is_string(arguments)) {
        *out = json_is_object(arguments) ? json_incref(arguments) : NULL;
        return true;
    }
    const char *text = json_string_value(arguments);
    const size_t size = json_string_length(arguments);
    if (size == 0) *out = json_object();
    if (size ? dnk_tool_json_parse(text, size, out, NULL) == DNK_OUT_OF_MEMORY : !*out) {
        return dnk_server_fail_memory(r->problem);
    }
    if (json_is_object(*out)) return true;
    json_decref(*out);
    *out = size && text[0] == '{' && text[size - 1] == '}' ? json_incref(arguments) : NULL;
    return true;
}

static bool read_call(reader *r, const json_t *call, json_t *out) {
    const json_t *function = dnk_server_field(call, "function");
    json_t *id = dnk_server_field(call, "id");
    json_t *name = dnk_server_field(function, "name");
    if (!json_is_string(name) || (id && !json_is_string(id))) {
        return dnk_server_invalid(r->problem, param(r, "tool_calls"), "a call's id and function.name are strings");
    }
    json_t *arguments = NULL;
    if (!parse_arguments(r, dnk_server_field(function, "arguments"), &arguments)) return false;
    if (!arguments) {
        return dnk_server_invalid(r->problem, param(r, "tool_calls"), "the arguments of '%.64s' are no JSON object",
                                  json_string_value(name));
    }
    json_t *made =
        json_pack("{sO* ss s{sO so}}", "id", id, "type", "function", "function", "name", name, "arguments", arguments);
    return json_array_append_new(out, made) == 0 || dnk_server_fail_memory(r->problem);
}

static bool read_calls(reader *r, const json_t *message, json_t *out) {
    if (dnk_server_field(message, "function_call")) {
        return dnk_server_unsupported(r->problem, param(r, "function_call"), "is not supported; use tool_calls");
    }
    const json_t *calls = dnk_server_field(message, "tool_calls");
    if (calls && !json_is_array(calls)) return dnk_server_invalid(r->problem, param(r, "tool_calls"), "must be a list");
    if (json_array_size(calls) == 0) return true;
    json_t *made = json_array();
    bool ok = put(r, out, "tool_calls", made);
    for (size_t i = 0; ok && i < json_array_size(calls); i++) ok = read_call(r, json_array_get(calls, i), made);
    return ok;
}

bool dnk_server_read_messages(json_t *body, json_t *variables, dnk_server_problem *problem) {
    const json_t *messages = dnk_server_field(body, "messages");
    const size_t count = json_array_size(messages);
    if (count == 0 || count > MAX_MESSAGES) {
        return dnk_server_invalid(problem, "messages", "must be a list of 1 to %d messages", MAX_MESSAGES);
    }
    reader r = {.problem = problem};
    json_t *list = json_array();
    bool ok = put(&r, variables, "messages", list);
    for (; ok && r.index < count; r.index++) {
        const json_t *message = json_array_get(messages, r.index);
        json_t *out = json_object();
        if (json_array_append_new(list, out) != 0) return dnk_server_fail_memory(problem);
        ok = read_role(&r, message, out) && read_content(&r, message, out) && copy_string(&r, message, "name", out) &&
             copy_string(&r, message, "tool_call_id", out) && copy_string(&r, message, "reasoning_content", out) &&
             copy_string(&r, message, "reasoning", out) && read_calls(&r, message, out);
    }
    return ok;
}
