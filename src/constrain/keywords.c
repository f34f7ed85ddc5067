/* The keywords of JSON Schema. One that no draft makes an assertion is an annotation, and has no row. */
#include <stdlib.h>

#include "base/size.h"
#include "constrain/compiler.h"

typedef enum form {
    REFUSED,
    ANYTHING,
    TYPE,
    TEXT,
    TEXTS,
    COUNT,
    NUMBER,
    BOUND,
    STEP,
    LIST,
    SCHEMA,
    SCHEMAS,
    ITEMS,
    SCHEMA_MAP,
    /* Refused, unless the value asserts nothing: */
    ONLY_FALSE,
    ONLY_ZERO,
    ONLY_ANY_NAME
} form;

static const char *const EXPECTED[] = {
    [TYPE] = "the name of a JSON type, or a list of them",
    [TEXT] = "a string",
    [TEXTS] = "a list of strings",
    [COUNT] = "a whole number, at least 0",
    [NUMBER] = "a number",
    [BOUND] = "a number",
    [STEP] = "a number above 0",
    [LIST] = "a list",
    [SCHEMA] = "a schema",
    [SCHEMAS] = "a list of one or more schemas",
    [ITEMS] = "a schema",
    [SCHEMA_MAP] = "an object whose values are schemas",
};

static const struct keyword {
    const char *name;
    form form;
    unsigned hint; /* The type that it speaks of. */
} KEYWORDS[] = {
    {"type", TYPE, 0},
    {"properties", SCHEMA_MAP, DNK_TYPE_OBJECT},
    {"required", TEXTS, DNK_TYPE_OBJECT},
    {"additionalProperties", SCHEMA, DNK_TYPE_OBJECT},
    {"items", ITEMS, DNK_TYPE_ARRAY},
    {"prefixItems", SCHEMAS, DNK_TYPE_ARRAY},
    {"additionalItems", SCHEMA, DNK_TYPE_ARRAY},
    {"minItems", COUNT, DNK_TYPE_ARRAY},
    {"maxItems", COUNT, DNK_TYPE_ARRAY},
    {"minLength", COUNT, DNK_TYPE_STRING},
    {"maxLength", COUNT, DNK_TYPE_STRING},
    {"pattern", TEXT, DNK_TYPE_STRING},
    {"format", TEXT, DNK_TYPE_STRING},
    {"minimum", NUMBER, DNK_TYPE_NUMBER},
    {"maximum", NUMBER, DNK_TYPE_NUMBER},
    {"exclusiveMinimum", BOUND, DNK_TYPE_NUMBER},
    {"exclusiveMaximum", BOUND, DNK_TYPE_NUMBER},
    {"multipleOf", STEP, DNK_TYPE_NUMBER},
    {"enum", LIST, 0},
    {"const", ANYTHING, 0},
    {"$ref", TEXT, 0},
    {"allOf", SCHEMAS, 0},
    {"anyOf", SCHEMAS, 0},
    {"oneOf", SCHEMAS, 0},
    {"uniqueItems", ONLY_FALSE, 0},
    {"minProperties", ONLY_ZERO, 0},
    {"propertyNames", ONLY_ANY_NAME, 0},
};

static const char *const UNSUPPORTED[] = {"not",
                                          "if",
                                          "then",
                                          "else",
                                          "contains",
                                          "minContains",
                                          "maxContains",
                                          "maxProperties",
                                          "patternProperties",
                                          "dependencies",
                                          "dependentRequired",
                                          "dependentSchemas",
                                          "unevaluatedItems",
                                          "unevaluatedProperties",
                                          "$dynamicRef",
                                          "$recursiveRef",
                                          "divisibleBy",
                                          "extends",
                                          "disallow"};

static struct keyword find_keyword(const char *name) {
    for (size_t i = 0; i < DNK_COUNT_OF(KEYWORDS); i++) {
        if (strcmp(KEYWORDS[i].name, name) == 0) return KEYWORDS[i];
    }
    for (size_t i = 0; i < DNK_COUNT_OF(UNSUPPORTED); i++) {
        if (strcmp(UNSUPPORTED[i], name) == 0) return (struct keyword){name, REFUSED, 0};
    }
    return (struct keyword){name, ANYTHING, 0};
}

unsigned dnk_keywords_types(const json_t *type) {
    static const char *const names[] = {"null", "boolean", "integer", "number", "string", "array", "object"};
    unsigned types = 0;
    for (size_t i = 0; i < (json_is_array(type) ? json_array_size(type) : 1); i++) {
        const char *name = dnk_json_text(json_is_array(type) ? json_array_get(type, i) : type);
        size_t k = 0;
        while (name && k < DNK_COUNT_OF(names) && strcmp(names[k], name) != 0) k++;
        if (!name || k == DNK_COUNT_OF(names)) return 0;
        types |= 1U << k;
    }
    return types & DNK_TYPE_FRACTION ? types | DNK_TYPE_WHOLE : types;
}

unsigned dnk_keywords_hints(const json_t *schema) {
    unsigned types = 0;
    for (size_t i = 0; i < DNK_COUNT_OF(KEYWORDS); i++) {
        if (KEYWORDS[i].hint && json_object_get(schema, KEYWORDS[i].name)) types |= KEYWORDS[i].hint;
    }
    return types;
}

const json_t *dnk_schema_term_get(dnk_schema_term term, const char *keyword) {
    return term.kind == DNK_TERM_EQUAL ? NULL : json_object_get(term.json, keyword);
}

void dnk_terms_counts(dnk_schema_terms terms, const char *min, const char *max, uint32_t *out_least,
                      uint32_t *out_most) {
    double least = 0;
    double most = DNK_NEVER - 1;
    for (size_t i = 0; i < terms.count; i++) {
        const json_t *low = dnk_schema_term_get(terms.items[i], min);
        const json_t *high = dnk_schema_term_get(terms.items[i], max);
        if (low && json_number_value(low) > least) least = json_number_value(low);
        if (high && json_number_value(high) < most) most = json_number_value(high);
    }
    *out_least = least < DNK_NEVER ? (uint32_t)least : DNK_NEVER;
    *out_most = (uint32_t)most;
}

static bool is_schema(const json_t *value) {
    return json_is_object(value) || json_is_boolean(value);
}

static bool has_form(const json_t *value, form expected);

static bool all_have_form(const json_t *container, form expected) {
    for (size_t i = 0; i < json_array_size(container); i++) {
        if (!has_form(json_array_get(container, i), expected)) return false;
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)container, key, value) {
        if (!has_form(value, expected)) return false;
    }
    return true;
}

static bool has_form(const json_t *value, form expected) {
    switch (expected) {
    case REFUSED: return false;
    case ANYTHING: return true;
    case TYPE: return dnk_keywords_types(value) != 0;
    case TEXT: return dnk_json_text(value) != NULL;
    case TEXTS: return json_is_array(value) && all_have_form(value, TEXT);
    case COUNT: return dnk_number_is_whole(value) && json_number_value(value) >= 0;
    case NUMBER: return json_is_number(value);
    case BOUND: return json_is_number(value) || json_is_boolean(value);
    case STEP: return json_number_value(value) > 0;
    case LIST: return json_is_array(value);
    case SCHEMA: return is_schema(value);
    case SCHEMAS: return json_array_size(value) > 0 && all_have_form(value, SCHEMA);
    case ITEMS: return is_schema(value) || (json_is_array(value) && all_have_form(value, SCHEMA));
    case SCHEMA_MAP: return json_is_object(value) && all_have_form(value, SCHEMA);
    case ONLY_FALSE: return json_is_false(value);
    case ONLY_ZERO: return json_is_number(value) && json_number_value(value) == 0;
    case ONLY_ANY_NAME:
        return json_is_true(value) ||
               (json_is_object(value) &&
                json_object_size(value) == (dnk_keywords_types(json_object_get(value, "type")) == DNK_TYPE_STRING));
    }
    return false;
}

/* Appends the JSON Pointer from `at` to `target`. */
static bool find_place(const json_t *at, const json_t *target, dnk_buffer *place) {
    if (at == target) return true;
    const size_t size = place->size;
    for (size_t i = 0; i < json_array_size(at); i++, place->size = size) {
        dnk_buffer_printf(place, "/%zu", i);
        if (find_place(json_array_get(at, i), target, place)) return true;
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)at, key, value) {
        dnk_buffer_append(place, "/", 1);
        for (const char *c = key; *c; c++) {
            const char *escape = *c == '~' ? "~0" : *c == '/' ? "~1" : NULL;
            dnk_buffer_append(place, escape ? escape : c, escape ? 2 : 1);
        }
        if (find_place(value, target, place)) return true;
        place->size = size;
    }
    return false;
}

dnk_status dnk_keywords_blame(dnk_compiler *compiler, dnk_status status, const json_t *schema, const char *keyword) {
    if (status == DNK_OK || status == DNK_OUT_OF_MEMORY) return status;
    dnk_buffer place = {0};
    find_place(compiler->root, schema, &place);
    dnk_error_prefix(compiler->err, "'%s' at #%.*s", keyword, DNK_STR_ARG(dnk_buffer_str(&place)));
    dnk_buffer_free(&place);
    return status;
}

/* An $id below the root would change what the references under it mean. */
static dnk_status check_base(dnk_compiler *compiler, const json_t *schema) {
    const char *id = json_string_value(json_object_get(schema, "$id"));
    if (!id || id[0] == '#' || schema == compiler->root) return DNK_OK;
    dnk_error_set(compiler->err, "this keyword is supported only at the root");
    return dnk_keywords_blame(compiler, DNK_UNSUPPORTED, schema, "$id");
}

dnk_status dnk_keywords_check(dnk_compiler *compiler, const json_t *schema) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)schema, name, value) {
        const form expected = find_keyword(name).form;
        const size_t size = expected == ANYTHING ? 0 : json_array_size(value) + json_object_size(value);
        DNK_TRY(dnk_compiler_spend(compiler, 4 * (DNK_LOOKUP_WORK + size)));
        if (has_form(value, expected)) continue;
        const dnk_status status =
            expected == REFUSED || expected >= ONLY_FALSE
                ? dnk_fail(compiler->err, DNK_UNSUPPORTED, "this keyword is not supported")
                : dnk_fail(compiler->err, DNK_INVALID_ARGUMENT, "it must be %s", EXPECTED[expected]);
        return dnk_keywords_blame(compiler, status, schema, name);
    }
    return check_base(compiler, schema);
}

dnk_status dnk_keywords_check_root(const json_t *schema, dnk_error *err) {
    static const char *const wrappers[] = {"schema", "json_schema", "parameters", "input_schema", "inputSchema"};
    for (size_t i = 0; i < DNK_COUNT_OF(KEYWORDS); i++) {
        if (json_object_get(schema, KEYWORDS[i].name)) return DNK_OK;
    }
    for (size_t i = 0; i < DNK_COUNT_OF(wrappers); i++) {
        if (!json_is_object(json_object_get(schema, wrappers[i]))) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "it has no keyword of a schema; give what is under '%s' instead",
                        wrappers[i]);
    }
    return DNK_OK;
}

static void decode_percents(char *text) {
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (in[0] == '%' && strspn(in + 1, "0123456789abcdefABCDEF") >= 2 && (in[1] != '0' || in[2] != '0')) {
            *out++ = (char)strtol((const char[]){in[1], in[2], '\0'}, NULL, 16);
            in += 2;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
}

/* Follows the segment after the slash at *pointer, and moves past it. Overwrites it. */
static const json_t *descend(const json_t *from, char **pointer) {
    char *name = *pointer;
    char *out = name;
    char *in = name + 1;
    for (; *in && *in != '/'; in++) {
        const bool escaped = in[0] == '~' && (in[1] == '0' || in[1] == '1');
        *out++ = (char)(!escaped ? *in : *++in == '0' ? '~' : '/');
    }
    *out = '\0';
    *pointer = in;
    if (!json_is_array(from)) return json_object_get(from, name);
    return *name && !name[strspn(name, "0123456789")] ? json_array_get(from, strtoul(name, NULL, 10)) : NULL;
}

dnk_status dnk_keywords_resolve(dnk_compiler *compiler, const json_t *schema, const json_t **out_target) {
    const char *reference = json_string_value(json_object_get(schema, "$ref"));
    DNK_TRY(dnk_compiler_spend(compiler, 4 * strlen(reference)));
    if (reference[0] != '#' || (reference[1] && reference[1] != '/')) {
        dnk_error_set(compiler->err, "'%.200s' is not supported: a reference must be # or start with #/", reference);
        return dnk_keywords_blame(compiler, DNK_UNSUPPORTED, schema, "$ref");
    }
    char *pointer = dnk_arena_string(&compiler->scratch, dnk_str_of(reference + 1));
    if (!pointer) return dnk_fail_memory(compiler->err);
    decode_percents(pointer);
    for (*out_target = compiler->root; *pointer; *out_target = descend(*out_target, &pointer)) {
        DNK_TRY(check_base(compiler, *out_target));
    }
    if (is_schema(*out_target)) return DNK_OK;
    dnk_error_set(compiler->err, "there is no schema at '%.200s'", reference);
    return dnk_keywords_blame(compiler, DNK_INVALID_ARGUMENT, schema, "$ref");
}
