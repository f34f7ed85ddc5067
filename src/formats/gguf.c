#include "formats/gguf.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "formats/placeholder.h"
#include "tensor/dtype.h"

enum { DEFAULT_ALIGNMENT = 32, LEAST_VALUE_BYTES = 13, LEAST_TENSOR_BYTES = 24 };

/* How numbers and bools are stored. */
static const dnk_dtype dtypes[DNK_GGUF_KIND_COUNT] = {
    [DNK_GGUF_U8] = DNK_U8,   [DNK_GGUF_I8] = DNK_I8,   [DNK_GGUF_U16] = DNK_U16, [DNK_GGUF_I16] = DNK_I16,
    [DNK_GGUF_U32] = DNK_U32, [DNK_GGUF_I32] = DNK_I32, [DNK_GGUF_F32] = DNK_F32, [DNK_GGUF_BOOL] = DNK_BOOL,
    [DNK_GGUF_U64] = DNK_U64, [DNK_GGUF_I64] = DNK_I64, [DNK_GGUF_F64] = DNK_F64};

static dnk_status fail_short(dnk_error *err) {
    return dnk_fail(err, DNK_INVALID_MODEL, "the file ends within its header; the download or copy may be incomplete");
}

static dnk_status skip(dnk_bytes *rest, size_t size, dnk_error *err) {
    if (size > rest->size) return fail_short(err);
    *rest = (dnk_bytes){rest->data + size, rest->size - size};
    return DNK_OK;
}

static dnk_status take(dnk_bytes *rest, void *out, size_t size, dnk_error *err) {
    const uint8_t *start = rest->data;
    DNK_TRY(skip(rest, size, err));
    memcpy(out, start, size);
    return DNK_OK;
}

static dnk_status take_count(dnk_bytes *rest, size_t limit, const char *what, size_t *out, dnk_error *err) {
    uint64_t count = 0;
    DNK_TRY(take(rest, &count, sizeof count, err));
    if (count > limit) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%" PRIu64 " %s are over the limit of %zu", count, what, limit);
    }
    *out = (size_t)count;
    return DNK_OK;
}

static dnk_status take_string(dnk_bytes *rest, dnk_str *out, dnk_error *err) {
    DNK_TRY(take_count(rest, DNK_GGUF_MAX_STRING, "bytes in a string", &out->size, err));
    out->data = (const char *)rest->data;
    return skip(rest, out->size, err);
}

static dnk_status take_kind(dnk_bytes *rest, dnk_gguf_kind *out, dnk_error *err) {
    uint32_t number = 0;
    DNK_TRY(take(rest, &number, sizeof number, err));
    if (number >= DNK_GGUF_KIND_COUNT) {
        return dnk_fail(err, DNK_INVALID_MODEL, "its value has the unknown type %" PRIu32, number);
    }
    *out = (dnk_gguf_kind)number;
    return DNK_OK;
}

static dnk_status take_value(dnk_bytes *rest, dnk_gguf_value *out, dnk_error *err) {
    DNK_TRY(take_kind(rest, &out->kind, err));
    out->count = 1;
    out->is_array = out->kind == DNK_GGUF_ARRAY;
    if (out->is_array) {
        DNK_TRY(take_kind(rest, &out->kind, err));
        if (out->kind == DNK_GGUF_ARRAY) return dnk_fail(err, DNK_UNSUPPORTED, "arrays of arrays are not supported");
        DNK_TRY(take_count(rest, DNK_GGUF_MAX_ITEMS, "items in an array", &out->count, err));
    }
    const dnk_bytes start = *rest;
    if (out->kind == DNK_GGUF_STRING) {
        dnk_str item;
        for (size_t i = 0; i < out->count; i++) DNK_TRY(take_string(rest, &item, err));
    } else {
        DNK_TRY(skip(rest, out->count * dnk_dtype_size(dtypes[out->kind]), err));
    }
    out->items = (dnk_bytes){start.data, start.size - rest->size};
    return DNK_OK;
}

static dnk_status take_values(dnk_bytes *rest, dnk_gguf *file, dnk_error *err) {
    if (file->value_count > rest->size / LEAST_VALUE_BYTES) return fail_short(err);
    file->values = calloc(file->value_count + 1, sizeof *file->values);
    if (!file->values) return dnk_fail_memory(err);
    for (size_t i = 0; i < file->value_count; i++) {
        dnk_gguf_value *value = &file->values[i];
        DNK_TRY(take_string(rest, &value->key, err));
        if (dnk_map_get(&file->by_key, value->key)) {
            return dnk_fail(err, DNK_INVALID_MODEL, "the key '%.*s' appears twice", DNK_STR_ARG(value->key));
        }
        const dnk_status status = take_value(rest, value, err);
        DNK_TRY(dnk_annotate(err, status, "key '%.*s'", DNK_STR_ARG(value->key)));
        if (!dnk_map_put(&file->by_key, value->key, value)) return dnk_fail_memory(err);
    }
    return DNK_OK;
}

static dnk_status take_tensor(dnk_bytes *rest, size_t alignment, dnk_gguf_tensor *out, dnk_error *err) {
    uint32_t rank = 0;
    DNK_TRY(take(rest, &rank, sizeof rank, err));
    if (rank > DNK_GGUF_MAX_RANK) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "its rank is %" PRIu32 ", over the limit of %d", rank,
                        DNK_GGUF_MAX_RANK);
    }
    out->rank = rank;
    for (size_t axis = rank; axis-- > 0;) {
        DNK_TRY(take_count(rest, SIZE_MAX / 2, "elements along an axis", &out->dims[axis], err));
    }
    DNK_TRY(take(rest, &out->type, sizeof out->type, err));
    DNK_TRY(take(rest, &out->offset, sizeof out->offset, err));
    if (out->offset % alignment != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "its offset %" PRIu64 " is not a multiple of the alignment, %zu",
                        out->offset, alignment);
    }
    return DNK_OK;
}

static dnk_status take_tensors(dnk_bytes *rest, size_t alignment, dnk_gguf *file, dnk_error *err) {
    if (file->tensor_count > rest->size / LEAST_TENSOR_BYTES) return fail_short(err);
    file->tensors = calloc(file->tensor_count + 1, sizeof *file->tensors);
    if (!file->tensors) return dnk_fail_memory(err);
    for (size_t i = 0; i < file->tensor_count; i++) {
        dnk_gguf_tensor *tensor = &file->tensors[i];
        DNK_TRY(take_string(rest, &tensor->name, err));
        const dnk_status status = take_tensor(rest, alignment, tensor, err);
        DNK_TRY(dnk_annotate(err, status, "tensor '%.*s'", DNK_STR_ARG(tensor->name)));
    }
    return DNK_OK;
}

/* Versions 2 and 3 differ only in that 3 may be big-endian, which nothing but the version's own bytes tells. */
static dnk_status take_version(dnk_bytes *rest, dnk_error *err) {
    DNK_TRY(dnk_refuse_placeholder(*rest, err));
    if (!dnk_gguf_is(*rest)) return dnk_fail(err, DNK_INVALID_MODEL, "the file does not start with 'GGUF'");
    uint32_t version = 0;
    DNK_TRY(skip(rest, 4, err));
    DNK_TRY(take(rest, &version, sizeof version, err));
    if (version != 0 && (version & 0xFFFF) == 0) {
        return dnk_fail(err, DNK_UNSUPPORTED, "this GGUF file is big-endian; only little-endian ones are supported");
    }
    if (version != 2 && version != 3) {
        return dnk_fail(err, DNK_UNSUPPORTED, "GGUF version %" PRIu32 " is not supported; 2 and 3 are", version);
    }
    return DNK_OK;
}

static dnk_status read_header(dnk_bytes whole, dnk_gguf *file, dnk_error *err) {
    dnk_bytes rest = whole;
    DNK_TRY(take_version(&rest, err));
    DNK_TRY(take_count(&rest, DNK_GGUF_MAX_TENSORS, "tensors", &file->tensor_count, err));
    DNK_TRY(take_count(&rest, DNK_GGUF_MAX_KEYS, "keys", &file->value_count, err));
    DNK_TRY(take_values(&rest, file, err));

    int64_t alignment = DEFAULT_ALIGNMENT;
    DNK_TRY(dnk_gguf_integer(file, "general.alignment", &alignment, err));
    if (alignment <= 0 || alignment > INT32_MAX || (alignment & (alignment - 1)) != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "general.alignment is %" PRId64 ", not a power of two below 2^31",
                        alignment);
    }
    DNK_TRY(take_tensors(&rest, (size_t)alignment, file, err));

    /* Counted from the start of the GGUF, wherever in memory that is. A file with no tensors need not be padded. */
    const size_t start = dnk_min(dnk_round_up(whole.size - rest.size, (size_t)alignment), whole.size);
    file->data = (dnk_bytes){whole.data + start, whole.size - start};
    return DNK_OK;
}

bool dnk_gguf_is(dnk_bytes file) {
    return file.size >= 4 && memcmp(file.data, "GGUF", 4) == 0;
}

dnk_status dnk_gguf_open(dnk_bytes file, dnk_gguf *out, dnk_error *err) {
    *out = (dnk_gguf){0};
    const dnk_status status = read_header(file, out, err);
    if (status != DNK_OK) dnk_gguf_close(out);
    return status;
}

void dnk_gguf_close(dnk_gguf *file) {
    dnk_map_free(&file->by_key);
    free(file->values);
    free(file->tensors);
    *file = (dnk_gguf){0};
}

const dnk_gguf_value *dnk_gguf_find(const dnk_gguf *file, const char *key) {
    return dnk_map_get(&file->by_key, dnk_str_of(key));
}

bool dnk_gguf_integer_at(const dnk_gguf_value *value, size_t index, int64_t *out) {
    if (index >= value->count || value->kind == DNK_GGUF_STRING || dnk_dtype_is_float(dtypes[value->kind])) {
        return false;
    }
    const int64_t integer = dnk_integer_load(dtypes[value->kind], value->items.data, index);
    *out = value->kind == DNK_GGUF_U64 && integer < 0 ? INT64_MAX : integer;
    return true;
}

bool dnk_gguf_number_at(const dnk_gguf_value *value, size_t index, double *out) {
    int64_t integer = 0;
    if (dnk_gguf_integer_at(value, index, &integer)) {
        *out = (double)integer;
        return true;
    }
    if (index >= value->count || value->kind == DNK_GGUF_STRING) return false;
    float number = 0;
    dnk_floats_load(dtypes[value->kind], value->items.data, index, 1, &number);
    *out = number;
    return true;
}

dnk_str dnk_gguf_next_string(dnk_bytes *rest) {
    dnk_str text = {0};
    return take_string(rest, &text, NULL) == DNK_OK ? text : dnk_str_of("");
}

static dnk_status fail_kind(const char *key, const char *wanted, dnk_error *err) {
    return dnk_fail(err, DNK_INVALID_MODEL, "%s is not %s", key, wanted);
}

dnk_status dnk_gguf_string(const dnk_gguf *file, const char *key, dnk_str *out, dnk_error *err) {
    const dnk_gguf_value *value = dnk_gguf_find(file, key);
    if (!value) return DNK_OK;
    if (value->is_array || value->kind != DNK_GGUF_STRING) return fail_kind(key, "a string", err);
    dnk_bytes items = value->items;
    *out = dnk_gguf_next_string(&items);
    return DNK_OK;
}

dnk_status dnk_gguf_integer(const dnk_gguf *file, const char *key, int64_t *out, dnk_error *err) {
    const dnk_gguf_value *value = dnk_gguf_find(file, key);
    if (value && (value->is_array || !dnk_gguf_integer_at(value, 0, out))) return fail_kind(key, "an integer", err);
    return DNK_OK;
}

dnk_status dnk_gguf_flag(const dnk_gguf *file, const char *key, bool *out, dnk_error *err) {
    int64_t integer = *out;
    if (dnk_gguf_integer(file, key, &integer, NULL) != DNK_OK) return fail_kind(key, "true or false", err);
    *out = integer != 0;
    return DNK_OK;
}
