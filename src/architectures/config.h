/* Typed reading of a model's configuration. A key that is absent or null gives the fallback. So does a bad value,
 * which also fails the graph with a message that names the key; a reader checks dnk_graph_status once. */
#ifndef DNK_ARCHITECTURES_CONFIG_H
#define DNK_ARCHITECTURES_CONFIG_H

#include <jansson.h>

#include "graph/graph.h"

typedef struct dnk_config {
    const json_t *json; /* An object, or NULL for an empty one. */
    dnk_graph *graph;
} dnk_config;

/* The value, or NULL if it is absent, null or of another type. JSON_REAL takes integers too; JSON_TRUE, false. */
const json_t *dnk_config_get(dnk_config config, const char *key, json_type type);

bool dnk_config_has(dnk_config config, const char *key);
bool dnk_config_flag(dnk_config config, const char *key, bool fallback);
dnk_str dnk_config_text(dnk_config config, const char *key, const char *fallback);
dnk_config dnk_config_section(dnk_config config, const char *key);

/* A whole number from `least` to `limit`. */
size_t dnk_config_size(dnk_config config, const char *key, size_t fallback, size_t least, size_t limit);

/* A number that is not negative, and that a float holds. */
double dnk_config_number(dnk_config config, const char *key, double fallback);

/* Fails the graph unless a flag is absent or has the one value that is implemented. */
void dnk_config_expect_flag(dnk_config config, const char *key, bool expected);

/* Fails the graph if the key has a value. */
void dnk_config_refuse(dnk_config config, const char *key);

static inline dnk_str dnk_config_string_of(const json_t *value) {
    return json_is_string(value) ? (dnk_str){json_string_value(value), json_string_length(value)} : dnk_str_of("");
}

#endif
