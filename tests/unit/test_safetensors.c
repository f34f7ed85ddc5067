/* The safetensors reader and the .dnk container, on bytes. */
#include <stdlib.h>

#include "base/size.h"
#include "formats/dnk_file.h"
#include "support/check.h"

#define ENTRY(name, dtype, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

/* Exactly as long as the file, so that a sanitizer sees any read past its end. */
static dnk_bytes file_of(const char *header, size_t body_size) {
    const uint64_t length = strlen(header);
    const size_t size = sizeof length + (size_t)length + body_size;
    uint8_t *data = calloc(size, 1);
    require(data);
    memcpy(data, &length, sizeof length);
    memcpy(data + sizeof length, header, (size_t)length);
    return (dnk_bytes){data, size};
}

TEST(scalars_and_empty_tensors_are_legal_in_any_order) {
    const dnk_bytes bytes = file_of("{" ENTRY("matrix", "BF16", "2,3", "4,16") "," ENTRY(
                                        "empty", "I64", "0,7", "4,4") "," ENTRY("scalar", "F32", "", "0,4") "}  ",
                                    16);
    dnk_safetensors file;
    assert_ok(dnk_safetensors_open(bytes, &file, &test_error));
    const dnk_stored_tensor *matrix = dnk_safetensors_find(&file, "matrix");
    require(matrix && file.count == 3 && matrix == &file.tensors[2]);
    assert_int_equal(matrix->tensor.dtype, DNK_BF16);
    assert_int_equal(dnk_tensor_width(&matrix->tensor), 3);
    assert_ptr_equal(matrix->bytes.data, bytes.data + bytes.size - 12);
    assert_null(dnk_safetensors_find(&file, "other"));
    dnk_safetensors_close(&file);
    free((void *)bytes.data);
}

TEST(each_bad_layout_is_named) {
    static const struct {
        const char *header;
        size_t body_size;
        dnk_status status;
        const char *words;
    } cases[] = {
        {"[]", 0, DNK_INVALID_MODEL, "no safetensors header"},
        {"{\"a\":", 0, DNK_INVALID_MODEL, "invalid JSON"},
        {"{\"a\":3}", 0, DNK_INVALID_MODEL, "no dtype"},
        {"{\"__metadata__\":{\"a\":1}}", 0, DNK_INVALID_MODEL, "__metadata__"},
        {"{" ENTRY("a", "U8", "4", "0,4") "," ENTRY("a", "U8", "4", "0,4") "}", 4, DNK_INVALID_MODEL, "duplicate"},
        {"{" ENTRY("a", "U8", "4", "0,4") "," ENTRY("b", "U8", "4", "2,6") "}", 6, DNK_INVALID_MODEL, "overlaps"},
        {"{" ENTRY("a", "U8", "4", "1,5") "}", 5, DNK_INVALID_MODEL, "gap"},
        {"{" ENTRY("a", "U8", "4", "0,4") "}", 5, DNK_INVALID_MODEL, "follow the last tensor"},
        {"{" ENTRY("a", "U8", "4", "0,4") "}", 3, DNK_INVALID_MODEL, "incomplete"},
        {"{" ENTRY("a", "F32", "4", "0,4") "}", 4, DNK_INVALID_MODEL, "needs 16 bytes"},
        {"{" ENTRY("a", "U8", "4", "4,0") "}", 4, DNK_INVALID_MODEL, "not a range"},
        {"{" ENTRY("a", "U8", "-2,-2", "0,4") "}", 4, DNK_INVALID_MODEL, "list of sizes"},
        {"{" ENTRY("a", "U8", "65536,65536,65536,65536", "0,0") "}", 0, DNK_INVALID_MODEL, "overflows"},
        {"{" ENTRY("a", "U8", "1,1,1,1,1,1,1,1,1", "0,1") "}", 1, DNK_LIMIT_EXCEEDED, "rank is 9"},
        {"{" ENTRY("a", "F8_E5M2", "1", "0,1") "}", 1, DNK_UNSUPPORTED, "F8_E5M2"},
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        const dnk_bytes bytes = file_of(cases[i].header, cases[i].body_size);
        dnk_safetensors file;
        assert_fails(dnk_safetensors_open(bytes, &file, &test_error), cases[i].status, cases[i].words);
        free((void *)bytes.data);
    }
}

TEST(the_header_has_a_limit) {
    uint64_t words[] = {DNK_SAFETENSORS_HEADER_BYTES, '{'};
    const dnk_bytes bytes = {(const uint8_t *)words, sizeof words};
    dnk_safetensors file;
    assert_fails(dnk_safetensors_open(bytes, &file, &test_error), DNK_INVALID_MODEL, "incomplete");
    words[0]++;
    assert_fails(dnk_safetensors_open(bytes, &file, &test_error), DNK_LIMIT_EXCEEDED, "100000000");
}

static dnk_status produce_two_bytes(void *context, size_t index, dnk_sink *sink, dnk_error *err) {
    (void)context;
    assert_int_equal(index, 1);
    return dnk_sink_append(sink, "xy", 2, err);
}

static dnk_region sample_container(void) {
    const dnk_section sections[] = {{"given", 5, "hello"}, {"streamed", 2, NULL}, {"empty", 0, ""}};
    dnk_sink sink = {0};
    assert_ok(dnk_container_write(sections, DNK_COUNT_OF(sections), produce_two_bytes, NULL, &sink, &test_error));
    assert_int_equal(sink.written, sink.region.size);
    return sink.region;
}

static void expect_section(const dnk_container *container, const char *name, const char *content) {
    dnk_bytes section;
    assert_ok(dnk_container_section(container, name, &section, &test_error));
    assert_true(dnk_str_is(dnk_text_of(section), content));
    assert_int_equal((uintptr_t)section.data % DNK_SECTION_ALIGNMENT, 0);
}

static void overwrite(dnk_region region, const char *old, const char *fresh) {
    void *place = memmem(region.data, region.size, old, strlen(old));
    require(place);
    memcpy(place, fresh, strlen(old));
}

TEST(sections_come_back_aligned_and_checked) {
    dnk_region region = sample_container();
    dnk_container container;
    assert_ok(dnk_container_open((dnk_bytes){region.data, region.size}, &container, &test_error));
    expect_section(&container, "given", "hello");
    expect_section(&container, "streamed", "xy");
    expect_section(&container, "empty", "");
    dnk_bytes section;
    assert_fails(dnk_container_section(&container, "absent", &section, &test_error), DNK_NOT_FOUND, "absent");
    overwrite(region, "hello", "jello");
    assert_fails(dnk_container_section(&container, "given", &section, &test_error), DNK_INVALID_MODEL, "damaged");
    dnk_container_close(&container);
    dnk_region_free(&region);
}

TEST(a_newer_version_is_refused_by_name) {
    dnk_region region = sample_container();
    const dnk_bytes bytes = {region.data, region.size};
    dnk_container container;
    overwrite(region, "version\":\"1", "version\":\"2");
    assert_fails(dnk_container_open(bytes, &container, &test_error), DNK_UNSUPPORTED, "format version 2");
    overwrite(region, "dunnock", "sparrow");
    assert_fails(dnk_container_open(bytes, &container, &test_error), DNK_INVALID_MODEL, "not a .dnk file");
    dnk_region_free(&region);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalars_and_empty_tensors_are_legal_in_any_order),
        cmocka_unit_test(each_bad_layout_is_named),
        cmocka_unit_test(the_header_has_a_limit),
        cmocka_unit_test(sections_come_back_aligned_and_checked),
        cmocka_unit_test(a_newer_version_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
