/* Protocol Buffers' wire format: a cursor over one message, which copies nothing, and fields appended to a buffer. */
#ifndef DNK_FORMATS_PROTOBUF_H
#define DNK_FORMATS_PROTOBUF_H

#include "base/buffer.h"

typedef enum dnk_wire_type { DNK_WIRE_VARINT = 0, DNK_WIRE_64 = 1, DNK_WIRE_BYTES = 2, DNK_WIRE_32 = 5 } dnk_wire_type;

typedef enum dnk_proto_fault { DNK_PROTO_OK, DNK_PROTO_CUT, DNK_PROTO_MALFORMED } dnk_proto_fault;

typedef struct dnk_proto {
    dnk_bytes rest;        /* After a fault, it starts at what could not be read. */
    dnk_proto_fault fault; /* Sticks. */
} dnk_proto;

typedef struct dnk_proto_field {
    uint32_t number;
    dnk_wire_type wire;
    uint64_t value;  /* The bits of a number. */
    dnk_bytes bytes; /* The contents or, for a number, its encoding. */
} dnk_proto_field;

/* Both return false at the end and at a fault. */
bool dnk_proto_next(dnk_proto *cursor, dnk_proto_field *out);

/* The next bare number of type `wire`. A cursor over the `bytes` of a repeated field gives its items, packed or not. */
bool dnk_proto_number(dnk_proto *cursor, dnk_wire_type wire, uint64_t *out);

void dnk_proto_put_integer(dnk_buffer *out, uint32_t field, uint64_t value);
void dnk_proto_put_float(dnk_buffer *out, uint32_t field, float value);
void dnk_proto_put_bytes(dnk_buffer *out, uint32_t field, const void *data, size_t size);

/* What is appended between these two becomes a nested message. */
size_t dnk_proto_begin(dnk_buffer *out, uint32_t field);
void dnk_proto_end(dnk_buffer *out, size_t start);

#endif
