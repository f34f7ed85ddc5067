/* Usage: tokenize MODEL < REQUESTS
 *
 * Answers a JSON list of requests with a list of {"ids", "text"} or {"status", "error"}, through the public API.
 * A request is {"encode": TEXT, "flags": N}, {"decode": IDS} or
 * {"chat": JSON_TEXT, "parse_special": B, "template": T, "fit_tools": B}.
 * {"ends": true} gives the end-of-turn ids, which only the library's own code can ask for.
 */
#include <dunnock/dunnock.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/tokenizer.h"

typedef struct result {
    int32_t *ids;
    size_t count;
    char *text;
    size_t size;
} result;

static dnk_status decode(const dnk_tokenizer *tokenizer, const json_t *list, result *out, dnk_error *err) {
    const size_t count = json_array_size(list);
    int32_t *ids = calloc(count + 1, sizeof *ids);
    if (!ids) abort();
    for (size_t i = 0; i < count; i++) ids[i] = (int32_t)json_integer_value(json_array_get(list, i));
    const dnk_status status = dnk_tokenizer_decode(tokenizer, ids, count, &out->text, &out->size, err);
    free(ids);
    return status;
}

static dnk_status list_ends(const dnk_tokenizer *tokenizer, result *out) {
    const int32_t *ids = dnk_text_end_ids(tokenizer, &out->count);
    out->ids = calloc(out->count + 1, sizeof *ids);
    if (!out->ids) abort();
    memcpy(out->ids, ids, out->count * sizeof *ids);
    return DNK_OK;
}

static dnk_status perform(const dnk_tokenizer *tokenizer, const json_t *request, result *out, dnk_error *err) {
    const json_t *text = json_object_get(request, "encode"), *ids = json_object_get(request, "decode");
    if (json_object_get(request, "ends")) return list_ends(tokenizer, out);
    if (ids) return decode(tokenizer, ids, out, err);
    if (text) {
        const uint32_t flags = (uint32_t)json_integer_value(json_object_get(request, "flags"));
        return dnk_tokenizer_encode(tokenizer, json_string_value(text), json_string_length(text), flags, &out->ids,
                                    &out->count, err);
    }
    const dnk_chat chat = {.struct_size = sizeof chat,
                           .parse_special = json_is_true(json_object_get(request, "parse_special")),
                           .json = json_string_value(json_object_get(request, "chat")),
                           .template_source = json_string_value(json_object_get(request, "template")),
                           .fit_tools = json_is_true(json_object_get(request, "fit_tools"))};
    return dnk_tokenizer_encode_chat(tokenizer, &chat, &out->ids, &out->count, &out->text, &out->size, err);
}

static void answer(const dnk_tokenizer *tokenizer, const json_t *request) {
    result out = {0};
    dnk_error err;
    const dnk_status status = perform(tokenizer, request, &out, &err);
    json_t *text = status == DNK_OK ? json_stringn(out.text ? out.text : "", out.size) : json_string(err.message);
    if (!text) abort(); /* The library returned invalid UTF-8. */
    if (status == DNK_OK) {
        printf("{\"ids\": [");
        for (size_t i = 0; i < out.count; i++) printf(i > 0 ? ",%d" : "%d", (int)out.ids[i]);
        printf("], \"text\": ");
    } else {
        printf("{\"status\": %d, \"error\": ", (int)status);
    }
    json_dumpf(text, stdout, JSON_ENCODE_ANY);
    printf("}");
    json_decref(text);
    dnk_free(out.ids);
    dnk_free(out.text);
}

int main(int argc, char **argv) {
    dnk_tokenizer *tokenizer = NULL;
    dnk_error err;
    if (argc != 2) return 2;
    if (dnk_tokenizer_open(argv[1], &tokenizer, &err) != DNK_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    json_t *requests = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
    if (!requests) abort();
    printf("[");
    for (size_t i = 0; i < json_array_size(requests); i++) {
        if (i > 0) printf(",");
        answer(tokenizer, json_array_get(requests, i));
    }
    printf("]\n");
    json_decref(requests);
    dnk_tokenizer_close(tokenizer);
    return 0;
}
