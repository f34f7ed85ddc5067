/* The one place where JSON text becomes a Jansson tree. */
#ifndef DNK_FORMATS_JSON_H
#define DNK_FORMATS_JSON_H

#include <jansson.h>

#include "base/buffer.h"

enum { DNK_JSON_CONFIG_BYTES = 64 << 20 }; /* The limit for config.json and its like. */
enum { DNK_JSON_MAX_NESTING = 128 };

/* Skips a byte-order mark, and allows \u0000 in values. `flags` may hold Jansson's JSON_REJECT_DUPLICATES,
 * JSON_DECODE_ANY and JSON_DECODE_INT_AS_REAL. Bad text gives DNK_INVALID_MODEL with its line and column. Release *out
 * with json_decref. */
dnk_status dnk_json_parse(dnk_bytes text, size_t flags, json_t **out, dnk_error *err);

/* The same, with the limit of DNK_JSON_MAX_NESTING that a model's files and a chat have. */
dnk_status dnk_json_parse_limited(dnk_bytes text, size_t flags, json_t **out, dnk_error *err);

enum { DNK_JSON_CAP_KEYS = 2 };

/* A limit on the items of one list or object. */
typedef struct dnk_json_cap {
    const char *what; /* For the error. NULL ends a list of caps. */
    size_t limit;
    const char *path[DNK_JSON_CAP_KEYS]; /* The keys that lead there from the root. */
    bool is_object;
    const char *uncounted; /* A key of the object that is no item. */
} dnk_json_cap;

/* Gives DNK_LIMIT_EXCEEDED without taking any memory. It misses a path that is spelled with escapes, so a reader
 * still checks its tree. `caps` may be NULL. */
dnk_status dnk_json_check_caps(dnk_bytes bytes, const dnk_json_cap *caps, dnk_error *err);

/* Reads the object in FOLDER/NAME; errors name the file. DNK_NOT_FOUND if it is absent. */
dnk_status dnk_json_load(const char *folder, const char *name, uint64_t limit, size_t flags, json_t **out,
                         dnk_error *err);
dnk_status dnk_json_load_capped(const char *folder, const char *name, uint64_t limit, size_t flags,
                                const dnk_json_cap *caps, json_t **out, dnk_error *err);

/* The text of a string that holds no NUL. NULL for any other value, and for NULL. */
const char *dnk_json_text(const json_t *value);

/* Whether the text is UTF-8. Jansson gives NULL both for one that is not and when memory runs out. */
bool dnk_json_can_hold(dnk_str text);

/* False unless the value is an integer that a size_t holds. */
bool dnk_json_size(const json_t *value, size_t *out);

/* Appends a value as compact text, with its keys in order. False when memory runs out. */
bool dnk_json_write(const json_t *value, dnk_buffer *out);

/* Each takes over both values, and gives the first, or NULL if either is. So one check at the end covers a tree. */
json_t *dnk_json_with(json_t *object, const char *key, json_t *value);
json_t *dnk_json_followed_by(json_t *array, json_t *value);

/* Shares the values. NULL when memory runs out, where json_copy would leave members out. */
json_t *dnk_json_copy_object(json_t *object);

/* An array of the lines of some notes. NULL when memory runs out. */
json_t *dnk_json_lines(const char *text);

/* Writes FOLDER/NAME for people to read, with digits enough to give back any float. NULL means that memory ran out. */
dnk_status dnk_json_save(const char *folder, const char *name, const json_t *value, dnk_error *err);

#endif
