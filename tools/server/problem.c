#include "server/problem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "server/text.h"

void dnk_server_problem_set(dnk_server_problem *problem, unsigned status, const char *code, const char *param,
                            const char *format, ...) {
    *problem = (dnk_server_problem){.status = status, .code = code};
    size_t used = 0;
    if (param) {
        snprintf(problem->param, sizeof problem->param, "%s", param);
        used = (size_t)snprintf(problem->message, sizeof problem->message, "%s: ", problem->param);
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem->message + used, sizeof problem->message - used, format, arguments);
    va_end(arguments);
}

bool dnk_server_check(dnk_status status, const dnk_error *err, const char *param, dnk_server_problem *problem) {
    if (status == DNK_OK) return true;
    if (status == DNK_OUT_OF_MEMORY) return dnk_server_fail(problem, 503, "out_of_memory", "%s", err->message);
    if (param && status == DNK_CONTEXT_FULL) {
        dnk_server_problem_set(problem, 400, "context_length_exceeded", param, "%s", err->message);
        return false;
    }
    if (param && status == DNK_UNSUPPORTED) return dnk_server_unsupported(problem, param, "%s", err->message);
    if (param && (status == DNK_INVALID_ARGUMENT || status == DNK_LIMIT_EXCEEDED || status == DNK_TEMPLATE_ERROR)) {
        return dnk_server_invalid(problem, param, "%s", err->message);
    }
    return dnk_server_fail(problem, 500, NULL, "%s", err->message);
}

static const char *type_of(unsigned status) {
    if (status == 429) return "rate_limit_error";
    return status >= 500 ? "server_error" : "invalid_request_error";
}

json_t *dnk_server_problem_json(const dnk_server_problem *problem) {
    const char *param = problem->param;
    return json_pack("{s{so ss so ss?}}", "error",                                                    //
                     "message", dnk_server_json_spelling(problem->message, strlen(problem->message)), //
                     "type", type_of(problem->status),                                                //
                     "param", *param ? dnk_server_json_spelling(param, strlen(param)) : json_null(),  //
                     "code", problem->code);
}
