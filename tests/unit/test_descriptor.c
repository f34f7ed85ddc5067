/* What opening by descriptor promises its caller, and the prediction's side of the API. */
#include <fcntl.h>
#include <unistd.h>

#include "support/check.h"
#include "support/folder.h"
#include "support/tiny_model.h"

static dnk_status try_open(int fd, uint64_t offset, uint64_t length) {
    dnk_model *model = NULL;
    const dnk_status status = dnk_model_open_fd(fd, offset, length, NULL, &model, &test_error);
    assert_true((status == DNK_OK) == (model != NULL));
    dnk_model_close(model);
    return status;
}

TEST(the_caller_keeps_the_descriptor_and_its_position) {
    const dnk_path folder = tiny_model_create((tiny_model){0});
    const dnk_path file = folder_path(&folder, "model.dnk");
    assert_ok(dnk_model_convert(folder.text, NULL, file.text, &test_error));
    const int fd = open(file.text, O_RDONLY | O_CLOEXEC);
    require(fd >= 0);
    assert_int_equal(lseek(fd, 77, SEEK_SET), 77);
    assert_ok(try_open(fd, 0, UINT64_MAX));
    assert_fails(try_open(fd, 0, 5000), DNK_INVALID_MODEL, "at offset 0");
    assert_int_equal(lseek(fd, 0, SEEK_CUR), 77);
    assert_int_equal(close(fd), 0);
    folder_remove(&folder);
}

TEST(what_cannot_be_mapped_is_refused_by_name) {
    const dnk_path folder = folder_create();
    const dnk_path file = folder_write_text(&folder, "text", "0123456789");
    int fds[] = {-1, -1, open(file.text, O_RDONLY | O_CLOEXEC), open(file.text, O_WRONLY | O_CLOEXEC),
                 open(folder.text, O_RDONLY | O_CLOEXEC)};
    require(pipe2(fds, O_CLOEXEC) == 0);
    assert_fails(try_open(fds[0], 0, 10), DNK_INVALID_ARGUMENT, "is a pipe");
    assert_fails(try_open(fds[3], 0, 10), DNK_INVALID_ARGUMENT, "not open for reading");
    assert_fails(try_open(fds[4], 0, 10), DNK_INVALID_ARGUMENT, "is a folder");
    assert_fails(try_open(-1, 0, 10), DNK_INVALID_ARGUMENT, "descriptor -1");
    assert_fails(try_open(fds[2], 4, 7), DNK_INVALID_ARGUMENT, "7 bytes at offset 4 end past");
    assert_fails(try_open(fds[2], 11, UINT64_MAX), DNK_INVALID_ARGUMENT, "end past");
    assert_fails(try_open(fds[2], 4, UINT64_MAX - 1), DNK_INVALID_ARGUMENT, "end past");
    assert_fails(try_open(fds[2], 4, 0), DNK_INVALID_ARGUMENT, "empty");
    assert_fails(try_open(fds[2], 4, 6), DNK_UNSUPPORTED, "no .dnk, GGUF or ONNX file starts there");
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++) close(fds[i]);
    folder_remove(&folder);
}

TEST(a_prediction_writes_nothing_and_agrees_with_the_load) {
    const dnk_path folder = tiny_model_create((tiny_model){.context = 131072, .head_size = 128});
    const dnk_path cache = folder_create();
    dnk_model_options options = {.struct_size = sizeof options, .device = "cpu", .cache_dir = cache.text};
    dnk_memory_prediction p = {.struct_size = sizeof p};
    assert_ok(dnk_model_predict(folder.text, &options, &p, &test_error));
    assert_int_equal(p.cache_bytes_per_token, 2 * 2 * 2 * (128 + 4)); /* Sides, layers, heads; codes and a scale. */
    assert_int_equal(p.cache_bytes, p.cache_bytes_per_token * p.context);
    assert_int_equal(p.peak_bytes, p.weight_bytes + p.cache_bytes + p.working_bytes + p.tokenizer_bytes);
    assert_true(p.tokenizer_bytes > 0 && !p.lower_bound);

    dnk_model *model = NULL;
    options.memory_limit = p.weight_bytes;
    assert_ok(dnk_model_predict(folder.text, &options, &p, &test_error));
    assert_false(p.fits);
    assert_fails(dnk_model_open(folder.text, &options, &model, &test_error), DNK_OUT_OF_MEMORY, p.note);
    options.memory_limit = p.peak_bytes + 4000000;
    assert_ok(dnk_model_predict(folder.text, &options, &p, &test_error));
    assert_true(p.fits && p.available_bytes == options.memory_limit && p.context < 8192);
    assert_int_equal(folder_count(&cache), 0);

    dnk_model_info info = {.struct_size = sizeof info};
    assert_ok(dnk_model_open(folder.text, &options, &model, &test_error));
    assert_ok(dnk_model_describe(model, &info, &test_error));
    assert_int_equal(info.context, p.context);
    assert_int_equal(info.weight_bytes, p.weight_bytes);
    assert_non_null(strstr(info.notes, p.note));
    dnk_model_close(model);
    folder_remove(&cache);
    folder_remove(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_caller_keeps_the_descriptor_and_its_position),
        cmocka_unit_test(what_cannot_be_mapped_is_refused_by_name),
        cmocka_unit_test(a_prediction_writes_nothing_and_agrees_with_the_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
