#include "api/tooling.h"
#include "formats/json.h"

dnk_status dnk_tool_json_parse(const char *text, size_t size, json_t **out, dnk_error *err) {
    return dnk_json_parse((dnk_bytes){(const uint8_t *)text, size}, JSON_DECODE_ANY, out, err);
}

static int append(const char *text, size_t size, void *buffer) {
    return dnk_buffer_append(buffer, text, size) ? 0 : -1;
}

char *dnk_tool_json_text(const json_t *value, size_t flags) {
    dnk_buffer text = {0};
    if (json_dump_callback(value, append, &text, flags) != 0 || text.failed) dnk_buffer_free(&text);
    return text.data;
}

bool dnk_tool_json_can_hold(const char *text, size_t size) {
    return dnk_json_can_hold((dnk_str){text, size});
}
