/* Knows no schema: bytes that read as a message are taken for one. It has a reader of its own, since a mutator must not
 * fail with the code that it tests. */
#include "fuzz/mutate.h"

enum { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5 };

typedef struct field {
    uint64_t tag, number;
    dnk_bytes whole, payload;
} field;

static bool take_varint(dnk_bytes *rest, uint64_t *out) {
    *out = 0;
    for (unsigned shift = 0; shift < 64 && rest->size; shift += 7) {
        const uint8_t byte = *rest->data++;
        rest->size--;
        *out |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

static void put_varint(uint64_t value, dnk_buffer *out) {
    for (; value >= 0x80; value >>= 7) dnk_buffer_append(out, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    dnk_buffer_append(out, &(uint8_t){(uint8_t)value}, 1);
}

static bool take_field(dnk_bytes *rest, field *out) {
    *out = (field){.whole = *rest};
    if (!take_varint(rest, &out->tag) || out->tag < 8) return false;
    const uint64_t kind = out->tag % 8;
    const bool is_fixed = kind == FIXED64 || kind == FIXED32;
    if (!is_fixed && !((kind == VARINT || kind == BYTES) && take_varint(rest, &out->number))) return false;
    const uint64_t size = kind == BYTES ? out->number : kind == FIXED64 ? 8 : kind == FIXED32 ? 4 : 0;
    if (size > rest->size) return false;
    out->payload = (dnk_bytes){rest->data, (size_t)size};
    *rest = (dnk_bytes){rest->data + size, rest->size - (size_t)size};
    out->whole.size -= rest->size;
    return true;
}

static void put_payload(dnk_bytes payload, dnk_random *random, dnk_buffer *out) {
    if (fuzz_below(random, 32) && fuzz_mutate_protobuf(payload, random, out)) return;
    if (payload.size && payload.size % 4 == 0 && fuzz_below(random, 4)) { /* The elements of a tensor. */
        const size_t width = payload.size % 8 ? 4 : 8, at = fuzz_below(random, payload.size / width) * width;
        const int64_t number = fuzz_number(payload.data[at], random);
        require(dnk_buffer_append(out, payload.data, payload.size));
        memcpy(out->data + out->size - payload.size + at, &number, width);
    } else if (fuzz_below(random, 2)) {
        dnk_buffer_printf(out, "%s", fuzz_word(random));
    } else {
        fuzz_mutate_bytes(payload, out);
    }
}

static void put_changed(const field *old, dnk_random *random, dnk_buffer *out) {
    put_varint(fuzz_below(random, 32) ? old->tag : (1 + fuzz_below(random, 24)) * 8 + old->tag % 8, out);
    if (old->tag % 8 == BYTES) {
        dnk_buffer payload = {0};
        put_payload(old->payload, random, &payload);
        put_varint(payload.size, out);
        dnk_buffer_append(out, dnk_buffer_str(&payload).data, payload.size);
        dnk_buffer_free(&payload);
        return;
    }
    const int64_t number = fuzz_number((int64_t)old->number, random);
    if (old->tag % 8 == VARINT) put_varint((uint64_t)number, out);
    dnk_buffer_append(out, &number, old->payload.size);
}

bool fuzz_mutate_protobuf(dnk_bytes part, dnk_random *random, dnk_buffer *out) {
    field chosen = {0};
    size_t total = 0;
    for (dnk_bytes rest = part; rest.size;) {
        field next;
        if (!take_field(&rest, &next)) return false;
        const size_t weight = 8 + (next.whole.size < 256 ? next.whole.size : 256);
        if (fuzz_below(random, total += weight) < weight) chosen = next;
    }
    if (!total) return false;
    const size_t before = (size_t)(chosen.whole.data - part.data), choice = fuzz_below(random, 24);
    dnk_buffer_append(out, part.data, before + (choice < 2 ? chosen.whole.size : 0));
    if (choice == 0) dnk_buffer_append(out, chosen.whole.data, chosen.whole.size);
    if (choice == 1 || choice > 2) put_changed(&chosen, random, out);
    return dnk_buffer_append(out, chosen.whole.data + chosen.whole.size, part.size - before - chosen.whole.size);
}
