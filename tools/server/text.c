#include "server/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/tooling.h"

enum { FLOAT_DIGITS = 9 };

void dnk_server_text_free(dnk_server_text *text) {
    free(text->data);
    *text = (dnk_server_text){0};
}

void dnk_server_text_add(dnk_server_text *text, const char *data, size_t size) {
    if (text->failed || size == 0) return;
    if (size > text->capacity - text->size) {
        const size_t capacity = text->capacity + (size > text->capacity ? size : text->capacity);
        char *grown = capacity > text->capacity ? realloc(text->data, capacity) : NULL;
        text->failed = !grown;
        if (!grown) return;
        text->data = grown;
        text->capacity = capacity;
    }
    memcpy(text->data + text->size, data, size);
    text->size += size;
}

void dnk_server_text_add_string(dnk_server_text *text, const char *string) {
    dnk_server_text_add(text, string, strlen(string));
}

static int add_dumped(const char *data, size_t size, void *text) {
    dnk_server_text_add(text, data, size);
    return 0;
}

void dnk_server_text_add_json(dnk_server_text *text, json_t *value) {
    const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(FLOAT_DIGITS);
    if (!value || json_dump_callback(value, add_dumped, text, flags) != 0) text->failed = true;
    json_decref(value);
}

void dnk_server_text_add_event(dnk_server_text *text, json_t *value) {
    dnk_server_text_add_string(text, "data: ");
    dnk_server_text_add_json(text, value);
    dnk_server_text_add_string(text, "\n\n");
}

json_t *dnk_server_text_json(const dnk_server_text *text) {
    return text->failed ? NULL : json_stringn(text->data ? text->data : "", text->size);
}

json_t *dnk_server_json_spelling(const char *bytes, size_t size) {
    if (dnk_tool_json_can_hold(bytes, size)) return json_stringn(bytes, size);
    dnk_server_text spelled = {0};
    for (size_t i = 0; i < size; i++) {
        const unsigned char byte = (unsigned char)bytes[i];
        char escape[sizeof "\\xff"];
        snprintf(escape, sizeof escape, "\\x%02x", byte);
        dnk_server_text_add(&spelled, byte < 0x80 ? bytes + i : escape, byte < 0x80 ? 1 : sizeof escape - 1);
    }
    json_t *string = dnk_server_text_json(&spelled);
    dnk_server_text_free(&spelled);
    return string;
}
