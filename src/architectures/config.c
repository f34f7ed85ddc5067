#include "architectures/config.h"

#include <float.h>
#include <math.h>

bool dnk_config_has(dnk_config config, const char *key) {
    const json_t *value = json_object_get(config.json, key);
    return value && !json_is_null(value);
}

const json_t *dnk_config_get(dnk_config config, const char *key, json_type type) {
    static const char *const descriptions[JSON_NULL + 1] = {[JSON_OBJECT] = "an object",
                                                            [JSON_ARRAY] = "a list",
                                                            [JSON_STRING] = "a string",
                                                            [JSON_REAL] = "a number",
                                                            [JSON_TRUE] = "true or false"};
    const json_t *value = json_object_get(config.json, key);
    if (!value || json_is_null(value)) return NULL;
    const json_type actual = json_is_number(value) ? JSON_REAL : json_is_boolean(value) ? JSON_TRUE : value->type;
    if (actual == type) return value;
    dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "%s must be %s, not %s", key, descriptions[type],
                   descriptions[actual]);
    return NULL;
}

bool dnk_config_flag(dnk_config config, const char *key, bool fallback) {
    const json_t *value = dnk_config_get(config, key, JSON_TRUE);
    return value ? json_is_true(value) : fallback;
}

dnk_str dnk_config_text(dnk_config config, const char *key, const char *fallback) {
    const json_t *value = dnk_config_get(config, key, JSON_STRING);
    return value ? dnk_config_string_of(value) : dnk_str_of(fallback);
}

dnk_config dnk_config_section(dnk_config config, const char *key) {
    return (dnk_config){dnk_config_get(config, key, JSON_OBJECT), config.graph};
}

size_t dnk_config_size(dnk_config config, const char *key, size_t fallback, size_t least, size_t limit) {
    const json_t *value = dnk_config_get(config, key, JSON_REAL);
    const double number = value ? json_number_value(value) : (double)fallback;
    if (number < (double)least || number != floor(number)) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "%s is %.10g, but must be a whole number of at least %zu", key,
                       number, least);
    } else if (number > (double)limit) {
        dnk_graph_fail(config.graph, DNK_LIMIT_EXCEEDED, "%s is %.10g, over the limit of %zu", key, number, limit);
    } else {
        return (size_t)number;
    }
    return fallback;
}

double dnk_config_number(dnk_config config, const char *key, double fallback) {
    const json_t *value = dnk_config_get(config, key, JSON_REAL);
    if (!value) return fallback;
    const double number = json_number_value(value);
    if (number >= 0 && number <= FLT_MAX) return number;
    dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "%s is %g, which is %s", key, number,
                   number < 0 ? "negative" : "too large");
    return fallback;
}

void dnk_config_expect_flag(dnk_config config, const char *key, bool expected) {
    if (dnk_config_flag(config, key, expected) == expected) return;
    dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "%s is %s, which is not supported", key, expected ? "false" : "true");
}

void dnk_config_refuse(dnk_config config, const char *key) {
    if (dnk_config_has(config, key)) dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "%s is not supported", key);
}
