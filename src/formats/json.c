#include "formats/json.h"

#include <utf8proc.h>

#include "formats/placeholder.h"
#include "platform/file.h"

dnk_status dnk_json_load(const char *folder, const char *name, uint64_t limit, size_t flags, json_t **out,
                         dnk_error *err) {
    return dnk_json_load_capped(folder, name, limit, flags, NULL, out, err);
}

dnk_status dnk_json_load_capped(const char *folder, const char *name, uint64_t limit, size_t flags,
                                const dnk_json_cap *caps, json_t **out, dnk_error *err) {
    *out = NULL;
    dnk_path path;
    dnk_bytes file;
    DNK_TRY(dnk_path_join(folder, name, &path, err));
    DNK_TRY(dnk_file_map(path.text, limit, &file, err));
    dnk_status status = dnk_refuse_placeholder(file, err);
    if (status == DNK_OK) status = dnk_json_check_caps(file, caps, err);
    if (status == DNK_OK) status = dnk_json_parse_limited(file, flags, out, err);
    dnk_file_unmap(file);
    if (status == DNK_OK && !json_is_object(*out)) {
        json_decref(*out);
        *out = NULL;
        status = dnk_fail(err, DNK_INVALID_MODEL, "expected a JSON object");
    }
    return dnk_annotate(err, status, "%s", path.text);
}

const char *dnk_json_text(const json_t *value) {
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

bool dnk_json_can_hold(dnk_str text) {
    return utf8proc_decompose((const uint8_t *)text.data, (ptrdiff_t)text.size, NULL, 0, 0) >= 0;
}

bool dnk_json_size(const json_t *value, size_t *out) {
    const json_int_t number = json_integer_value(value);
    *out = (size_t)number;
    return json_is_integer(value) && number >= 0 && (json_int_t)*out == number;
}

static int append_text(const char *text, size_t size, void *buffer) {
    return dnk_buffer_append(buffer, text, size) ? 0 : -1;
}

bool dnk_json_write(const json_t *value, dnk_buffer *out) {
    return json_dump_callback(value, append_text, out, JSON_COMPACT | JSON_ENCODE_ANY) == 0 && !out->failed;
}

json_t *dnk_json_with(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

json_t *dnk_json_followed_by(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) == 0) return array;
    json_decref(array);
    return NULL;
}

json_t *dnk_json_copy_object(json_t *object) {
    json_t *copy = json_object();
    if (json_object_update(copy, object) == 0) return copy;
    json_decref(copy);
    return NULL;
}

/* A note may quote a name that is not UTF-8, which an error's message never keeps. */
json_t *dnk_json_lines(const char *text) {
    json_t *lines = json_array();
    for (; *text; text += *text == '\n') {
        const size_t length = strcspn(text, "\n");
        dnk_error clean;
        dnk_error_set(&clean, "%.*s", (int)length, text);
        lines = dnk_json_followed_by(lines, json_string(clean.message));
        text += length;
    }
    return lines;
}

dnk_status dnk_json_save(const char *folder, const char *name, const json_t *value, dnk_error *err) {
    dnk_path path;
    DNK_TRY(dnk_path_join(folder, name, &path, err));
    dnk_buffer text = {0};
    const bool dumped = json_dump_callback(value, append_text, &text, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) == 0;
    const dnk_status status =
        dumped && !text.failed ? dnk_file_save(path.text, dnk_buffer_bytes(&text), err) : dnk_fail_memory(err);
    dnk_buffer_free(&text);
    return status;
}
