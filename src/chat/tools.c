#include "chat/tools.h"

#include <stdlib.h>

#include "base/size.h"
#include "chat/json_scan.h"

static dnk_status add_tool(dnk_tools *tools, json_t *entry, dnk_error *err) {
    json_t *function = json_object_get(entry, "function");
    if (!json_is_object(function)) function = entry;
    const char *name = dnk_json_text(json_object_get(function, "name"));
    if (!name || !*name) return dnk_fail(err, DNK_INVALID_ARGUMENT, "tool %zu needs a name", tools->count);
    if (dnk_tools_find(tools, dnk_str_of(name))) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "two tools are named '%s'", name);
    }
    json_t *parameters = json_object_get(function, "parameters");
    if (json_is_null(parameters)) parameters = NULL;
    if (parameters && !json_is_object(parameters)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the parameters of the tool '%s' must be a schema object", name);
    }
    tools->items[tools->count++] = (dnk_tool){dnk_str_of(name), parameters};
    return DNK_OK;
}

dnk_status dnk_tools_read(json_t *list, dnk_tools *out, dnk_error *err) {
    *out = (dnk_tools){.list = json_incref(list), .items = calloc(json_array_size(list) + 1, sizeof *out->items)};
    if (!out->items) return dnk_fail_memory(err);
    for (size_t i = 0; i < json_array_size(list); i++) DNK_TRY(add_tool(out, json_array_get(list, i), err));
    return DNK_OK;
}

void dnk_tools_free(dnk_tools *tools) {
    json_decref(tools->list);
    free(tools->items);
}

const dnk_tool *dnk_tools_find(const dnk_tools *tools, dnk_str name) {
    for (size_t i = 0; i < tools->count; i++) {
        if (dnk_str_equal(tools->items[i].name, name)) return &tools->items[i];
    }
    return NULL;
}

enum { STRING = 1, NUMBER = 2, BOOLEAN = 4, NOTHING = 8, ARRAY = 16, OBJECT = 32, ANY = 63 };

/* References may form a cycle, so a search visits no more schemas than this. */
enum { MOST_VISITS = 256 };

static unsigned kind_named(const json_t *type) {
    static const struct {
        const char *name;
        unsigned kind;
    } kinds[] = {{"string", STRING}, {"number", NUMBER}, {"integer", NUMBER}, {"boolean", BOOLEAN},
                 {"null", NOTHING},  {"array", ARRAY},   {"object", OBJECT}};
    const char *name = dnk_json_text(type);
    for (size_t i = 0; name && i < DNK_COUNT_OF(kinds); i++) {
        if (strcmp(name, kinds[i].name) == 0) return kinds[i].kind;
    }
    return ANY;
}

static unsigned kind_of(const json_t *value) {
    if (json_is_string(value)) return STRING;
    if (json_is_number(value)) return NUMBER;
    if (json_is_boolean(value)) return BOOLEAN;
    if (json_is_null(value)) return NOTHING;
    return json_is_array(value) ? ARRAY : OBJECT;
}

static unsigned kind_spelled(char first) {
    switch (first) {
    case '"': return STRING;
    case 't':
    case 'f': return BOOLEAN;
    case 'n': return NOTHING;
    case '[': return ARRAY;
    case '{': return OBJECT;
    default: return NUMBER;
    }
}

/* What a schema's $ref names, if that is a member of the root or of its members. */
static json_t *referent(json_t *root, const json_t *schema) {
    const char *path = dnk_json_text(json_object_get(schema, "$ref"));
    if (!path || *path++ != '#') return NULL;
    while (*path == '/') {
        const size_t size = strcspn(++path, "/");
        root = json_object_getn(root, path, size);
        path += size;
    }
    return root;
}

static unsigned kinds_allowed(json_t *root, const json_t *schema, size_t *visits) {
    if (!json_is_object(schema) || ++*visits > MOST_VISITS) return ANY;
    unsigned kinds = 0;
    const json_t *type = json_object_get(schema, "type");
    if (json_is_string(type)) return kind_named(type);
    for (size_t i = 0; i < json_array_size(type); i++) kinds |= kind_named(json_array_get(type, i));
    const json_t *values = json_object_get(schema, "enum");
    for (size_t i = 0; i < json_array_size(values); i++) kinds |= kind_of(json_array_get(values, i));
    if (json_object_get(schema, "const")) kinds |= kind_of(json_object_get(schema, "const"));
    if (kinds) return kinds;

    static const char *const lists[] = {"anyOf", "oneOf", "allOf"};
    for (size_t i = 0; i < DNK_COUNT_OF(lists); i++) {
        const json_t *list = json_object_get(schema, lists[i]);
        for (size_t j = 0; j < json_array_size(list); j++) {
            kinds |= kinds_allowed(root, json_array_get(list, j), visits);
        }
    }
    return kinds ? kinds : kinds_allowed(root, referent(root, schema), visits);
}

/* Templates print these as Python does, and models have learnt that. */
static dnk_str from_python(dnk_str word) {
    if (dnk_str_is(word, "True")) return dnk_str_of("true");
    if (dnk_str_is(word, "False")) return dnk_str_of("false");
    return dnk_str_is(word, "None") ? dnk_str_of("null") : word;
}

void dnk_tool_write_value(const dnk_tool *tool, const char *parameter, dnk_str value, dnk_buffer *out) {
    json_t *root = tool->parameters;
    const json_t *object = json_object_get(root, "properties") ? root : referent(root, root);
    const json_t *schema = json_object_get(json_object_get(object, "properties"), parameter);
    if (!schema) schema = json_object_get(object, "additionalProperties");
    size_t visits = 0;
    const unsigned kinds = kinds_allowed(root, schema, &visits) & ~(unsigned)STRING;
    const dnk_str spelled = from_python(dnk_trim_blanks(value));
    if (spelled.size && (kinds & kind_spelled(spelled.data[0])) && dnk_json_is_value(spelled)) {
        dnk_buffer_append(out, spelled.data, spelled.size);
    } else {
        dnk_json_quote(value, out);
    }
}
