#include "chat/past_calls.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/map.h"
#include "chat/call_formats.h"
#include "chat/markers.h"

enum { ID_LENGTH = 9 }; /* What Mistral's templates insist on. */

typedef struct adapter {
    dnk_prompt *prompt;
    const dnk_call_format *format;
    dnk_template *to_json;
    bool reads_calls; /* Otherwise they must be written into the content. */
    bool takes_text;  /* It copies arguments that are JSON text. */
    bool takes_object;
    bool takes_null; /* For no content. */
    dnk_error *err;
} adapter;

/* Takes over `value`, which is NULL if making it failed. */
static dnk_status set_new(adapter *a, json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0 ? DNK_OK : dnk_fail_memory(a->err);
}

static dnk_status set_text(adapter *a, json_t *object, const char *key, const dnk_buffer *text) {
    return set_new(a, object, key, text->failed ? NULL : json_stringn_nocheck(dnk_buffer_str(text).data, text->size));
}

static dnk_str text_of(const json_t *string) {
    return (dnk_str){json_is_string(string) ? json_string_value(string) : "", json_string_length(string)};
}

static bool has_role(const json_t *message, const char *role) {
    return dnk_str_is(text_of(json_object_get(message, "role")), role);
}

/* Spells it as templates do, which is how models write it. */
static dnk_status set_json_text(adapter *a, json_t *object, const char *key, json_t *value) {
    if (!a->to_json) DNK_TRY(dnk_template_compile(dnk_str_of("{{ value | tojson }}"), &a->to_json, a->err));
    json_t *variables = json_pack("{sO}", "value", value);
    dnk_buffer text = {0};
    dnk_status status = variables ? dnk_template_render(a->to_json, variables, &text, a->err) : dnk_fail_memory(a->err);
    if (status == DNK_OK) status = set_text(a, object, key, &text);
    dnk_buffer_free(&text);
    json_decref(variables);
    return status;
}

/* Phi-4-mini's template reads the tools from the system message, as JSON text, and GLM-4-9B's as a list. */
static dnk_status move_tools(adapter *a, json_t *messages, json_t *tools) {
    a->prompt->has_tools_in_message = true;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        if (json_object_get(json_array_get(messages, i), "tools")) return DNK_OK;
    }
    if (!has_role(json_array_get(messages, 0), "system") &&
        json_array_insert_new(messages, 0, json_pack("{ss ss}", "role", "system", "content", "")) != 0) {
        return dnk_fail_memory(a->err);
    }
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *function = json_object_get(json_array_get(tools, i), "function");
        if (!function) function = json_array_get(tools, i);
        list = dnk_json_followed_by(list, a->format->in_headers
                                              ? json_pack("{ss sO}", "type", "function", "function", function)
                                              : json_incref(function));
    }
    json_t *system = json_array_get(messages, 0);
    DNK_TRY(set_new(a, system, "tools", list));
    return a->format->in_headers ? DNK_OK : set_json_text(a, system, "tools", list);
}

/* Renders a call with this content and these arguments, and gives the size, or SIZE_MAX unless `shown` appears. */
static dnk_status probe(adapter *a, const char *content, bool as_text, const char *shown, size_t *out_size) {
    static const char id[ID_LENGTH + 1] = "a1b2c3d4e";
    json_t *arguments = as_text ? json_string("{\"probe_key\": 1}") : json_pack("{si}", "probe_key", 1);
    json_t *messages =
        json_pack("[{ss ss} {ss ss? s[{ss ss s{ss so}}]} {ss ss ss}]", "role", "user", "content", "?", "role",
                  "assistant", "content", content, "tool_calls", "id", id, "type", "function", "function", "name", "f",
                  "arguments", arguments, "role", "tool", "content", "!", "tool_call_id", id);
    json_t *variables = dnk_json_with(dnk_json_copy_object(a->prompt->variables), "messages", messages);
    if (!variables) return dnk_fail_memory(a->err);
    dnk_buffer text = {0};
    const dnk_status status = dnk_template_render(a->prompt->compiled, variables, &text, NULL);
    *out_size = status == DNK_OK && dnk_marker_occurs(dnk_buffer_str(&text), shown) ? text.size : SIZE_MAX;
    dnk_buffer_free(&text);
    json_decref(variables);
    return status == DNK_OUT_OF_MEMORY ? dnk_fail_memory(a->err) : DNK_OK;
}

/* The wrong kind of absent content fails, hides the call, prints "None" or adds an empty turn: shortest is right. */
static dnk_status study_template(adapter *a) {
    a->takes_text = true;
    if (!a->reads_calls) return DNK_OK;
    size_t sizes[2][2]; /* [as text][null content] */
    for (size_t i = 0; i < 4; i++) {
        DNK_TRY(probe(a, i % 2 ? NULL : "", i / 2, i / 2 ? "{\"probe_key\": 1}" : "probe_key", &sizes[i / 2][i % 2]));
    }
    a->takes_text = sizes[1][0] != SIZE_MAX || sizes[1][1] != SIZE_MAX;
    a->takes_object = !a->takes_text || sizes[0][0] != SIZE_MAX || sizes[0][1] != SIZE_MAX;
    a->takes_null = sizes[a->takes_text][1] < sizes[a->takes_text][0];
    return DNK_OK;
}

static dnk_status adapt_arguments(adapter *a, json_t *function) {
    json_t *arguments = json_object_get(function, "arguments");
    if (json_is_object(arguments) && !a->takes_object) return set_json_text(a, function, "arguments", arguments);
    if (!json_is_string(arguments) || a->takes_text) return DNK_OK;
    json_t *parsed = NULL;
    const dnk_str text = text_of(arguments);
    dnk_status status = dnk_json_parse_limited((dnk_bytes){(const uint8_t *)text.data, text.size}, 0, &parsed, NULL);
    if (status == DNK_OUT_OF_MEMORY) return dnk_fail_memory(a->err);
    status = json_is_object(parsed) ? set_new(a, function, "arguments", json_incref(parsed)) : DNK_OK;
    json_decref(parsed);
    return status;
}

/* The same id always gives the same short one. Without ids, the nth result answers the nth call. */
static dnk_status adapt_id(adapter *a, json_t *object, const char *key, size_t ordinal) {
    const dnk_str id = text_of(json_object_get(object, key));
    if (!a->format->short_ids || id.size == ID_LENGTH) return DNK_OK;
    char made[ID_LENGTH + 1];
    snprintf(made, sizeof made, "%09" PRIx64, dnk_hash(id.data, id.size, id.size ? 0 : ordinal) >> 28);
    return set_new(a, object, key, json_string(made));
}

static json_t *function_of(json_t *call) {
    return json_object_get(call, "function");
}

static bool has_usual_calls(const json_t *message) {
    const json_t *calls = json_object_get(message, "tool_calls");
    bool usual = has_role(message, "assistant") && json_is_array(calls);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = function_of(json_array_get(calls, i));
        const json_t *arguments = json_object_get(function, "arguments");
        usual &= dnk_json_text(json_object_get(function, "name")) &&
                 (json_is_string(arguments) || json_is_object(arguments));
    }
    return usual;
}

static bool has_only_text(const json_t *message) {
    const json_t *content = json_object_get(message, "content");
    return !content || json_is_string(content);
}

static dnk_status adapt_calls(adapter *a, json_t *message, size_t *ordinal) {
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        if (!json_object_get(call, "type")) DNK_TRY(set_new(a, call, "type", json_string("function")));
        DNK_TRY(adapt_id(a, call, "id", (*ordinal)++));
        DNK_TRY(adapt_arguments(a, function_of(call)));
    }
    if (json_array_size(calls) == 0) {
        json_object_del(message, "tool_calls"); /* Some templates take its presence for a call. */
    } else if (a->reads_calls && has_only_text(message) && text_of(json_object_get(message, "content")).size == 0) {
        DNK_TRY(set_new(a, message, "content", a->takes_null ? json_null() : json_string("")));
    }
    return DNK_OK;
}

static dnk_status adapt_messages(adapter *a, json_t *messages) {
    size_t calls = 0, results = 0;
    bool studied = false;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        if (has_usual_calls(message)) {
            if (!studied) DNK_TRY(study_template(a));
            studied = true;
            results = calls;
            DNK_TRY(adapt_calls(a, message, &calls));
        } else if (has_role(message, "tool")) {
            DNK_TRY(adapt_id(a, message, "tool_call_id", results++));
            if (a->format->in_headers && !a->reads_calls) {
                DNK_TRY(set_new(a, message, "role", json_string("observation")));
            }
        }
    }
    json_t *tools = json_object_get(a->prompt->variables, "tools");
    const bool moves = json_array_size(tools) > 0 && dnk_marker_occurs(a->prompt->source, "['tools']");
    return moves ? move_tools(a, messages, tools) : DNK_OK;
}

static adapter adapter_of(dnk_prompt *prompt, dnk_error *err) {
    return (adapter){.prompt = prompt,
                     .format = dnk_call_format_of(prompt->source),
                     .reads_calls = dnk_marker_occurs(prompt->source, "tool_calls"),
                     .err = err};
}

dnk_status dnk_past_calls_adapt(dnk_prompt *prompt, dnk_error *err) {
    adapter a = adapter_of(prompt, err);
    if (!a.format) return DNK_OK;
    const dnk_status status = adapt_messages(&a, json_object_get(prompt->variables, "messages"));
    dnk_template_destroy(a.to_json);
    return status;
}

static dnk_status write_into_content(adapter *a, json_t *message, const json_t *calls) {
    const dnk_call_format *format = dnk_call_format_in_json(a->format);
    const dnk_str content = text_of(json_object_get(message, "content"));
    dnk_buffer text = {0}, after = {0};
    dnk_buffer_append(&text, content.data, content.size);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = function_of(json_array_get(calls, i));
        const dnk_str arguments = text_of(json_object_get(function, "arguments"));
        for (size_t line = 0; text.size && line < format->gap; line++) dnk_buffer_append(&text, "\n", 1);
        after.size = 0;
        dnk_call_format_write(format, json_string_value(json_object_get(function, "name")), i == 0 || !format->close,
                              i + 1 == json_array_size(calls), &text, &after);
        dnk_buffer_append(&text, arguments.data, arguments.size);
        dnk_buffer_append(&text, after.data, after.size);
    }
    text.failed |= after.failed;
    const dnk_status status = set_text(a, message, "content", &text);
    dnk_buffer_free(&text);
    dnk_buffer_free(&after);
    return status;
}

static dnk_status append(adapter *a, json_t *messages, json_t *message) {
    return json_array_append_new(messages, message) == 0 ? DNK_OK : dnk_fail_memory(a->err);
}

static dnk_status append_as_turns(adapter *a, json_t *message, const json_t *calls, json_t *out) {
    if (text_of(json_object_get(message, "content")).size) DNK_TRY(append(a, out, json_incref(message)));
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = function_of(json_array_get(calls, i));
        DNK_TRY(append(a, out,
                       json_pack("{ss sO sO}", "role", "assistant", "metadata", json_object_get(function, "name"),
                                 "content", json_object_get(function, "arguments"))));
    }
    return DNK_OK;
}

static dnk_status append_written(adapter *a, json_t *message, json_t *out) {
    const json_t *calls = json_object_get(message, "tool_calls");
    if (!calls || !has_role(message, "assistant")) return append(a, out, json_incref(message));
    if (!has_usual_calls(message) || !has_only_text(message)) { /* The template would leave them out. */
        return dnk_fail(
            a->err, DNK_INVALID_ARGUMENT,
            "for this chat template, each of tool_calls needs a function with a name and arguments, and the "
            "content beside them must be a string");
    }
    if (a->format->in_headers) return append_as_turns(a, message, calls, out);
    DNK_TRY(write_into_content(a, message, calls));
    return append(a, out, json_incref(message));
}

static dnk_status write_calls(adapter *a, json_t *variables) {
    const json_t *messages = json_object_get(variables, "messages");
    json_t *written = json_array();
    dnk_status status = written ? DNK_OK : dnk_fail_memory(a->err);
    for (size_t i = 0; status == DNK_OK && i < json_array_size(messages); i++) {
        status = append_written(a, json_array_get(messages, i), written);
    }
    if (status == DNK_OK) status = set_new(a, variables, "messages", json_incref(written));
    json_decref(written);
    return status;
}

dnk_status dnk_past_calls_write(dnk_prompt *prompt, dnk_error *err) {
    adapter a = adapter_of(prompt, err);
    if (!a.format || a.reads_calls) return DNK_OK;
    DNK_TRY(write_calls(&a, prompt->variables));
    return prompt->disguised ? write_calls(&a, prompt->disguised) : DNK_OK;
}
