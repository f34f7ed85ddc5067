/* The tokens of a request: a chat through the model's template, or a completion's text or ids. */
#include <stdlib.h>
#include <string.h>

#include "api/tooling.h"
#include "server/fields.h"
#include "server/request.h"

/* 0 if a prompt may be of any length. */
static size_t room_of(const dnk_server_model *model) {
    return model->shifts ? 0 : model->info.context;
}

/* Takes over ids that the library made. */
static bool adopt(int32_t *ids, size_t count, dnk_server_request *request, dnk_server_problem *problem) {
    request->prompt = calloc(count + 1, sizeof *ids);
    if (request->prompt && count) memcpy(request->prompt, ids, count * sizeof *ids);
    request->prompt_count = count;
    dnk_free(ids);
    return request->prompt || dnk_server_fail_memory(problem);
}

static bool read_ids(const dnk_server_model *model, const json_t *ids, dnk_server_request *request,
                     dnk_server_problem *problem) {
    request->prompt_count = json_array_size(ids);
    request->prompt = calloc(request->prompt_count + 1, sizeof *request->prompt);
    if (!request->prompt) return dnk_server_fail_memory(problem);
    for (size_t i = 0; i < request->prompt_count; i++) {
        const json_t *id = json_array_get(ids, i);
        if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) >= model->info.vocabulary) {
            return dnk_server_invalid(problem, "prompt", "item %zu is not a token id below %u", i,
                                      model->info.vocabulary);
        }
        request->prompt[i] = (int32_t)json_integer_value(id);
    }
    return true;
}

static bool read_completion(const dnk_server_model *model, json_t *body, dnk_server_request *request,
                            dnk_server_problem *problem) {
    const json_t *prompt = dnk_server_field(body, "prompt");
    const json_t *first = json_array_get(prompt, 0);
    if (json_is_string(first) || json_is_array(first)) {
        if (json_array_size(prompt) > 1) return dnk_server_unsupported(problem, "prompt", "give one in each request");
        prompt = first;
    }
    if (json_is_array(prompt)) return read_ids(model, prompt, request, problem);
    if (!json_is_string(prompt)) return dnk_server_invalid(problem, "prompt", "must be a string or a list of ids");
    dnk_error err;
    int32_t *ids = NULL;
    size_t count = 0;
    const dnk_status status =
        dnk_tokenizer_encode_within(model->tokenizer, json_string_value(prompt), json_string_length(prompt),
                                    DNK_ENCODE_ADD_SPECIAL, room_of(model), &ids, &count, &err);
    return dnk_server_check(status, &err, "prompt", problem) && adopt(ids, count, request, problem);
}

/* The library trusts a template's variables, so a request may set none that could spell a special token. */
static bool is_plain(const json_t *value) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 .,-_";
    const char *text = dnk_server_c_string(value);
    return text ? !text[strspn(text, plain)] : json_is_boolean(value) || json_is_number(value) || json_is_null(value);
}

static bool read_variables(const json_t *body, json_t *variables, dnk_server_problem *problem) {
    static const char param[] = "chat_template_kwargs";
    json_t *given = dnk_server_field(body, param);
    if (given && !json_is_object(given)) return dnk_server_invalid(problem, param, "must be an object");
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value) {
        if (strcmp(name, "messages") == 0 || strcmp(name, "tools") == 0 || !is_plain(value)) {
            return dnk_server_invalid(problem, param, "'%.40s' must be a variable with a switch, a number or words",
                                      name);
        }
        if (json_object_set(variables, name, value) != 0) return dnk_server_fail_memory(problem);
    }
    json_t *effort = dnk_server_field(body, "reasoning_effort");
    if (!effort) return true;
    if (!json_is_string(effort) || !is_plain(effort)) {
        return dnk_server_invalid(problem, "reasoning_effort", "must be a word, such as none");
    }
    const int failed = dnk_server_is(effort, "none") ? json_object_set_new(variables, "enable_thinking", json_false())
                                                     : json_object_set(variables, "reasoning_effort", effort);
    return !failed || dnk_server_fail_memory(problem);
}

static bool encode(const dnk_server_model *model, const json_t *variables, dnk_server_request *request,
                   dnk_server_problem *problem) {
    request->chat_json = dnk_tool_json_text(variables, JSON_COMPACT);
    if (!request->chat_json) return dnk_server_fail_memory(problem);
    request->chat = (dnk_chat){
        .struct_size = sizeof request->chat, .json = request->chat_json, .fit_tools = true, .context = room_of(model)};
    dnk_error err;
    int32_t *ids = NULL;
    size_t count = 0;
    const dnk_status status =
        dnk_tokenizer_encode_chat(model->tokenizer, &request->chat, &ids, &count, NULL, NULL, &err);
    return dnk_server_check(status, &err, "messages", problem) && adopt(ids, count, request, problem);
}

/* A template passes over a variable that it does not know. That shows as the same prompt once it is removed. */
static bool check_used(const dnk_server_model *model, json_t *variables, const char *name,
                       const dnk_server_request *request, dnk_server_problem *problem) {
    if (json_object_del(variables, name) != 0) return true;
    dnk_server_request without = {0};
    dnk_server_problem refusal = {0};
    const bool same = encode(model, variables, &without, &refusal) && without.prompt_count == request->prompt_count &&
                      memcmp(without.prompt, request->prompt, without.prompt_count * sizeof *without.prompt) == 0;
    dnk_server_request_free(&without);
    if (refusal.status == 503) return dnk_server_fail_memory(problem);
    return !same || dnk_server_unsupported(problem, name, "this model's chat template has no place for it");
}

static bool check_length(const dnk_server_model *model, const dnk_server_request *request,
                         dnk_server_problem *problem) {
    const char *param = request->is_chat ? "messages" : "prompt";
    if (request->prompt_count == 0) return dnk_server_invalid(problem, param, "the prompt has no tokens");
    if (request->prompt_count <= model->info.context || model->shifts) return true;
    dnk_server_problem_set(problem, 400, "context_length_exceeded", param,
                           "the prompt has %zu tokens, but the context holds %u", request->prompt_count,
                           model->info.context);
    return false;
}

static bool read_chat(const dnk_server_model *model, json_t *body, dnk_server_request *request,
                      dnk_server_problem *problem) {
    json_t *variables = json_object();
    if (!variables) return dnk_server_fail_memory(problem);
    const bool ok = read_variables(body, variables, problem) && dnk_server_read_messages(body, variables, problem) &&
                    dnk_server_read_tools(body, variables, request, problem) &&
                    encode(model, variables, request, problem) &&
                    check_used(model, variables, "reasoning_effort", request, problem);
    request->reply.chat = &request->chat;
    json_decref(variables);
    return ok;
}

bool dnk_server_read_prompt(const dnk_server_model *model, json_t *body, dnk_server_request *request,
                            dnk_server_problem *problem) {
    return (request->is_chat ? read_chat : read_completion)(model, body, request, problem) &&
           check_length(model, request, problem);
}
