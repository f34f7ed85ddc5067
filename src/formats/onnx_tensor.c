/* TensorProto: element types, and the three places where elements can lie. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "formats/onnx_reader.h"
#include "formats/placeholder.h"
#include "platform/file.h"

enum { DIMS = 1, DATA_TYPE, SEGMENT, FLOAT_DATA, INT32_DATA, INT64_DATA = 7, NAME, RAW_DATA, DOUBLE_DATA, UINT64_DATA };
enum { EXTERNAL_DATA = 13, DATA_LOCATION };
enum { ENTRY_KEY = 1, ENTRY_VALUE };

/* By ONNX's number. `field` is the typed field that holds the elements, or 0 if we cannot read them. */
static const struct element_type {
    const char *name;
    uint32_t field;
    dnk_dtype dtype;
} types[] = {
    {.name = "UNDEFINED"},
    {"FLOAT", FLOAT_DATA, DNK_F32},
    {"UINT8", INT32_DATA, DNK_U8},
    {"INT8", INT32_DATA, DNK_I8},
    {"UINT16", INT32_DATA, DNK_U16},
    {"INT16", INT32_DATA, DNK_I16},
    {"INT32", INT32_DATA, DNK_I32},
    {"INT64", INT64_DATA, DNK_I64},
    {.name = "STRING"},
    {"BOOL", INT32_DATA, DNK_BOOL},
    {"FLOAT16", INT32_DATA, DNK_F16},
    {"DOUBLE", DOUBLE_DATA, DNK_F64},
    {"UINT32", UINT64_DATA, DNK_U32},
    {"UINT64", UINT64_DATA, DNK_U64},
    {.name = "COMPLEX64"},
    {.name = "COMPLEX128"},
    {"BFLOAT16", INT32_DATA, DNK_BF16},
    {.name = "FLOAT8E4M3FN"},
    {.name = "FLOAT8E4M3FNUZ"},
    {.name = "FLOAT8E5M2"},
    {.name = "FLOAT8E5M2FNUZ"},
    {"UINT4", INT32_DATA, DNK_U8},
    {"INT4", INT32_DATA, DNK_U8},
    {.name = "FLOAT4E2M1"},
    {.name = "FLOAT8E8M0"},
    {.name = "UINT2"},
    {.name = "INT2"},
    {.name = "FLOAT6E2M3"},
    {.name = "FLOAT6E3M2"},
};

static const struct element_type *type_of(int64_t type) {
    return &types[(uint64_t)type < DNK_COUNT_OF(types) ? type : 0];
}

static bool is_four_bit(int64_t type) {
    return type == DNK_ONNX_UINT4 || type == DNK_ONNX_INT4;
}

const char *dnk_onnx_type_name(int64_t type) {
    return (uint64_t)type < DNK_COUNT_OF(types) ? types[type].name : "of a newer ONNX";
}

bool dnk_onnx_dtype(int64_t type, dnk_dtype *out) {
    *out = type_of(type)->dtype;
    return type_of(type)->field && !is_four_bit(type);
}

/* ---- Sizes ---- */

/* The tensor as it is stored. Its count of elements is known not to overflow. */
static dnk_tensor stored_shape(const dnk_onnx_tensor *tensor) {
    dnk_tensor shape = {.dtype = type_of(tensor->type)->dtype, .rank = tensor->rank};
    memcpy(shape.dims, tensor->dims, sizeof shape.dims);
    if (!is_four_bit(tensor->type)) return shape;
    if (dnk_tensor_width(&shape) % 2) {
        return (dnk_tensor){DNK_U8, 1, .dims = {dnk_divide_up(dnk_tensor_count(&shape), 2)}};
    }
    shape.dims[shape.rank - 1] /= 2;
    return shape;
}

static dnk_status read_dims(dnk_onnx_tensor *tensor, dnk_error *err) {
    int64_t dims[DNK_MAX_RANK];
    const size_t rank = dnk_onnx_numbers(tensor->message, DIMS, DNK_WIRE_VARINT, 0, NULL);
    if (rank == SIZE_MAX) return dnk_fail(err, DNK_INVALID_MODEL, "its shape is malformed");
    if (rank > DNK_MAX_RANK) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "its rank of %zu is over the limit of %d", rank, DNK_MAX_RANK);
    }
    tensor->rank = dnk_onnx_numbers(tensor->message, DIMS, DNK_WIRE_VARINT, sizeof *dims, dims);
    uint64_t bytes = sizeof(double);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        if (dims[axis] < 0 || __builtin_mul_overflow(bytes, dims[axis] ? dims[axis] : 1, &bytes) ||
            bytes > PTRDIFF_MAX) {
            return dnk_fail(err, DNK_INVALID_MODEL, "the size %" PRId64 " of its axis %zu is negative or too large",
                            dims[axis], axis);
        }
        tensor->dims[axis] = (size_t)dims[axis];
    }
    return DNK_OK;
}

/* ---- External data ---- */

typedef struct external {
    bool used;
    const char *location, *offset, *length;
} external;

static void read_entry(dnk_onnx_reader *r, const dnk_proto_field *field, external *out) {
    const char *key = "";
    const char *value = "";
    for (dnk_onnx_fields m = dnk_onnx_message(r, field); dnk_onnx_next(r, &m);) {
        if (m.field.number == ENTRY_KEY) key = dnk_onnx_text(r, &m.field);
        if (m.field.number == ENTRY_VALUE) value = dnk_onnx_text(r, &m.field);
    }
    if (strcmp(key, "location") == 0) out->location = value;
    if (strcmp(key, "offset") == 0) out->offset = value;
    if (strcmp(key, "length") == 0) out->length = value;
}

/* Leaves *out alone if the text is NULL. A number too large saturates, and so lies past any file's end. */
static dnk_status parse_position(const char *key, const char *text, uint64_t *out, dnk_error *err) {
    if (!text) return DNK_OK;
    if (!text[0] || text[strspn(text, "0123456789")]) {
        return dnk_fail(err, DNK_INVALID_MODEL, "its %s, '%.40s', is not a count of bytes", key, text);
    }
    *out = strtoull(text, NULL, 10);
    return DNK_OK;
}

static dnk_status map_location(dnk_onnx_reader *r, const char *location, dnk_bytes *out, dnk_error *err) {
    const dnk_bytes *known = dnk_map_get(&r->locations, dnk_str_of(location));
    if (known) {
        *out = *known;
        return DNK_OK;
    }
    if (r->model->is_alone) {
        return dnk_fail(err, DNK_UNSUPPORTED,
                        "its data is in the external file '%.200s', which a descriptor cannot reach", location);
    }
    if (r->locations.count == DNK_ONNX_MAX_FILES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the model is over the limit of %d files", DNK_ONNX_MAX_FILES);
    }
    dnk_path path;
    const dnk_status status = dnk_path_resolve_inside(r->folder, location, &path, err);
    if (status == DNK_NOT_FOUND) {
        return dnk_fail(err, status, "its external data file '%.200s' is missing; it belongs beside the .onnx file",
                        location);
    }
    DNK_TRY(status);
    DNK_TRY(dnk_onnx_map(r->model, path.text, UINT64_MAX, out, err));
    dnk_bytes *copy = dnk_arena_copy(&r->model->arena, out, 1, sizeof *out);
    return copy && dnk_map_put(&r->locations, dnk_str_of(location), copy) ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status find_external(dnk_onnx_reader *r, const external *where, dnk_onnx_tensor *tensor, dnk_error *err) {
    const dnk_tensor shape = stored_shape(tensor);
    uint64_t offset = 0;
    uint64_t length = type_of(tensor->type)->field ? dnk_tensor_bytes(&shape) : 0;
    dnk_bytes file;
    DNK_TRY(parse_position("offset", where->offset, &offset, err));
    DNK_TRY(parse_position("length", where->length, &length, err));
    DNK_TRY(map_location(r, where->location, &file, err));
    if (offset > file.size || length > file.size - offset) {
        const bool is_placeholder = dnk_refuse_placeholder(file, err) != DNK_OK;
        if (!is_placeholder) {
            dnk_error_set(
                err, "%" PRIu64 " bytes at offset %" PRIu64 " end past the file's %zu; the download may be incomplete",
                length, offset, file.size);
        }
        return dnk_annotate(err, DNK_INVALID_MODEL, "external data file '%.100s'", where->location);
    }
    tensor->raw = (dnk_bytes){file.data + offset, (size_t)length};
    return DNK_OK;
}

/* ---- Reading and loading ---- */

void dnk_onnx_read_tensor(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_tensor *out) {
    *out = (dnk_onnx_tensor){.name = "", .message = field->bytes};
    external where = {.location = ""};
    for (dnk_onnx_fields m = dnk_onnx_message(r, field); dnk_onnx_next(r, &m);) {
        switch (m.field.number) {
        case DATA_TYPE: out->type = dnk_onnx_integer(r, &m.field); break;
        case SEGMENT: DNK_ONNX_FAIL(r, DNK_UNSUPPORTED, "tensors in segments are not supported"); break;
        case NAME: out->name = dnk_onnx_text(r, &m.field); break;
        case RAW_DATA: out->raw = dnk_onnx_bytes(r, &m.field); break;
        case EXTERNAL_DATA: read_entry(r, &m.field, &where); break;
        case DATA_LOCATION: where.used = dnk_onnx_integer(r, &m.field) == 1; break;
        default: break;
        }
    }
    if (r->status != DNK_OK) return;
    dnk_status status = read_dims(out, r->err);
    if (status == DNK_OK && where.used) status = find_external(r, &where, out, r->err);
    r->status = dnk_annotate(r->err, status, "tensor '%.100s'", out->name);
}

/* Packed floats are the same bytes as raw ones. NULL data unless one field holds them all. */
static dnk_bytes packed_floats(dnk_bytes message, uint32_t number) {
    dnk_bytes found = {0};
    dnk_proto cursor = {.rest = message};
    for (dnk_proto_field field; dnk_proto_next(&cursor, &field);) {
        if (field.number != number) continue;
        if (found.data || field.wire != DNK_WIRE_BYTES) return (dnk_bytes){0};
        found = field.bytes;
    }
    return found;
}

static dnk_status decode(const dnk_onnx_tensor *tensor, dnk_wire_type wire, dnk_arena *arena, dnk_tensor *out,
                         dnk_error *err) {
    const uint32_t field = type_of(tensor->type)->field;
    const size_t count = dnk_onnx_numbers(tensor->message, field, wire, 0, NULL);
    if (count == SIZE_MAX) return dnk_fail(err, DNK_INVALID_MODEL, "its elements are malformed");
    if (count != dnk_tensor_count(out)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "it has %zu elements, and its shape needs %zu", count,
                        dnk_tensor_count(out));
    }
    out->data = dnk_arena_alloc(arena, count, dnk_dtype_size(out->dtype));
    if (!out->data) return dnk_fail_memory(err);
    dnk_onnx_numbers(tensor->message, field, wire, dnk_dtype_size(out->dtype), out->data);
    return DNK_OK;
}

dnk_status dnk_onnx_tensor_load(const dnk_onnx_tensor *tensor, dnk_arena *arena, dnk_tensor *out, dnk_error *err) {
    const uint32_t field = type_of(tensor->type)->field;
    if (!field) {
        return dnk_fail(err, DNK_UNSUPPORTED, "the element type %s is not supported", dnk_onnx_type_name(tensor->type));
    }
    *out = stored_shape(tensor);
    const dnk_wire_type wire = field == FLOAT_DATA ? DNK_WIRE_32 : field == DOUBLE_DATA ? DNK_WIRE_64 : DNK_WIRE_VARINT;
    dnk_bytes raw = tensor->raw;
    if (!raw.data && wire != DNK_WIRE_VARINT) raw = packed_floats(tensor->message, field);
    if (!raw.data) return decode(tensor, wire, arena, out, err);
    if (raw.size != dnk_tensor_bytes(out)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "it has %zu bytes, and its shape needs %zu", raw.size,
                        dnk_tensor_bytes(out));
    }
    out->data = (void *)raw.data;
    return DNK_OK;
}
