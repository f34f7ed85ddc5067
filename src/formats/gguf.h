/* One GGUF file: typed metadata, a table of tensors, then their data. Nothing is copied, and nothing need be aligned.
 */
#ifndef DNK_FORMATS_GGUF_H
#define DNK_FORMATS_GGUF_H

#include "base/map.h"
#include "base/status.h"

enum {
    DNK_GGUF_MAX_KEYS = 1 << 16,
    DNK_GGUF_MAX_STRING = 64 << 20,
    DNK_GGUF_MAX_ITEMS = 1 << 24,
    DNK_GGUF_MAX_TENSORS = 1 << 20,
    DNK_GGUF_MAX_RANK = 4
};

/* The file's own numbering. */
typedef enum dnk_gguf_kind {
    DNK_GGUF_U8,
    DNK_GGUF_I8,
    DNK_GGUF_U16,
    DNK_GGUF_I16,
    DNK_GGUF_U32,
    DNK_GGUF_I32,
    DNK_GGUF_F32,
    DNK_GGUF_BOOL,
    DNK_GGUF_STRING,
    DNK_GGUF_ARRAY,
    DNK_GGUF_U64,
    DNK_GGUF_I64,
    DNK_GGUF_F64,
    DNK_GGUF_KIND_COUNT
} dnk_gguf_kind;

/* A single value is read like an array of one. */
typedef struct dnk_gguf_value {
    dnk_str key;
    dnk_gguf_kind kind; /* Of the items, so never DNK_GGUF_ARRAY. */
    bool is_array;
    size_t count;
    dnk_bytes items;
} dnk_gguf_value;

typedef struct dnk_gguf_tensor {
    dnk_str name;
    uint32_t type; /* For dnk_ggml_type_find. */
    size_t rank;
    size_t dims[DNK_GGUF_MAX_RANK]; /* Outermost first, which is the reverse of the file's order. */
    uint64_t offset;                /* In `data`. Aligned, but not yet compared with its size. */
} dnk_gguf_tensor;

typedef struct dnk_gguf {
    dnk_gguf_value *values;
    size_t value_count;
    dnk_gguf_tensor *tensors;
    size_t tensor_count;
    dnk_bytes data;
    dnk_map by_key;
} dnk_gguf;

/* Whether the file starts as a GGUF of any version does. */
bool dnk_gguf_is(dnk_bytes file);

/* Validates the metadata and the table, and does not look at the data. Borrows `file`. */
dnk_status dnk_gguf_open(dnk_bytes file, dnk_gguf *out, dnk_error *err);

/* Accepts a zeroed struct, which is also what a failed open leaves. */
void dnk_gguf_close(dnk_gguf *file);

/* NULL if there is none. */
const dnk_gguf_value *dnk_gguf_find(const dnk_gguf *file, const char *key);

/* Item `index`. False if there is none, or it is of another kind. A bool counts as an integer, and an integer as a
 * number. A U64 past INT64_MAX reads as that. */
bool dnk_gguf_integer_at(const dnk_gguf_value *value, size_t index, int64_t *out);
bool dnk_gguf_number_at(const dnk_gguf_value *value, size_t index, double *out);

/* Takes the next string off `rest`, which starts as the `items` of a DNK_GGUF_STRING value and holds `count` of them.
 * Strings are not checked to be UTF-8. */
dnk_str dnk_gguf_next_string(dnk_bytes *rest);

/* Single values. An absent key leaves *out as it is, and a value of another kind is an error that names the key. */
dnk_status dnk_gguf_string(const dnk_gguf *file, const char *key, dnk_str *out, dnk_error *err);
dnk_status dnk_gguf_integer(const dnk_gguf *file, const char *key, int64_t *out, dnk_error *err);
dnk_status dnk_gguf_flag(const dnk_gguf *file, const char *key, bool *out, dnk_error *err);

#endif
