#include "formats/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "formats/placeholder.h"

#define METADATA "__metadata__"
#define INCOMPLETE "the download or copy may be incomplete"

static dnk_status split(dnk_bytes file, dnk_bytes *header, dnk_bytes *body, dnk_error *err) {
    DNK_TRY(dnk_refuse_placeholder(file, err));
    uint64_t length = 0;
    if (file.size <= sizeof length) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the file has only %zu bytes; " INCOMPLETE, file.size);
    }
    memcpy(&length, file.data, sizeof length);
    const dnk_bytes rest = {file.data + sizeof length, file.size - sizeof length};
    if (rest.data[0] != '{') return dnk_fail(err, DNK_INVALID_MODEL, "the file has no safetensors header");
    if (length > DNK_SAFETENSORS_HEADER_BYTES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the header has %" PRIu64 " bytes, over the limit of %d", length,
                        DNK_SAFETENSORS_HEADER_BYTES);
    }
    if (length > rest.size) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the header ends past the file's %zu bytes; " INCOMPLETE, file.size);
    }
    *header = (dnk_bytes){rest.data, (size_t)length};
    *body = (dnk_bytes){rest.data + length, rest.size - (size_t)length};
    return DNK_OK;
}

static dnk_status read_shape(const json_t *shape, dnk_tensor *tensor, size_t *out_bytes, dnk_error *err) {
    if (!json_is_array(shape)) return dnk_fail(err, DNK_INVALID_MODEL, "it has no shape");
    tensor->rank = json_array_size(shape);
    if (tensor->rank > DNK_MAX_RANK) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "its rank is %zu, over the limit of %d", tensor->rank, DNK_MAX_RANK);
    }
    *out_bytes = dnk_dtype_size(tensor->dtype);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        if (!dnk_json_size(json_array_get(shape, axis), &tensor->dims[axis])) {
            return dnk_fail(err, DNK_INVALID_MODEL, "its shape is not a list of sizes");
        }
        if (!dnk_size_mul(*out_bytes, tensor->dims[axis], out_bytes)) {
            return dnk_fail(err, DNK_INVALID_MODEL, "its size overflows");
        }
    }
    return DNK_OK;
}

static dnk_status read_entry(const json_t *entry, dnk_bytes body, dnk_stored_tensor *out, dnk_error *err) {
    const char *dtype = dnk_json_text(json_object_get(entry, "dtype"));
    if (!dtype) return dnk_fail(err, DNK_INVALID_MODEL, "it has no dtype");
    if (!dnk_dtype_find(dnk_str_of(dtype), &out->tensor.dtype)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "the type %.40s is not supported", dtype);
    }
    size_t size = 0;
    DNK_TRY(read_shape(json_object_get(entry, "shape"), &out->tensor, &size, err));

    const json_t *offsets = json_object_get(entry, "data_offsets");
    size_t begin = 0;
    size_t end = 0;
    if (json_array_size(offsets) != 2 || !dnk_json_size(json_array_get(offsets, 0), &begin) ||
        !dnk_json_size(json_array_get(offsets, 1), &end) || end < begin) {
        return dnk_fail(err, DNK_INVALID_MODEL, "its data_offsets are not a range");
    }
    if (end - begin != size) {
        return dnk_fail(err, DNK_INVALID_MODEL, "its shape needs %zu bytes, but it has %zu", size, end - begin);
    }
    if (end > body.size) return dnk_fail(err, DNK_INVALID_MODEL, "it ends past the end of the file; " INCOMPLETE);
    out->bytes = (dnk_bytes){body.data + begin, size};
    out->tensor.data = (void *)out->bytes.data;
    return DNK_OK;
}

static dnk_status read_metadata(json_t *metadata, dnk_safetensors *file, dnk_error *err) {
    if (json_is_null(metadata)) return DNK_OK;
    bool valid = json_is_object(metadata);
    for (void *at = json_object_iter(metadata); at && valid; at = json_object_iter_next(metadata, at)) {
        valid = json_is_string(json_object_iter_value(at));
    }
    if (!valid) return dnk_fail(err, DNK_INVALID_MODEL, METADATA " is not an object of strings");
    file->metadata = metadata;
    return DNK_OK;
}

static dnk_status read_entries(dnk_safetensors *file, dnk_bytes body, dnk_error *err) {
    file->tensors = calloc(json_object_size(file->header) + 1, sizeof *file->tensors);
    if (!file->tensors) return dnk_fail_memory(err);
    for (void *at = json_object_iter(file->header); at; at = json_object_iter_next(file->header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, METADATA) == 0) {
            DNK_TRY(read_metadata(json_object_iter_value(at), file, err));
            continue;
        }
        dnk_stored_tensor *tensor = &file->tensors[file->count++];
        tensor->name = name;
        const dnk_status status = read_entry(json_object_iter_value(at), body, tensor, err);
        DNK_TRY(dnk_annotate(err, status, "tensor '%.200s'", name));
    }
    return DNK_OK;
}

static int compare_places(const void *left, const void *right) {
    const dnk_bytes a = ((const dnk_stored_tensor *)left)->bytes;
    const dnk_bytes b = ((const dnk_stored_tensor *)right)->bytes;
    if (a.data != b.data) return a.data < b.data ? -1 : 1;
    return (a.size > b.size) - (a.size < b.size);
}

static dnk_status index_tensors(dnk_safetensors *file, dnk_bytes body, dnk_error *err) {
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_places);
    size_t covered = 0;
    for (size_t i = 0; i < file->count; i++) {
        dnk_stored_tensor *tensor = &file->tensors[i];
        if (tensor->bytes.data != body.data + covered) {
            return dnk_fail(err, DNK_INVALID_MODEL, "tensor '%.200s' %s", tensor->name,
                            tensor->bytes.data < body.data + covered ? "overlaps another" : "follows a gap");
        }
        covered += tensor->bytes.size;
        if (!dnk_map_put(&file->by_name, dnk_str_of(tensor->name), tensor)) return dnk_fail_memory(err);
    }
    if (covered != body.size) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%zu bytes follow the last tensor", body.size - covered);
    }
    return DNK_OK;
}

dnk_status dnk_safetensors_open(dnk_bytes file, dnk_safetensors *out, dnk_error *err) {
    *out = (dnk_safetensors){0};
    dnk_bytes header;
    dnk_bytes body;
    DNK_TRY(split(file, &header, &body, err));
    static const dnk_json_cap caps[] = {{"tensors", DNK_MAX_TENSORS, .is_object = true, .uncounted = METADATA}, {0}};
    dnk_status status = dnk_json_check_caps(header, caps, err);
    if (status == DNK_OK) status = dnk_json_parse_limited(header, JSON_REJECT_DUPLICATES, &out->header, err);
    status = dnk_annotate(err, status, "in the header");
    if (status == DNK_OK) status = read_entries(out, body, err);
    if (status == DNK_OK) status = index_tensors(out, body, err);
    if (status != DNK_OK) dnk_safetensors_close(out);
    return status;
}

void dnk_safetensors_close(dnk_safetensors *file) {
    dnk_map_free(&file->by_name);
    free(file->tensors);
    json_decref(file->header);
    *file = (dnk_safetensors){0};
}

const dnk_stored_tensor *dnk_safetensors_find(const dnk_safetensors *file, const char *name) {
    return dnk_map_get(&file->by_name, dnk_str_of(name));
}
