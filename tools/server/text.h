/* Bytes that grow. A zeroed one is empty. A failed allocation is remembered, so a writer checks once, at its end. */
#ifndef DNK_SERVER_TEXT_H
#define DNK_SERVER_TEXT_H

#include <jansson.h>
#include <stdbool.h>

typedef struct dnk_server_text {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} dnk_server_text;

void dnk_server_text_free(dnk_server_text *text);
void dnk_server_text_add(dnk_server_text *text, const char *data, size_t size);
void dnk_server_text_add_string(dnk_server_text *text, const char *string);

/* Writes the value on one line, and releases it. NULL counts as a failed allocation. */
void dnk_server_text_add_json(dnk_server_text *text, json_t *value);

/* The same, as a server-sent event. */
void dnk_server_text_add_event(dnk_server_text *text, json_t *value);

/* A JSON string of the text, which is UTF-8. NULL if an allocation has failed. */
json_t *dnk_server_text_json(const dnk_server_text *text);

/* Bytes as a JSON string. Unless they are UTF-8, those past ASCII are spelled \xNN. */
json_t *dnk_server_json_spelling(const char *bytes, size_t size);

#endif
