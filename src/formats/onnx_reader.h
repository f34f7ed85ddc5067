/* What the files that implement onnx.h share. Errors stick: after the first, every loop over fields ends. */
#ifndef DNK_FORMATS_ONNX_READER_H
#define DNK_FORMATS_ONNX_READER_H

#include "base/map.h"
#include "formats/onnx.h"
#include "formats/protobuf.h"

typedef struct dnk_onnx_reader {
    dnk_onnx_model *model;
    const char *folder;
    dnk_map locations; /* To a copy of the file's dnk_bytes. */
    size_t nodes, tensors, parts, depth;
    dnk_status status;
    dnk_error *err;
} dnk_onnx_reader;

/* Keeps the first failure's status and message. */
#define DNK_ONNX_FAIL(r, code, ...) \
    ((void)((r)->status == DNK_OK && ((r)->status = dnk_fail((r)->err, (code), __VA_ARGS__))))

/* The next field of a message, which a loop reads to its end, so that its nesting can be counted. */
typedef struct dnk_onnx_fields {
    dnk_proto cursor;
    dnk_proto_field field;
    bool entered;
} dnk_onnx_fields;
bool dnk_onnx_next(dnk_onnx_reader *r, dnk_onnx_fields *fields);

/* These check the field's wire type. */
dnk_onnx_fields dnk_onnx_message(dnk_onnx_reader *r, const dnk_proto_field *field);
int64_t dnk_onnx_integer(dnk_onnx_reader *r, const dnk_proto_field *field);
dnk_bytes dnk_onnx_bytes(dnk_onnx_reader *r, const dnk_proto_field *field);
const char *dnk_onnx_text(dnk_onnx_reader *r, const dnk_proto_field *field);

/* Adds `count` to one of the reader's totals. False after any failure. */
bool dnk_onnx_tally(dnk_onnx_reader *r, size_t *total, size_t count, size_t limit, const char *what);

/* NULL after any failure. */
void *dnk_onnx_alloc(dnk_onnx_reader *r, size_t count, size_t item_size);

/* Zeroed room for every occurrence of field `number` in a message that has not been entered. */
size_t dnk_onnx_count(dnk_onnx_fields message, uint32_t number);
void *dnk_onnx_room(dnk_onnx_reader *r, dnk_onnx_fields message, uint32_t number, size_t item_size);

/* The numbers in a repeated field, packed or not. Stores the low `item_size` bytes of each, unless `out` is NULL.
 * Returns how many there are, or SIZE_MAX if they are malformed. */
size_t dnk_onnx_numbers(dnk_bytes message, uint32_t number, dnk_wire_type wire, size_t item_size, void *out);

/* Maps a file, and adds it to the model's. */
dnk_status dnk_onnx_map(dnk_onnx_model *model, const char *path, uint64_t limit, dnk_bytes *out, dnk_error *err);

void dnk_onnx_read_tensor(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_tensor *out);

#endif
