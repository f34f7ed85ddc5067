/* GGUF's keys as JSON, so that they are read and checked as those of a config.json are. */
#include <math.h>

#include "formats/json.h"
#include "import/gguf/gguf.h"

enum { MAX_LISTS = 64 }; /* No model has a tenth as many; each can take far more memory here than in the file. */

/* What JSON cannot hold becomes an object, which no setting accepts. NULL when memory runs out. */
static json_t *item_of(const dnk_gguf_value *value, size_t index) {
    int64_t integer = 0;
    double number = 0;
    if (dnk_gguf_integer_at(value, index, &integer)) {
        return value->kind == DNK_GGUF_BOOL ? json_boolean(integer) : json_integer(integer);
    }
    if (dnk_gguf_number_at(value, index, &number)) return isfinite(number) ? json_real(number) : json_object();
    if (value->count == 1) {
        dnk_bytes items = value->items;
        const dnk_str text = dnk_gguf_next_string(&items);
        if (dnk_json_can_hold(text)) return json_stringn_nocheck(text.data, text.size);
    }
    return json_object();
}

static bool repeats(const dnk_gguf_value *value) {
    const size_t size = value->items.size / value->count;
    return memcmp(value->items.data, value->items.data + size, value->items.size - size) == 0;
}

/* Flags stay a list, since they say which layers have a trait. */
static json_t *json_of(const dnk_gguf_value *value) {
    if (!value->is_array) return item_of(value, 0);
    if (value->count == 0 || value->count > DNK_MAX_LAYERS || value->kind == DNK_GGUF_STRING) return json_object();
    if (value->kind != DNK_GGUF_BOOL && repeats(value)) return item_of(value, 0);
    json_t *list = json_array();
    for (size_t i = 0; i < value->count; i++) list = dnk_json_followed_by(list, item_of(value, i));
    return list;
}

json_t *dnk_gguf_config(const dnk_gguf *file, dnk_str architecture) {
    json_t *config = json_object();
    size_t lists = 0;
    for (size_t i = 0; i < file->value_count && config; i++) {
        const dnk_gguf_value *value = &file->values[i];
        const dnk_str key = value->key;
        const size_t start = architecture.size + 1;
        if (key.size <= start || memcmp(key.data, architecture.data, start - 1) != 0 || key.data[start - 1] != '.') {
            continue;
        }
        json_t *json = value->is_array && ++lists > MAX_LISTS ? json_object() : json_of(value);
        if (json_object_setn_new_nocheck(config, key.data + start, key.size - start, json) == 0) continue;
        json_decref(config);
        config = NULL;
    }
    return config;
}
