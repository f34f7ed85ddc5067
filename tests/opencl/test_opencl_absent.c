/* A build without OpenCL's headers. This program has absent.c in the back end's place. */
#include <string.h>

#include "support/check.h"
#include "support/folder.h"
#include "support/tiny_model.h"

TEST(the_gpu_is_listed_with_the_reason) {
    dnk_device_info info = {.struct_size = sizeof info};
    assert_ok(dnk_device_describe(1, &info, &test_error));
    assert_string_equal(info.kind, "gpu");
    assert_false(info.available);
    assert_non_null(strstr(info.description, "CL/cl.h"));
}

TEST(the_gpu_is_refused_and_auto_takes_the_cpu) {
    const dnk_path folder = tiny_model_create((tiny_model){0});
    const dnk_model_options on_gpu = {.struct_size = sizeof on_gpu, .device = "gpu"};
    dnk_model *model = NULL;
    assert_fails(dnk_model_open(folder.text, &on_gpu, &model, &test_error), DNK_UNSUPPORTED, "CL/cl.h");
    assert_ok(dnk_model_open(folder.text, NULL, &model, &test_error));
    dnk_model_info info = {.struct_size = sizeof info};
    assert_ok(dnk_model_describe(model, &info, &test_error));
    assert_memory_equal(info.device, "cpu: ", 5);
    dnk_model_close(model);
    folder_remove(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gpu_is_listed_with_the_reason),
        cmocka_unit_test(the_gpu_is_refused_and_auto_takes_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
