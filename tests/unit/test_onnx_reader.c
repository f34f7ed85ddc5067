/* The ONNX reader on files that the onnx package would not write, and the importer on damaged ones. */
#include <unistd.h>

#include "base/random.h"
#include "base/size.h"
#include "graph/verify.h"
#include "import/onnx/onnx.h"
#include "support/check.h"
#include "support/folder.h"

/* ---- Writing messages. Numbers of fields are those of onnx.proto. ---- */

static void put_varint(dnk_buffer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) dnk_buffer_append(out, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    dnk_buffer_append(out, &(uint8_t){(uint8_t)value}, 1);
}

static void put_int(dnk_buffer *out, uint64_t number, int64_t value) {
    put_varint(out, number << 3);
    put_varint(out, (uint64_t)value);
}

static void put_bytes(dnk_buffer *out, uint64_t number, const void *data, size_t size) {
    put_varint(out, number << 3 | 2);
    put_varint(out, size);
    require(dnk_buffer_append(out, data, size));
}

static void put_text(dnk_buffer *out, uint64_t number, const char *text) {
    put_bytes(out, number, text, strlen(text));
}

/* Frees the message. */
static void put_message(dnk_buffer *out, uint64_t number, dnk_buffer message) {
    put_bytes(out, number, dnk_buffer_str(&message).data, message.size);
    dnk_buffer_free(&message);
}

static dnk_buffer inside(uint64_t number, dnk_buffer message) {
    dnk_buffer outer = {0};
    put_message(&outer, number, message);
    return outer;
}

static dnk_buffer tensor_of(const char *name, int64_t type, const int64_t *dims, size_t rank) {
    dnk_buffer tensor = {0};
    for (size_t axis = 0; axis < rank; axis++) put_int(&tensor, 1, dims[axis]);
    put_int(&tensor, 2, type);
    put_text(&tensor, 8, name);
    return tensor;
}

static dnk_buffer model_of(dnk_buffer graph) {
    dnk_buffer model = inside(7, graph);
    put_bytes(&model, 8, "\x10\x12", 2); /* Opset 18. */
    return model;
}

static dnk_status open_bytes(dnk_bytes bytes, dnk_onnx_model *out) {
    const dnk_path folder = folder_create();
    const dnk_status status =
        dnk_onnx_open(folder_write(&folder, "m.onnx", bytes.data, bytes.size).text, out, &test_error);
    folder_remove(&folder);
    return status;
}

/* Frees the graph. */
static dnk_status open_graph(dnk_buffer graph, dnk_onnx_model *out) {
    dnk_buffer model = model_of(graph);
    const dnk_status status = open_bytes(dnk_buffer_bytes(&model), out);
    dnk_buffer_free(&model);
    return status;
}

static dnk_status try_graph(dnk_buffer graph) {
    dnk_onnx_model model;
    dnk_status status = open_graph(graph, &model);
    for (size_t i = 0; i < model.graph.initializer_count && status == DNK_OK; i++) {
        status = dnk_onnx_tensor_load(&model.graph.initializers[i], &model.arena, &(dnk_tensor){0}, &test_error);
    }
    dnk_onnx_close(&model);
    return status;
}

/* ---- Tensors ---- */

/* Returns whether the elements stayed in the file's mapping. */
static bool load_equals(dnk_buffer tensor, const void *expected, size_t size) {
    dnk_onnx_model model;
    dnk_tensor loaded;
    assert_ok(open_graph(inside(5, tensor), &model));
    assert_ok(dnk_onnx_tensor_load(model.graph.initializers, &model.arena, &loaded, &test_error));
    assert_int_equal(dnk_tensor_bytes(&loaded), size);
    assert_memory_equal(loaded.data, expected, size);
    const bool mapped = (uintptr_t)loaded.data - (uintptr_t)model.files[0].mapping.data < model.files[0].mapping.size;
    dnk_onnx_close(&model);
    return mapped;
}

TEST(raw_and_packed_floats_are_not_copied) {
    static const float floats[] = {1.5F, -2, 3};
    static const uint64_t fields[] = {9, 4};
    for (size_t i = 0; i < DNK_COUNT_OF(fields); i++) {
        dnk_buffer tensor = tensor_of("w", 1, (int64_t[]){3}, 1);
        put_bytes(&tensor, fields[i], floats, sizeof floats);
        assert_true(load_equals(tensor, floats, sizeof floats));
    }
}

TEST(typed_fields_may_be_packed_or_not_or_both) {
    static const float floats[] = {1.5F, -2, 3};
    dnk_buffer tensor = tensor_of("w", 1, (int64_t[]){3}, 1);
    put_varint(&tensor, 4 << 3 | 5);
    dnk_buffer_append(&tensor, floats, sizeof *floats);
    put_bytes(&tensor, 4, floats + 1, 2 * sizeof *floats);
    assert_false(load_equals(tensor, floats, sizeof floats));

    tensor = tensor_of("w", 5, (int64_t[]){2, 2}, 2);
    put_int(&tensor, 5, -300);
    put_bytes(&tensor, 5, "\x01\x8E\x02", 3);
    put_int(&tensor, 5, 7);
    assert_false(load_equals(tensor, (int16_t[]){-300, 1, 270, 7}, 8));

    tensor = tensor_of("w", DNK_ONNX_UINT4, (int64_t[]){3}, 1);
    put_bytes(&tensor, 5, "\x21\x03", 2);
    assert_false(load_equals(tensor, "\x21\x03", 2));
}

static dnk_status try_tensor(int64_t type, const int64_t *dims, size_t rank, uint64_t field, const char *bytes) {
    dnk_buffer tensor = tensor_of("w", type, dims, rank);
    put_text(&tensor, field, bytes);
    return try_graph(inside(5, tensor));
}

TEST(a_tensor_must_have_what_its_shape_needs) {
    static const int64_t ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
    assert_ok(try_tensor(2, ones, 8, 9, "x"));
    assert_fails(try_tensor(2, ones, 9, 9, "x"), DNK_LIMIT_EXCEEDED, "rank of 9 is over the limit of 8");
    assert_fails(try_tensor(1, ones, 1, 9, "abc"), DNK_INVALID_MODEL, "3 bytes, and its shape needs 4");
    assert_fails(try_tensor(7, (int64_t[]){INT64_C(1) << 26}, 1, 7, "ab"), DNK_INVALID_MODEL, "it has 2 elements");
    assert_fails(try_tensor(7, ones, 1, 7, "\x80"), DNK_INVALID_MODEL, "malformed");
    assert_fails(try_tensor(1, (int64_t[]){-1}, 1, 9, ""), DNK_INVALID_MODEL, "negative or too large");
    assert_fails(try_tensor(1, (int64_t[]){0, INT64_MAX, 4}, 3, 9, ""), DNK_INVALID_MODEL, "negative or too large");
    assert_fails(try_tensor(17, ones, 1, 9, "x"), DNK_UNSUPPORTED, "FLOAT8E4M3FN");
    assert_fails(try_tensor(99, ones, 1, 9, "x"), DNK_UNSUPPORTED, "of a newer ONNX");
}

/* ---- Limits ---- */

static dnk_buffer repeated(uint64_t number, size_t count) {
    dnk_buffer graph = {0};
    for (size_t i = 0; i < count; i++) put_text(&graph, number, "");
    return graph;
}

TEST(nodes_and_tensors_have_limits) {
    dnk_onnx_model model;
    assert_ok(try_graph(repeated(1, DNK_ONNX_MAX_NODES)));
    assert_fails(try_graph(repeated(1, DNK_ONNX_MAX_NODES + 1)), DNK_LIMIT_EXCEEDED, "limit of 1048576 nodes");
    assert_ok(open_graph(repeated(5, DNK_ONNX_MAX_TENSORS), &model));
    dnk_onnx_close(&model);
    assert_fails(try_graph(repeated(5, DNK_ONNX_MAX_TENSORS + 1)), DNK_LIMIT_EXCEEDED, "limit of 1048576 tensors");
}

/* The model and its graph are two levels, and each node, attribute and graph inside them is one more. */
static dnk_buffer nested(size_t levels) {
    dnk_buffer message = {0};
    for (size_t level = levels; level > 2; level--) {
        static const uint64_t fields[] = {1, 5, 6};
        if (level % 3 == 1) put_int(&message, 20, level == levels ? DNK_ONNX_INT : DNK_ONNX_GRAPH);
        message = inside(fields[level % 3], message);
    }
    return message;
}

TEST(nesting_has_a_limit) {
    assert_ok(try_graph(nested(DNK_ONNX_MAX_NESTING)));
    assert_fails(try_graph(nested(DNK_ONNX_MAX_NESTING + 1)), DNK_LIMIT_EXCEEDED, "limit of 100 levels");
}

/* The file is sparse: a model, then a doc_string of zeros. */
static dnk_status try_size(uint64_t size) {
    dnk_buffer bytes = model_of((dnk_buffer){0});
    put_varint(&bytes, 6 << 3 | 2);
    put_varint(&bytes, size - bytes.size - 5);
    const dnk_path folder = folder_create();
    const dnk_path path = folder_write(&folder, "m.onnx", bytes.data, bytes.size);
    require(truncate(path.text, (off_t)size) == 0);
    dnk_onnx_model model;
    const dnk_status status = dnk_onnx_open(path.text, &model, &test_error);
    dnk_onnx_close(&model);
    folder_remove(&folder);
    dnk_buffer_free(&bytes);
    return status;
}

TEST(the_file_has_a_limit) {
    assert_ok(try_size(DNK_ONNX_MAX_BYTES));
    assert_fails(try_size(DNK_ONNX_MAX_BYTES + 1), DNK_LIMIT_EXCEEDED, "over the limit of 2147483648");
}

/* ---- Damage ---- */

/* Each letter of `inputs` is a name. */
static dnk_buffer node_of(const char *op_type, const char *inputs, const char *output) {
    dnk_buffer node = {0};
    for (; *inputs; inputs++) put_bytes(&node, 1, inputs, 1);
    put_text(&node, 2, output);
    put_text(&node, 4, op_type);
    return node;
}

static void put_attribute(dnk_buffer *node, const char *name, int64_t type, dnk_buffer value) {
    put_text(&value, 1, name);
    put_int(&value, 20, type);
    put_message(node, 5, value);
}

static dnk_buffer declared(const char *name, int64_t type, const char *first_axis) {
    dnk_buffer axis = {0};
    put_text(&axis, 2, first_axis);
    dnk_buffer shape = inside(1, axis);
    put_bytes(&shape, 1, "\x08\x02", 2);
    dnk_buffer tensor = inside(2, shape);
    put_int(&tensor, 1, type);
    dnk_buffer value = inside(2, inside(1, tensor));
    put_text(&value, 1, name);
    return value;
}

static dnk_buffer branch(const char *op_type, const char *inputs) {
    dnk_buffer graph = inside(1, node_of(op_type, inputs, "r"));
    put_message(&graph, 12, declared("r", 1, ""));
    return inside(6, graph);
}

static dnk_buffer sample_model(void) {
    dnk_buffer graph = inside(11, declared("x", 1, "n"));
    put_message(&graph, 11, declared("k", 7, "2*n + 1"));
    dnk_buffer tensor = tensor_of("w", 1, (int64_t[]){2, 2}, 2);
    put_bytes(&tensor, 9, (float[]){1, 2, 3, 4}, 16);
    put_message(&graph, 5, tensor);
    tensor = tensor_of("i", 7, NULL, 0);
    put_int(&tensor, 7, 0);
    put_message(&graph, 5, tensor);
    put_message(&graph, 1, node_of("Gemm", "xw", "m"));
    put_message(&graph, 1, node_of("Shape", "m", "s"));
    put_message(&graph, 1, node_of("Gather", "si", "g"));
    put_message(&graph, 1, node_of("Equal", "gi", "c"));
    dnk_buffer node = node_of("If", "c", "f");
    put_attribute(&node, "then_branch", DNK_ONNX_GRAPH, branch("Reshape", "xs"));
    put_attribute(&node, "else_branch", DNK_ONNX_GRAPH, branch("Softmax", "m"));
    put_message(&graph, 1, node);
    node = node_of("Transpose", "f", "y");
    dnk_buffer perm = {0};
    put_bytes(&perm, 8, "\x01\x00", 2);
    put_attribute(&node, "perm", DNK_ONNX_INTS, perm);
    put_message(&graph, 1, node);
    put_message(&graph, 12, declared("y", 1, "n"));
    return model_of(graph);
}

/* Whatever imports must be a sound graph, and whatever does not must say why. */
static dnk_status import_bytes(dnk_bytes bytes) {
    dnk_onnx_model model;
    dnk_graph *graph = NULL;
    assert_ok(dnk_graph_create(&graph, &test_error));
    test_error.message[0] = '\0';
    dnk_status status = open_bytes(bytes, &model);
    if (status == DNK_OK) status = dnk_onnx_import_plain(&model, &(dnk_onnx_plain){0}, graph, &test_error);
    if (status == DNK_OK) assert_ok(dnk_graph_verify(graph, &test_error));
    require(status == DNK_OK || (status != DNK_OUT_OF_MEMORY && test_error.message[0]));
    dnk_graph_destroy(graph);
    dnk_onnx_close(&model);
    return status;
}

TEST(every_cut_is_named) {
    dnk_buffer model = sample_model();
    assert_ok(import_bytes(dnk_buffer_bytes(&model)));
    for (size_t size = 1; size < model.size; size++) {
        assert_fails(import_bytes((dnk_bytes){(const uint8_t *)model.data, size}), DNK_INVALID_MODEL, "cut short");
    }
    dnk_buffer_free(&model);
}

TEST(seeded_damage_gives_an_error_or_a_sound_graph) {
    enum { ROUNDS = 3000 };
    dnk_random random = {1};
    size_t imported = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        dnk_buffer model = sample_model();
        for (size_t i = 0; i <= round % 3; i++) {
            uint8_t *byte = (uint8_t *)model.data + dnk_random_next(&random) % model.size;
            const uint64_t noise = dnk_random_next(&random);
            *byte = (uint8_t)(round % 2 ? noise : *byte ^ 1U << noise % 8);
        }
        imported += import_bytes(dnk_buffer_bytes(&model)) == DNK_OK;
        dnk_buffer_free(&model);
    }
    assert_in_range(imported, ROUNDS / 100, ROUNDS / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(raw_and_packed_floats_are_not_copied),
        cmocka_unit_test(typed_fields_may_be_packed_or_not_or_both),
        cmocka_unit_test(a_tensor_must_have_what_its_shape_needs),
        cmocka_unit_test(nodes_and_tensors_have_limits),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(the_file_has_a_limit),
        cmocka_unit_test(every_cut_is_named),
        cmocka_unit_test(seeded_damage_gives_an_error_or_a_sound_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
