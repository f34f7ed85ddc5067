/* A safetensors file: a 64-bit length, a JSON header of that length, then the tensors' bytes with no gaps. */
#ifndef DNK_FORMATS_SAFETENSORS_H
#define DNK_FORMATS_SAFETENSORS_H

#include "base/map.h"
#include "formats/json.h"
#include "tensor/tensor.h"

enum { DNK_SAFETENSORS_HEADER_BYTES = 100000000, DNK_MAX_TENSORS = 1 << 20 };

typedef struct dnk_stored_tensor {
    const char *name;
    dnk_tensor tensor; /* Its data is read-only, and need not be aligned. */
    dnk_bytes bytes;
} dnk_stored_tensor;

typedef struct dnk_safetensors {
    dnk_stored_tensor *tensors; /* In the order of their bytes. */
    size_t count;
    const json_t *metadata; /* An object of strings, or NULL. */
    json_t *header;         /* Owns the names. */
    dnk_map by_name;
} dnk_safetensors;

/* Validates the whole layout, and reads no tensor. Borrows `file`. */
dnk_status dnk_safetensors_open(dnk_bytes file, dnk_safetensors *out, dnk_error *err);

/* Accepts a zeroed struct, which is also what a failed open leaves. */
void dnk_safetensors_close(dnk_safetensors *file);

/* NULL if there is none. */
const dnk_stored_tensor *dnk_safetensors_find(const dnk_safetensors *file, const char *name);

#endif
