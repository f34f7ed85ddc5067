/* The protobuf cursor, on buffers that end at a guard page. */
#include "base/random.h"
#include "formats/protobuf.h"
#include "support/check.h"
#include "support/guarded.h"

/* 1: 150. 2: "testing". 3: -2. 4: 1.0 as a float. 5: 1.0 as a double. 300: packed 3, 270 and 86942. */
static const char sample[] = "\x08\x96\x01"
                             "\x12\x07testing"
                             "\x18\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01"
                             "\x25\x00\x00\x80\x3F"
                             "\x29\x00\x00\x00\x00\x00\x00\xF0\x3F"
                             "\xE2\x12\x06\x03\x8E\x02\x9E\xA7\x05";

static dnk_proto_field next_field(dnk_proto *cursor, uint32_t number, dnk_wire_type wire) {
    dnk_proto_field field;
    require(dnk_proto_next(cursor, &field));
    assert_int_equal(field.number, number);
    assert_int_equal(field.wire, wire);
    return field;
}

static void assert_items(dnk_bytes bytes, const uint64_t *expected, size_t count) {
    dnk_proto items = {.rest = bytes};
    uint64_t item = 0;
    for (size_t i = 0; i < count; i++) {
        require(dnk_proto_number(&items, DNK_WIRE_VARINT, &item));
        assert_int_equal(item, expected[i]);
    }
    assert_false(dnk_proto_number(&items, DNK_WIRE_VARINT, &item));
    assert_int_equal(items.fault, DNK_PROTO_OK);
}

TEST(each_wire_type_is_read_in_place) {
    dnk_proto cursor = {.rest = {(const uint8_t *)sample, sizeof sample - 1}};
    assert_items(next_field(&cursor, 1, DNK_WIRE_VARINT).bytes, (uint64_t[]){150}, 1);
    const dnk_bytes text = next_field(&cursor, 2, DNK_WIRE_BYTES).bytes;
    assert_ptr_equal(text.data, sample + 5);
    assert_int_equal(text.size, 7);
    assert_int_equal(next_field(&cursor, 3, DNK_WIRE_VARINT).value, (uint64_t)-2);
    assert_int_equal(next_field(&cursor, 4, DNK_WIRE_32).value, 0x3F800000);
    assert_int_equal(next_field(&cursor, 5, DNK_WIRE_64).value, UINT64_C(0x3FF0000000000000));
    assert_items(next_field(&cursor, 300, DNK_WIRE_BYTES).bytes, (uint64_t[]){3, 270, 86942}, 3);
    assert_false(dnk_proto_next(&cursor, &(dnk_proto_field){0}));
    assert_int_equal(cursor.fault, DNK_PROTO_OK);
}

static dnk_proto_fault walk(const void *data, size_t size) {
    uint8_t *copy = guarded_copy(data, size);
    dnk_proto cursor = {.rest = {copy, size}};
    dnk_proto_field field;
    while (dnk_proto_next(&cursor, &field)) {
        require(field.bytes.data > copy && field.bytes.size <= (size_t)(copy + size - field.bytes.data));
    }
    assert_false(dnk_proto_next(&cursor, &field));
    guarded_free(copy);
    return cursor.fault;
}

TEST(a_cut_is_a_fault_unless_it_falls_between_fields) {
    for (size_t size = 1; size < sizeof sample - 1; size++) {
        const bool between = size == 3 || size == 12 || size == 23 || size == 28 || size == 37;
        assert_int_equal(walk(sample, size), between ? DNK_PROTO_OK : DNK_PROTO_CUT);
    }
    assert_int_equal(walk("\x0A\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01", 11), DNK_PROTO_CUT);
}

TEST(what_no_encoder_writes_is_malformed) {
    assert_int_equal(walk("\x00\x01", 2), DNK_PROTO_MALFORMED);                 /* Field 0. */
    assert_int_equal(walk("\x0B\x0C", 2), DNK_PROTO_MALFORMED);                 /* A group. */
    assert_int_equal(walk("\x0F\x01", 2), DNK_PROTO_MALFORMED);                 /* Wire type 7. */
    assert_int_equal(walk("\x80\x80\x80\x80\x10\x01", 6), DNK_PROTO_MALFORMED); /* Field 2^29. */
    assert_int_equal(walk("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", 12), DNK_PROTO_MALFORMED);
}

TEST(no_field_of_a_damaged_message_leaves_it) {
    dnk_random random = {7};
    size_t faults = 0;
    for (size_t round = 0; round < 2000; round++) {
        uint8_t bytes[sizeof sample];
        memcpy(bytes, sample, sizeof bytes);
        for (size_t i = 0; i < 3; i++) {
            bytes[dnk_random_next(&random) % sizeof bytes] = (uint8_t)dnk_random_next(&random);
        }
        faults += walk(bytes, sizeof bytes - 1) != DNK_PROTO_OK;
    }
    assert_in_range(faults, 100, 1900);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wire_type_is_read_in_place),
        cmocka_unit_test(a_cut_is_a_fault_unless_it_falls_between_fields),
        cmocka_unit_test(what_no_encoder_writes_is_malformed),
        cmocka_unit_test(no_field_of_a_damaged_message_leaves_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
