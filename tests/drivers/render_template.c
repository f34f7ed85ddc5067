/* Renders the templates that standard input asks for, one JSON object a line: {"template": ..., "variables": {...}}.
 * Each gets a line of output: {"text": ...} or {"error": ..., "limit": whether a budget ran out}. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/json.h"
#include "template/template.h"

static json_t *answer(const json_t *request) {
    const json_t *source = json_object_get(request, "template");
    dnk_template *compiled = NULL;
    dnk_buffer text = {0};
    dnk_error err;
    dnk_status status =
        dnk_template_compile((dnk_str){json_string_value(source), json_string_length(source)}, &compiled, &err);
    if (status == DNK_OK) status = dnk_template_render(compiled, json_object_get(request, "variables"), &text, &err);
    json_t *reply = status == DNK_OK
                        ? json_pack("{s:s%}", "text", dnk_buffer_str(&text).data, text.size)
                        : json_pack("{s:s, s:b}", "error", err.message, "limit", status == DNK_LIMIT_EXCEEDED);
    dnk_buffer_free(&text);
    dnk_template_destroy(compiled);
    return reply;
}

int main(void) {
    setlocale(LC_ALL, ""); /* As a host application might. */
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    for (ssize_t size = 0; ok && (size = getline(&line, &capacity, stdin)) > 0;) {
        json_t *request = NULL;
        dnk_error err = {"cannot write the answer as JSON"};
        ok = dnk_json_parse((dnk_bytes){(const uint8_t *)line, (size_t)size}, 0, &request, &err) == DNK_OK;
        json_t *reply = ok ? answer(request) : NULL;
        ok = reply && json_dumpf(reply, stdout, JSON_ENSURE_ASCII) == 0 && puts("") >= 0;
        if (!ok) fprintf(stderr, "%s\n", err.message);
        json_decref(reply);
        json_decref(request);
    }
    free(line);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
