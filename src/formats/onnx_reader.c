#include "formats/onnx_reader.h"

#include "base/buffer.h"
#include "platform/file.h"

static size_t offset_of(const dnk_onnx_reader *r, dnk_bytes part) {
    return (size_t)(part.data - r->model->files[0].mapping.data);
}

static void fail_malformed(dnk_onnx_reader *r, dnk_bytes at) {
    DNK_ONNX_FAIL(r, DNK_INVALID_MODEL, "it is damaged, or not an ONNX file: the field at byte %zu is malformed",
                  offset_of(r, at));
}

bool dnk_onnx_next(dnk_onnx_reader *r, dnk_onnx_fields *fields) {
    if (!fields->entered) {
        fields->entered = true;
        dnk_onnx_tally(r, &r->depth, 1, DNK_ONNX_MAX_NESTING, "levels of nested messages");
    }
    const dnk_bytes start = fields->cursor.rest;
    if (r->status == DNK_OK && dnk_proto_next(&fields->cursor, &fields->field)) return true;
    r->depth--;
    /* A cut shows in the outermost message, whose last field reaches past the end. */
    if (fields->cursor.fault == DNK_PROTO_CUT && r->depth == 0) {
        DNK_ONNX_FAIL(r, DNK_INVALID_MODEL,
                      "it is cut short, or not an ONNX file: the field at byte %zu ends past the file's %zu bytes; "
                      "the download may be incomplete",
                      offset_of(r, start), r->model->files[0].mapping.size);
    }
    if (fields->cursor.fault != DNK_PROTO_OK) fail_malformed(r, start);
    return false;
}

dnk_bytes dnk_onnx_bytes(dnk_onnx_reader *r, const dnk_proto_field *field) {
    if (field->wire != DNK_WIRE_BYTES) fail_malformed(r, field->bytes);
    return field->bytes;
}

dnk_onnx_fields dnk_onnx_message(dnk_onnx_reader *r, const dnk_proto_field *field) {
    return (dnk_onnx_fields){.cursor = {.rest = dnk_onnx_bytes(r, field)}};
}

int64_t dnk_onnx_integer(dnk_onnx_reader *r, const dnk_proto_field *field) {
    if (field->wire != DNK_WIRE_VARINT) fail_malformed(r, field->bytes);
    return (int64_t)field->value;
}

const char *dnk_onnx_text(dnk_onnx_reader *r, const dnk_proto_field *field) {
    const dnk_bytes text = dnk_onnx_bytes(r, field);
    if (memchr(text.data, 0, text.size)) {
        DNK_ONNX_FAIL(r, DNK_INVALID_MODEL, "the name at byte %zu holds a NUL", offset_of(r, text));
    }
    char *copy = text.size ? dnk_onnx_alloc(r, text.size + 1, 1) : NULL;
    return copy ? memcpy(copy, text.data, text.size) : "";
}

bool dnk_onnx_tally(dnk_onnx_reader *r, size_t *total, size_t count, size_t limit, const char *what) {
    *total += count;
    if (*total > limit) DNK_ONNX_FAIL(r, DNK_LIMIT_EXCEEDED, "it is over the limit of %zu %s", limit, what);
    return r->status == DNK_OK;
}

static void *allocate(dnk_onnx_reader *r, size_t parts, size_t count, size_t item_size) {
    if (!dnk_onnx_tally(r, &r->parts, parts, DNK_ONNX_MAX_PARTS, "names, attributes and other parts")) return NULL;
    void *memory = dnk_arena_alloc(&r->model->arena, count, item_size);
    if (!memory) r->status = dnk_fail_memory(r->err);
    return memory;
}

void *dnk_onnx_alloc(dnk_onnx_reader *r, size_t count, size_t item_size) {
    return allocate(r, 0, count, item_size);
}

size_t dnk_onnx_count(dnk_onnx_fields message, uint32_t number) {
    size_t count = 0;
    while (dnk_proto_next(&message.cursor, &message.field)) count += message.field.number == number;
    return count;
}

void *dnk_onnx_room(dnk_onnx_reader *r, dnk_onnx_fields message, uint32_t number, size_t item_size) {
    const size_t count = dnk_onnx_count(message, number);
    return allocate(r, count, count, item_size);
}

size_t dnk_onnx_numbers(dnk_bytes message, uint32_t number, dnk_wire_type wire, size_t item_size, void *out) {
    size_t count = 0;
    dnk_proto cursor = {.rest = message};
    for (dnk_proto_field field; dnk_proto_next(&cursor, &field);) {
        if (field.number != number) continue;
        if (field.wire != wire && field.wire != DNK_WIRE_BYTES) return SIZE_MAX;
        dnk_proto items = {.rest = field.bytes};
        for (uint64_t item = 0; dnk_proto_number(&items, wire, &item); count++) {
            if (out) memcpy((uint8_t *)out + count * item_size, &item, item_size);
        }
        if (items.fault != DNK_PROTO_OK) return SIZE_MAX;
    }
    return count;
}

dnk_status dnk_onnx_map(dnk_onnx_model *model, const char *path, uint64_t limit, dnk_bytes *out, dnk_error *err) {
    const char *copy = dnk_arena_string(&model->arena, dnk_str_of(path));
    if (!copy || !DNK_RESERVE(model->files, model->file_capacity, model->file_count + 1)) return dnk_fail_memory(err);
    DNK_TRY(dnk_file_map(path, limit, out, err));
    model->files[model->file_count++] = (dnk_onnx_file){copy, *out};
    return DNK_OK;
}
