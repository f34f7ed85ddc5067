#include "server/request.h"

#include <stdlib.h>
#include <string.h>

#include "api/tooling.h"
#include "server/fields.h"

enum { MAX_VALUES = 1 << 20 }; /* In all of a body's lists and objects. An empty one counts as holding one. */

/* Parameters of this API and of its usual extensions that would change a reply, and that we cannot honour. */
static const struct {
    const char *name;
    const char *harmless; /* The value that asks for nothing, as JSON. */
} refused[] = {
    {"n", "1"},
    {"best_of", "1"},
    {"echo", "false"},
    {"suffix", "\"\""},
    {"store", "false"},
    {"modalities", "[\"text\"]"},
    {"audio", "null"},
    {"prediction", "null"},
    {"moderation", "null"},
    {"verbosity", "\"medium\""},
    {"web_search_options", "null"},
    {"functions", "[]"},
    {"function_call", "\"none\""},
    {"chat_template", "null"},
    {"add_generation_prompt", "true"},
    {"continue_final_message", "false"},
    {"documents", "[]"},
    {"repetition_penalty", "1"},
    {"repeat_penalty", "1"},
    {"length_penalty", "1"},
    {"typical_p", "1"},
    {"top_a", "0"},
    {"mirostat", "0"},
    {"dry_multiplier", "0"},
    {"xtc_probability", "0"},
    {"use_beam_search", "false"},
    {"min_tokens", "0"},
    {"n_predict", "-1"},
    {"ignore_eos", "false"},
    {"stop_token_ids", "[]"},
    {"include_stop_str_in_output", "false"},
    {"allowed_token_ids", "null"},
    {"bad_words", "[]"},
    {"truncate_prompt_tokens", "null"},
    {"prompt_logprobs", "null"},
    {"grammar", "\"\""},
    {"json_schema", "null"},
    {"guided_json", "null"},
    {"guided_regex", "null"},
    {"guided_choice", "null"},
    {"guided_grammar", "null"},
    {"structured_outputs", "null"},
};

static const char *const chat_only[] = {"messages",         "tools",       "tool_choice", "chat_template_kwargs",
                                        "reasoning_effort", "top_logprobs"};

static bool check_harmless(const json_t *value, const char *name, const char *harmless, dnk_server_problem *problem) {
    json_t *other = NULL;
    if (dnk_tool_json_parse(harmless, strlen(harmless), &other, NULL) != DNK_OK) return dnk_server_fail_memory(problem);
    const bool numbers = json_is_number(value) && json_is_number(other);
    const bool equal = numbers ? json_number_value(value) == json_number_value(other) : json_equal(value, other);
    json_decref(other);
    return equal || dnk_server_unsupported(problem, name, "only %s is supported", harmless);
}

static bool check_refused(const json_t *body, bool is_chat, dnk_server_problem *problem) {
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        const json_t *value = dnk_server_field(body, refused[i].name);
        if (value && !check_harmless(value, refused[i].name, refused[i].harmless, problem)) return false;
    }
    for (size_t i = 0; !is_chat && i < sizeof chat_only / sizeof *chat_only; i++) {
        if (!dnk_server_field(body, chat_only[i])) continue;
        return dnk_server_unsupported(problem, chat_only[i], "belongs to /v1/chat/completions");
    }
    if (!is_chat || !dnk_server_field(body, "prompt")) return true;
    return dnk_server_unsupported(problem, "prompt", "belongs to /v1/completions");
}

static bool read_delivery(const json_t *body, dnk_server_request *request, dnk_server_problem *problem) {
    const json_t *model = dnk_server_field(body, "model");
    if (model && !json_is_string(model)) return dnk_server_invalid(problem, "model", "must be a string");
    const json_t *options = dnk_server_field(body, "stream_options");
    if (options && !json_is_object(options)) return dnk_server_invalid(problem, "stream_options", "must be an object");
    return dnk_server_read_switch(body, "stream", &request->streams, problem) &&
           dnk_server_read_switch(options, "include_usage", &request->streams_usage, problem);
}

static bool read_format(const json_t *body, dnk_server_request *request, dnk_server_problem *problem) {
    const json_t *format = dnk_server_field(body, "response_format");
    const json_t *type = dnk_server_field(format, "type");
    if (!format || dnk_server_is(type, "text")) return true;
    const bool has_schema = dnk_server_is(type, "json_schema");
    if (!has_schema && !dnk_server_is(type, "json_object")) {
        return dnk_server_invalid(problem, "response_format", "its type must be text, json_object or json_schema");
    }
    /* llama.cpp's clients put a schema beside the type json_object. */
    const json_t *schema = dnk_server_field(has_schema ? dnk_server_field(format, "json_schema") : format, "schema");
    if (has_schema && !schema) return dnk_server_invalid(problem, "response_format", "json_schema.schema is missing");
    request->schema =
        schema ? dnk_tool_json_text(schema, JSON_COMPACT | JSON_ENCODE_ANY) : strdup("{\"type\":\"object\"}");
    request->reply.json_schema = request->schema;
    return request->schema || dnk_server_fail_memory(problem);
}

static bool try_options(dnk_server_model *model, const dnk_reply_options *options, const char *param,
                        dnk_server_problem *problem) {
    dnk_error err;
    dnk_reply *reply = NULL;
    pthread_mutex_lock(&model->trial_lock);
    const dnk_status status = dnk_reply_create(model->trial, options, &reply, &err);
    dnk_reply_destroy(reply);
    pthread_mutex_unlock(&model->trial_lock);
    return dnk_server_check(status, &err, param, problem);
}

/* Schemas and tools are the library's to judge. If it objects, a second try tells which of the two to name. */
static bool try_reply(dnk_server_model *model, const json_t *body, const dnk_server_request *request,
                      dnk_server_problem *problem) {
    const bool has_tools = json_array_size(dnk_server_field(body, "tools")) > 0;
    if (!has_tools && !request->schema) return true;
    if (try_options(model, &request->reply, has_tools ? "tools" : "response_format", problem)) return true;
    const dnk_reply_options schema_alone = {.struct_size = sizeof schema_alone, .json_schema = request->schema};
    if (has_tools && request->reply.json_schema) try_options(model, &schema_alone, "response_format", problem);
    return false;
}

/* A tree takes up to seventy times the memory of its text, so the values are counted before there is one. */
static bool check_values(const char *body, size_t size, dnk_server_problem *problem) {
    size_t count = 0;
    bool quoted = false;
    for (size_t at = 0; at < size; at++) {
        if (quoted && body[at] == '\\') {
            at++;
        } else if (body[at] == '"') {
            quoted = !quoted;
        } else if (!quoted && (body[at] == ',' || body[at] == '[' || body[at] == '{') && ++count > MAX_VALUES) {
            return dnk_server_fail(problem, 413, "body_too_large", "the body is over the limit of %d JSON values",
                                   MAX_VALUES);
        }
    }
    return true;
}

bool dnk_server_request_read(dnk_server_model *model, bool is_chat, const char *body, size_t size,
                             dnk_server_request *request, dnk_server_problem *problem) {
    request->is_chat = is_chat;
    request->reply.struct_size = sizeof request->reply;
    if (!check_values(body, size, problem)) return false;
    dnk_error err;
    json_t *root = NULL;
    const dnk_status status = dnk_tool_json_parse(body, size, &root, &err);
    if (status == DNK_OUT_OF_MEMORY) return dnk_server_fail_memory(problem);
    if (status != DNK_OK) return dnk_server_fail(problem, 400, "invalid_json", "the body is %s", err.message);
    const bool ok = (json_is_object(root) || dnk_server_fail(problem, 400, "invalid_json", "the body is no object")) &&
                    check_refused(root, is_chat, problem) && read_delivery(root, request, problem) &&
                    dnk_server_read_sampling(model, root, request, problem) && read_format(root, request, problem) &&
                    dnk_server_read_prompt(model, root, request, problem) && try_reply(model, root, request, problem);
    json_decref(root);
    return ok;
}

void dnk_server_request_free(dnk_server_request *request) {
    free(request->prompt);
    free(request->chat_json);
    free(request->schema);
    free(request->tool_name);
    for (size_t i = 0; i < DNK_SERVER_MAX_STOPS; i++) free(request->stops[i]);
    free(request->biases);
    *request = (dnk_server_request){0};
}
