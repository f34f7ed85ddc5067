#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "import/gguf/gguf.h"
#include "tensor/ggml.h"

enum { MAX_NAME = 127 };

typedef struct placed_tensor {
    const dnk_gguf_tensor *entry;
    const dnk_ggml_type *type;
    dnk_bytes bytes;
} placed_tensor;

static dnk_status find_type(uint32_t number, const dnk_ggml_type **out, dnk_error *err) {
    *out = dnk_ggml_type_find(number);
    if (!*out) return dnk_fail(err, DNK_UNSUPPORTED, "its type, number %" PRIu32 ", is unknown", number);
    if ((*out)->supported) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED,
                    "the type %s is not supported; these are: F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K to "
                    "Q6_K, IQ4_NL and IQ4_XS",
                    (*out)->name);
}

static dnk_status place(const dnk_gguf_tensor *entry, dnk_bytes data, placed_tensor *out, dnk_error *err) {
    if (entry->name.size > MAX_NAME || memchr(entry->name.data, '\0', entry->name.size)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "its name is not text of at most %d bytes", MAX_NAME);
    }
    out->entry = entry;
    DNK_TRY(find_type(entry->type, &out->type, err));
    const dnk_ggml_type *type = out->type;
    if (type->format && entry->rank != 2) {
        return dnk_fail(err, DNK_UNSUPPORTED, "it is %s, but only matrices may be quantized", type->name);
    }
    if (type->format && entry->dims[1] % type->block != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "its rows of %zu are not whole %s blocks of %zu", entry->dims[1],
                        type->name, type->block);
    }
    size_t size = type->block_bytes;
    for (size_t axis = 0; axis < entry->rank; axis++) {
        if (entry->dims[axis] == 0) return dnk_fail(err, DNK_INVALID_MODEL, "it is empty");
        const size_t count = entry->dims[axis] / (axis + 1 == entry->rank ? type->block : 1);
        if (!dnk_size_mul(size, count, &size)) return dnk_fail(err, DNK_INVALID_MODEL, "its size overflows");
    }
    if (entry->offset > data.size || size > data.size - entry->offset) {
        return dnk_fail(err, DNK_INVALID_MODEL,
                        "it ends past the end of the file; the download or copy may be incomplete");
    }
    out->bytes = (dnk_bytes){data.data + entry->offset, size};
    return DNK_OK;
}

static int compare_places(const void *left, const void *right) {
    const uint64_t a = ((const placed_tensor *)left)->entry->offset;
    const uint64_t b = ((const placed_tensor *)right)->entry->offset;
    return (a > b) - (a < b);
}

static dnk_status add(const placed_tensor *placed, dnk_checkpoint *checkpoint, dnk_error *err) {
    const dnk_gguf_tensor *entry = placed->entry;
    char name[MAX_NAME + 1] = "";
    memcpy(name, entry->name.data, entry->name.size);
    if (dnk_checkpoint_find(checkpoint, name)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the model has two tensors named '%s'", name);
    }
    if (placed->type->format) {
        const dnk_matrix matrix = dnk_ggml_matrix(placed->type, entry->dims[0], entry->dims[1], placed->bytes);
        return dnk_checkpoint_add_matrix(checkpoint, name, &matrix, err);
    }
    dnk_tensor tensor = {.dtype = placed->type->dtype, .rank = entry->rank, .data = (void *)placed->bytes.data};
    memcpy(tensor.dims, entry->dims, entry->rank * sizeof *entry->dims);
    return dnk_checkpoint_add(checkpoint, name, &tensor, err);
}

static dnk_status add_all(const dnk_gguf *file, placed_tensor *tensors, dnk_checkpoint *checkpoint, dnk_error *err) {
    for (size_t i = 0; i < file->tensor_count; i++) {
        const dnk_status status = place(&file->tensors[i], file->data, &tensors[i], err);
        DNK_TRY(dnk_annotate(err, status, "tensor '%.*s'", DNK_STR_ARG(file->tensors[i].name)));
    }
    qsort(tensors, file->tensor_count, sizeof *tensors, compare_places);
    for (size_t i = 0; i < file->tensor_count; i++) {
        if (i > 0 && tensors[i].bytes.data < tensors[i - 1].bytes.data + tensors[i - 1].bytes.size) {
            return dnk_fail(err, DNK_INVALID_MODEL, "tensors '%.*s' and '%.*s' overlap",
                            DNK_STR_ARG(tensors[i - 1].entry->name), DNK_STR_ARG(tensors[i].entry->name));
        }
        DNK_TRY(add(&tensors[i], checkpoint, err));
    }
    return DNK_OK;
}

dnk_status dnk_gguf_add_tensors(const dnk_gguf *file, dnk_checkpoint *checkpoint, dnk_error *err) {
    placed_tensor *tensors = calloc(file->tensor_count + 1, sizeof *tensors);
    const dnk_status status = tensors ? add_all(file, tensors, checkpoint, err) : dnk_fail_memory(err);
    free(tensors);
    return status;
}
