/* Why a request fails, as the API reports it. A function that takes a problem returns false once it has filled it. */
#ifndef DNK_SERVER_PROBLEM_H
#define DNK_SERVER_PROBLEM_H

#include <dunnock/dunnock.h>

#include <jansson.h>

typedef struct dnk_server_problem {
    unsigned status;  /* Of HTTP. 0: there is no problem. */
    const char *code; /* Static; may be NULL. */
    char param[96];   /* May be empty. */
    char message[768];
} dnk_server_problem;

/* A `param` that is not NULL also starts the message. */
void dnk_server_problem_set(dnk_server_problem *problem, unsigned status, const char *code, const char *param,
                            const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Macros, so that static analysis sees what comes back. */
#define dnk_server_fail(problem, status, code, ...) \
    (dnk_server_problem_set((problem), (status), (code), NULL, __VA_ARGS__), false)
#define dnk_server_fail_memory(problem) dnk_server_fail((problem), 503, "out_of_memory", "out of memory")
#define dnk_server_invalid(problem, param, ...) \
    (dnk_server_problem_set((problem), 400, "invalid_value", (param), __VA_ARGS__), false)
#define dnk_server_unsupported(problem, param, ...) \
    (dnk_server_problem_set((problem), 400, "unsupported_parameter", (param), __VA_ARGS__), false)

/* Whether a call of the library succeeded. What the request can have caused is blamed on `param`, unless NULL. */
bool dnk_server_check(dnk_status status, const dnk_error *err, const char *param, dnk_server_problem *problem);

/* The body of an error. NULL without memory. */
json_t *dnk_server_problem_json(const dnk_server_problem *problem);

#endif
