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

static bool read_number(dnk_proto *cursor, dnk_wire_type wire, uint64_t *out, dnk_bytes *encoding) {
    if (wire == DNK_WIRE_VARINT) return read_varint(cursor, out, encoding);
    if (wire != DNK_WIRE_32 && wire != DNK_WIRE_64) return fail(cursor, DNK_PROTO_MALFORMED);
    if (!take(cursor, wire == DNK_WIRE_32 ? 4 : 8, encoding)) return false;
    *out = 0;
    memcpy(out, encoding->data, encoding->size);
    return true;
}

bool dnk_proto_number(dnk_proto *cursor, dnk_wire_type wire, uint64_t *out) {
    dnk_bytes encoding;
    return cursor->fault == DNK_PROTO_OK && cursor->rest.size > 0 && read_number(cursor, wire, out, &encoding);
}

bool dnk_proto_next(dnk_proto *cursor, dnk_proto_field *out) {
    uint64_t key = 0;
    if (!dnk_proto_number(cursor, DNK_WIRE_VARINT, &key)) return false;
    if (key >> 3 == 0 || key >> 3 > MAX_FIELD_NUMBER) return fail(cursor, DNK_PROTO_MALFORMED);
    *out = (dnk_proto_field){.number = (uint32_t)(key >> 3), .wire = (dnk_wire_type)(key & 7)};
    if (out->wire != DNK_WIRE_BYTES) return read_number(cursor, out->wire, &out->value, &out->bytes);
    uint64_t size = 0;
    return read_varint(cursor, &size, &out->bytes) && take(cursor, size, &out->bytes);
}

static void put_varint(dnk_buffer *out, uint64_t value) {
    do {
        const uint8_t byte = (uint8_t)((value & 127) | (value > 127 ? 128 : 0));
        dnk_buffer_append(out, &byte, 1);
        value >>= 7;
    } while (value);
}

static void put_key(dnk_buffer *out, uint32_t field, dnk_wire_type wire) {
    put_varint(out, (uint64_t)field << 3 | wire);
}

void dnk_proto_put_integer(dnk_buffer *out, uint32_t field, uint64_t value) {
    put_key(out, field, DNK_WIRE_VARINT);
    put_varint(out, value);
}

void dnk_proto_put_float(dnk_buffer *out, uint32_t field, float value) {
    put_key(out, field, DNK_WIRE_32);
    dnk_buffer_append(out, &value, sizeof value);
}

void dnk_proto_put_bytes(dnk_buffer *out, uint32_t field, const void *data, size_t size) {
    put_key(out, field, DNK_WIRE_BYTES);
    put_varint(out, size);
    if (size) dnk_buffer_append(out, data, size);
}

size_t dnk_proto_begin(dnk_buffer *out, uint32_t field) {
    put_key(out, field, DNK_WIRE_BYTES);
    return out->size;
}

/* The size is known only now, so it is appended and then moved ahead of the contents. */
void dnk_proto_end(dnk_buffer *out, size_t start) {
    const size_t size = out->size - start;
    put_varint(out, size);
    if (out->failed) return;
    char prefix[10];
    const size_t length = out->size - start - size;
    memcpy(prefix, out->data + start + size, length);
    memmove(out->data + start + length, out->data + start, size);
    memcpy(out->data + start, prefix, length);
}
