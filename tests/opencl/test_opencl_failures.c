/* Each kind of OpenCL call fails in turn. That must give a clear error or the right logits, and release everything. */
#include <math.h>
#include <stdlib.h>

#include "backend/opencl/opencl.h"
#include "base/size.h"
#include "opencl/steering.h"
#include "support/folder.h"
#include "support/sketch.h"

static const dnk_model_options on_gpu = {.device = "gpu"};

TEST(a_missing_library_is_named) {
    static const struct {
        const char *library;
        const char *words;
    } cases[] = {{"/absent/libOpenCL.so", "DUNNOCK_OPENCL_LIBRARY: /absent/libOpenCL.so"},
                 {"libm.so.6", "libm.so.6 is no OpenCL 1.2 library: it lacks clGetPlatformIDs"}};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        require(setenv("DUNNOCK_OPENCL_LIBRARY", cases[i].library, 1) == 0);
        dnk_model *model = NULL;
        assert_fails(steering_open(on_gpu, &model), DNK_UNSUPPORTED, cases[i].words);
        assert_ok(steering_open((dnk_model_options){0}, &model));
        assert_memory_equal(steering_describe(model).device, "cpu: ", 5);
        dnk_model_close(model);
    }
}

static void assert_opening_fails(layer_call call, size_t nth) {
    opencl_layer *layer = layer_use((layer_device){PHONE});
    layer_fail(layer, call, nth, CL_OUT_OF_RESOURCES);
    dnk_model *model = NULL;
    const dnk_status status = steering_open(on_gpu, &model);
    if (status == DNK_OK || !strstr(test_error.message, "CL_OUT_OF_RESOURCES") || layer->objects != 0) {
        fail_msg("call %zu of kind %d: status %d, %ld objects left, '%s'", nth, (int)call, (int)status, layer->objects,
                 test_error.message);
    }
}

/* The first call of each kind comes early. The last is in the self-check, after the model's own compilation. */
TEST(a_failure_while_opening_is_reported) {
    static const layer_call early[] = {
        CALL_GetPlatformIDs,     CALL_GetPlatformInfo, CALL_GetDeviceInfo,     CALL_CreateContext,
        CALL_CreateCommandQueue, CALL_CreateBuffer,    CALL_EnqueueFillBuffer, CALL_CreateProgramWithSource,
        CALL_BuildProgram,       CALL_CreateKernel,    CALL_SetKernelArg,      CALL_GetKernelWorkGroupInfo};
    static const layer_call late[] = {CALL_CreateBuffer, CALL_SetKernelArg, CALL_EnqueueNDRangeKernel};
    const opencl_layer *layer = layer_use((layer_device){PHONE});
    dnk_model *model = NULL;
    assert_ok(steering_open(on_gpu, &model));
    const layer_record clean = layer->record;
    dnk_model_close(model);
    for (size_t i = 0; i < DNK_COUNT_OF(early); i++) assert_opening_fails(early[i], 1);
    for (size_t i = 0; i < DNK_COUNT_OF(late); i++) assert_opening_fails(late[i], clean.calls[late[i]]);
}

TEST(a_lack_of_memory_leaves_the_model_usable) {
    static const layer_call calls[] = {CALL_CreateBuffer,       CALL_CreateKernel,         CALL_SetKernelArg,
                                       CALL_EnqueueWriteBuffer, CALL_EnqueueNDRangeKernel, CALL_EnqueueReadBuffer};
    opencl_layer *layer = layer_use((layer_device){PHONE});
    dnk_model *model = NULL;
    assert_ok(steering_open(on_gpu, &model));
    const long objects = layer->objects;
    for (size_t i = 0; i < DNK_COUNT_OF(calls); i++) {
        layer_fail(layer, calls[i], calls[i] == CALL_CreateBuffer ? 1 : 2, CL_MEM_OBJECT_ALLOCATION_FAILURE);
        assert_fails(steering_run(model), DNK_OUT_OF_MEMORY, "CL_MEM_OBJECT_ALLOCATION_FAILURE");
        assert_int_equal(layer->objects, objects);
        assert_ok(steering_run(model));
    }
    dnk_model_close(model);
}

/* The layer's device recovers at once, but what it holds can no longer be trusted. */
TEST(a_lost_device_stays_lost) {
    static const layer_call calls[] = {CALL_EnqueueWriteBuffer,    CALL_EnqueueNDRangeKernel, CALL_Flush, CALL_Finish,
                                       CALL_GetEventProfilingInfo, CALL_EnqueueReadBuffer};
    for (size_t i = 0; i < DNK_COUNT_OF(calls); i++) {
        opencl_layer *layer = layer_use((layer_device){PHONE});
        dnk_model *model = NULL;
        assert_ok(steering_open(on_gpu, &model));
        layer_fail(layer, calls[i], 2, CL_OUT_OF_RESOURCES);
        for (size_t again = 0; again < 2; again++) {
            assert_fails(steering_run(model), DNK_DEVICE_ERROR, again ? "opened again" : "CL_OUT_OF_RESOURCES");
        }
        dnk_model_close(model);
        assert_int_equal(layer->objects, 0);
    }
}

static void run_out_of_memory_next(void *layer) {
    layer_fail(layer, CALL_Finish, 1, CL_OUT_OF_HOST_MEMORY);
}

TEST(a_lack_of_memory_does_not_hide_a_lost_device) {
    opencl_layer *layer = layer_use((layer_device){PHONE});
    dnk_model *model = NULL;
    assert_ok(steering_open(on_gpu, &model));
    layer_hook(layer, CALL_EnqueueReadBuffer, 1, run_out_of_memory_next, layer);
    layer->fault.code = CL_OUT_OF_RESOURCES;
    assert_fails(steering_run(model), DNK_DEVICE_ERROR, "CL_OUT_OF_RESOURCES");
    assert_fails(steering_run(model), DNK_DEVICE_ERROR, "opened again");
    dnk_model_close(model);
}

TEST(a_device_lost_during_a_shift_stays_lost) {
    static const layer_call calls[] = {CALL_EnqueueMapBuffer, CALL_EnqueueUnmapMemObject};
    static const int32_t tokens[30];
    for (size_t i = 0; i < DNK_COUNT_OF(calls); i++) {
        opencl_layer *layer = layer_use((layer_device){PHONE});
        dnk_model *model = NULL;
        dnk_sequence *sequence = NULL;
        assert_ok(steering_open(on_gpu, &model));
        const dnk_sequence_options options = {.struct_size = sizeof options, .shift = true};
        assert_ok(dnk_sequence_create(model, &options, &sequence, &test_error));
        assert_ok(steering_continue(sequence));
        layer_fail(layer, calls[i], 3, CL_OUT_OF_RESOURCES);
        assert_fails(dnk_sequence_append(sequence, tokens, 30, &test_error), DNK_DEVICE_ERROR, "CL_OUT_OF_RESOURCES");
        assert_fails(dnk_sequence_append(sequence, tokens, 1, &test_error), DNK_DEVICE_ERROR, "opened again");
        dnk_sequence_destroy(sequence);
        dnk_model_close(model);
        assert_int_equal(layer->objects, 0);
    }
}

/* Only long launches and later segments have one, and the self-check's are neither. */
TEST(the_self_check_sees_a_driver_drop_global_offsets) {
    layer_use((layer_device){PHONE, .drops_offsets = true});
    dnk_model *model = NULL;
    assert_fails(steering_open(on_gpu, &model), DNK_DEVICE_ERROR, "failed the self-check");
}

TEST(a_verdict_is_kept_for_its_driver_and_format) {
    const dnk_path cache = folder_create();
    const dnk_model_options options = {.device = "gpu", .cache_dir = cache.text};
    dnk_model *model = NULL;
    for (size_t round = 0; round < 2; round++) {
        const opencl_layer *layer = layer_use((layer_device){PHONE, .driver = "1", .idle_kernel = "attention_append"});
        assert_fails(steering_open(options, &model), DNK_DEVICE_ERROR, "failed the self-check: Attention");
        assert_int_equal(layer->record.calls[CALL_EnqueueNDRangeKernel] > 0, round == 0);
    }
    for (size_t round = 0; round < 2; round++) {
        const opencl_layer *layer = layer_use((layer_device){PHONE, .driver = "2"});
        assert_ok(steering_open(options, &model));
        assert_int_equal(layer->record.calls[CALL_EnqueueNDRangeKernel] > 0, round == 0);
        dnk_model_close(model);
    }
    /* The same kernels, on weights of another format. */
    const opencl_layer *layer = layer_use((layer_device){PHONE, .driver = "2"});
    assert_ok(steering_open(
        (dnk_model_options){.device = "gpu", .weights = "f16", .kv = "f32", .cache_dir = cache.text}, &model));
    assert_true(layer->record.calls[CALL_EnqueueNDRangeKernel] > 0);
    dnk_model_close(model);
    folder_remove(&cache);
}

static bool is_checked(const dnk_path *cache, bool biased, float weight) {
    const opencl_layer *layer = layer_use((layer_device){PHONE});
    sketch s = sketch_begin(NULL, 0);
    const float table[SKETCH_TOKENS * 16] = {weight};
    sketch_end(&s, sketch_linear(&s, sketch_lookup(&s, table, 16), 16, biased));
    const dnk_program_options options = {.context = 1, .kv = DNK_F32, .cache_dir = cache->text};
    dnk_program *program = NULL;
    assert_ok(dnk_backend_opencl.compile(s.graph, &options, &program, &test_error));
    program->backend->destroy(program);
    dnk_graph_destroy(s.graph);
    return layer->record.calls[CALL_EnqueueNDRangeKernel] > 0;
}

/* The launches are the same, and only the path through their kernel differs. */
TEST(a_verdict_does_not_cover_a_bias_that_it_never_met) {
    const dnk_path cache = folder_create();
    assert_true(is_checked(&cache, false, 1));
    assert_false(is_checked(&cache, false, 1));
    assert_true(is_checked(&cache, true, 1));
    folder_remove(&cache);
}

/* Such weights pass whatever the kernels do with them. */
TEST(a_verdict_on_weights_of_nan_does_not_cover_a_sound_model) {
    const dnk_path cache = folder_create();
    assert_true(is_checked(&cache, false, NAN));
    assert_true(is_checked(&cache, false, 1));
    folder_remove(&cache);
}

/* Gets one program in a new context, while the first call of a kind fails. Returns whether it was built from source. */
static bool builds_from_source(const dnk_path *cache, const char *driver, layer_call failing) {
    opencl_layer *layer = layer_use((layer_device){PHONE, .platform = "Snapdragon", .driver = driver});
    layer->fault = (layer_fault){.call = failing, .nth = 1, .code = CL_INVALID_BINARY};
    dnk_cl_context *context = steering_context(&(dnk_program_options){.cache_dir = cache->text});
    cl_program program = NULL;
    assert_ok(dnk_cl_program_get(context, (dnk_cl_function){.file = "attention_ends.cl", .options = "-DHALF_CACHE=0"},
                                 &program, &test_error));
    dnk_cl_context_destroy(context);
    assert_int_equal(layer->objects, 0);
    return layer->record.calls[CALL_CreateProgramWithSource] > 0;
}

TEST(a_binary_that_the_driver_rejects_is_built_again) {
    const layer_call none = CALL_COUNT;
    const dnk_path cache = folder_create();
    assert_true(builds_from_source(&cache, "1", CALL_GetProgramInfo));
    assert_int_equal(folder_count(&cache), 0);
    assert_true(builds_from_source(&cache, "1", none));
    assert_false(builds_from_source(&cache, "1", none));
    assert_true(builds_from_source(&cache, "1", CALL_CreateProgramWithBinary));
    assert_true(builds_from_source(&cache, "1", CALL_BuildProgram));
    assert_true(builds_from_source(&cache, "2", none));
    folder_remove(&cache);
}

int main(void) {
    layer_use((layer_device){0});
    steering_require_runtime();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_library_is_named),
        cmocka_unit_test(a_failure_while_opening_is_reported),
        cmocka_unit_test(a_lack_of_memory_leaves_the_model_usable),
        cmocka_unit_test(a_lost_device_stays_lost),
        cmocka_unit_test(a_lack_of_memory_does_not_hide_a_lost_device),
        cmocka_unit_test(a_device_lost_during_a_shift_stays_lost),
        cmocka_unit_test(the_self_check_sees_a_driver_drop_global_offsets),
        cmocka_unit_test(a_verdict_is_kept_for_its_driver_and_format),
        cmocka_unit_test(a_verdict_on_weights_of_nan_does_not_cover_a_sound_model),
        cmocka_unit_test(a_verdict_does_not_cover_a_bias_that_it_never_met),
        cmocka_unit_test(a_binary_that_the_driver_rejects_is_built_again),
    };
    return cmocka_run_group_tests(tests, steering_setup, steering_teardown);
}
