#include "formats/protobuf.h"

enum { MAX_VARINT_BYTES = 10, MAX_FIELD_NUMBER = (1 << 29) - 1 };

static bool fail(dnk_proto *cursor, dnk_proto_fault fault) {
    cursor->fault = fault;
    return false;
}

static bool take(dnk_proto *cursor, uint64_t size, dnk_bytes *out) {
    if (size > cursor->rest.size) return fail(cursor, DNK_PROTO_CUT);
    *out = (dnk_bytes){cursor->rest.data, (size_t)size};
    cursor->rest = (dnk_bytes){out->data + size, cursor->rest.size - out->size};
    return true;
}

static bool read_varint(dnk_proto *cursor, uint64_t *out, dnk_bytes *encoding) {
    *out = 0;
    for (size_t i = 0; i < MAX_VARINT_BYTES; i++) {
        if (i == cursor->rest.size) return fail(cursor, DNK_PROTO_CUT);
        const uint8_t byte = cursor->rest.data[i];
        *out |= (uint64_t)(byte & 0x7FU) << (7 * i);
        if (byte < 0x80) return take(cursor, i + 1, encoding);
    }
    return fail(cursor, DNK_PROTO_MALFORMED);
}

static bool read_number(dnk_proto *cursor, dnk_wire wire, uint64_t *out, dnk_bytes *encoding) {
    if (wire == DNK_WIRE_VARINT) return read_varint(cursor, out, encoding);
    if (wire != DNK_WIRE_32 && wire != DNK_WIRE_64) return fail(cursor, DNK_PROTO_MALFORMED);
    if (!take(cursor, wire == DNK_WIRE_32 ? 4 : 8, encoding)) return false;
    *out = 0;
    memcpy(out, encoding->data, encoding->size);
    return true;
}

bool dnk_proto_number(dnk_proto *cursor, dnk_wire wire, uint64_t *out) {
    dnk_bytes encoding;
    return cursor->fault == DNK_PROTO_OK && cursor->rest.size > 0 && read_number(cursor, wire, out, &encoding);
}

bool dnk_proto_next(dnk_proto *cursor, dnk_proto_field *out) {
    uint64_t key = 0;
    if (!dnk_proto_number(cursor, DNK_WIRE_VARINT, &key)) return false;
    if (key >> 3 == 0 || key >> 3 > MAX_FIELD_NUMBER) return fail(cursor, DNK_PROTO_MALFORMED);
    *out = (dnk_proto_field){.number = (uint32_t)(key >> 3), .wire = (dnk_wire)(key & 7)};
    if (out->wire != DNK_WIRE_BYTES) return read_number(cursor, out->wire, &out->value, &out->bytes);
    uint64_t size = 0;
    return read_varint(cursor, &size, &out->bytes) && take(cursor, size, &out->bytes);
}
