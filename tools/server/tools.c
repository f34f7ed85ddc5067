/* tools, tool_choice and parallel_tool_calls. */
#include <stdio.h>
#include <string.h>

#include "server/fields.h"
#include "server/request.h"

enum { MAX_TOOLS = 512 };

/* Of a tool, or of a tool_choice that names one. */
static const char *function_name(const json_t *tool) {
    return dnk_server_c_string(dnk_server_field(dnk_server_field(tool, "function"), "name"));
}

static bool check_tool(const json_t *tool, size_t index, dnk_server_problem *problem) {
    char param[32];
    snprintf(param, sizeof param, "tools[%zu]", index);
    if (!dnk_server_is(dnk_server_field(tool, "type"), "function")) {
        return dnk_server_unsupported(problem, param, "only the type 'function' is supported");
    }
    const char *name = function_name(tool);
    if (!name || !*name) return dnk_server_invalid(problem, param, "function.name is missing");
    const json_t *function = dnk_server_field(tool, "function"), *strict = dnk_server_field(function, "strict");
    if (strict && !json_is_boolean(strict)) {
        return dnk_server_invalid(problem, param, "function.strict must be true or false");
    }
    const json_t *parameters = dnk_server_field(function, "parameters");
    if (!parameters || json_is_object(parameters)) return true;
    return dnk_server_invalid(problem, param, "function.parameters must be an object");
}

static bool read_choice(const json_t *choice, const json_t *tools, dnk_server_request *request,
                        dnk_server_problem *problem) {
    if (!choice || dnk_server_is(choice, "auto") || dnk_server_is(choice, "none")) return true;
    if (dnk_server_is(choice, "required")) {
        request->reply.tool_required = true;
        return json_array_size(tools) > 0 || dnk_server_invalid(problem, "tool_choice", "there are no tools");
    }
    const char *name = function_name(choice);
    if (!name) return dnk_server_invalid(problem, "tool_choice", "must be none, auto, required or a function");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        if (strcmp(function_name(json_array_get(tools, i)), name) != 0) continue;
        request->reply.tool_name = request->tool_name = strdup(name);
        return request->tool_name || dnk_server_fail_memory(problem);
    }
    return dnk_server_invalid(problem, "tool_choice", "'%.64s' is not among the tools", name);
}

/* The library holds arguments to their schema only in a reply that is constrained from its start. */
static bool check_strict(const json_t *tools, const dnk_reply_options *reply, dnk_server_problem *problem) {
    if (reply->tool_name || reply->tool_required || reply->json_schema) return true;
    for (size_t i = 0; i < json_array_size(tools); i++) {
        if (!json_is_true(dnk_server_field(dnk_server_field(json_array_get(tools, i), "function"), "strict"))) continue;
        char param[64];
        snprintf(param, sizeof param, "tools[%zu].function.strict", i);
        return dnk_server_unsupported(problem, param,
                                      "cannot be enforced while the reply may also be free text. To force a call, pass "
                                      "tool_choice=\"required\" or name a function there. To allow a JSON answer too, "
                                      "pass a response_format. To allow free text, set strict to false and check the "
                                      "arguments yourself (pydantic_function_tool sets it to true)");
    }
    return true;
}

bool dnk_server_read_tools(json_t *body, json_t *variables, dnk_server_request *request, dnk_server_problem *problem) {
    json_t *tools = dnk_server_field(body, "tools");
    if (tools && (!json_is_array(tools) || json_array_size(tools) > MAX_TOOLS)) {
        return dnk_server_invalid(problem, "tools", "must be a list of at most %d tools", MAX_TOOLS);
    }
    for (size_t i = 0; i < json_array_size(tools); i++) {
        if (!check_tool(json_array_get(tools, i), i, problem)) return false;
    }
    const json_t *choice = dnk_server_field(body, "tool_choice");
    bool parallel = true;
    if (!dnk_server_read_switch(body, "parallel_tool_calls", &parallel, problem)) return false;
    if (!read_choice(choice, tools, request, problem)) return false;
    /* A model that is shown no tools calls none. */
    if (json_array_size(tools) == 0 || dnk_server_is(choice, "none")) return true;
    if (!check_strict(tools, &request->reply, problem)) return false;
    request->may_call = true;
    request->reply.single_call = !parallel;
    /* A forced call has no text for a response_format to shape. */
    if (request->reply.tool_name || request->reply.tool_required) request->reply.json_schema = NULL;
    return json_object_set(variables, "tools", tools) == 0 || dnk_server_fail_memory(problem);
}
