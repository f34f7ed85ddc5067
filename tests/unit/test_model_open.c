/* Opening and converting models through the public header. */
#include <stdlib.h>
#include <unistd.h>

#include "base/size.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/tiny_model.h"

static dnk_status open_with(const char *path, dnk_model_options options, dnk_model **out) {
    options.struct_size = sizeof options;
    return dnk_model_open(path, &options, out, &test_error);
}

static dnk_model_info describe(const dnk_model *model) {
    dnk_model_info info = {.struct_size = sizeof info};
    assert_ok(dnk_model_describe(model, &info, &test_error));
    return info;
}

TEST(bad_options_are_refused_before_any_file_is_read) {
    static const struct {
        dnk_model_options options;
        dnk_status status;
        const char *words;
    } cases[] = {
        {{.weights = "q5"}, DNK_INVALID_ARGUMENT, "auto, e0m4, q4, q8, f16, f32"},
        {{.kv = "bf16"}, DNK_INVALID_ARGUMENT, "auto, q8, f16, f32"},
        {{.kv = "q8", .device = "reference"}, DNK_UNSUPPORTED, "only the CPU has a q8"},
        {{.group = 48}, DNK_INVALID_ARGUMENT, "16, 32, 64, 128, 256"},
        {{.threads = 257}, DNK_INVALID_ARGUMENT, "256"},
        {{.device = "tpu"}, DNK_INVALID_ARGUMENT, "auto, cpu"},
        {{.device = "npu"}, DNK_UNSUPPORTED, "device 'npu' is not available"},
        {{.variant = "port"}, DNK_INVALID_ARGUMENT, "portable"},
        {{.cache_dir = ""}, DNK_INVALID_ARGUMENT, "cache_dir"},
        {{.weights = "auto", .kv = "auto", .device = "auto"}, DNK_NOT_FOUND, "no such model"},
    };
    assert_int_equal(setenv("DUNNOCK_ORT_LIBRARY", "/absent/libonnxruntime.so", 1), 0);
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        dnk_model *model = (dnk_model *)&model;
        assert_fails(open_with("no such model", cases[i].options, &model), cases[i].status, cases[i].words);
        assert_null(model);
    }
    dnk_model *model = NULL;
    assert_fails(dnk_model_open(NULL, NULL, &model, &test_error), DNK_INVALID_ARGUMENT, "path");
    assert_fails(dnk_model_convert("model", NULL, NULL, &test_error), DNK_INVALID_ARGUMENT, "output");
}

TEST(every_auto_is_resolved) {
    const dnk_path folder = tiny_model_create((tiny_model){.architecture = TINY_QWEN2, .context = 1 << 17});
    dnk_model *model = NULL;
    assert_ok(dnk_model_open(folder.text, NULL, &model, &test_error));
    dnk_model_info info = describe(model);
    assert_string_equal(info.architecture, "qwen2");
    assert_string_equal(info.weights, "q8");
    assert_string_equal(info.kv, "q8");
    assert_string_equal(info.notes, "");
    assert_int_equal(info.vocabulary, TINY_VOCABULARY);
    assert_int_equal(info.context, 8192);
    const size_t layer = 64 * (64 + 32 + 32 + 64 + 3 * 96) + (64 + 32 + 32) + 2 * 64;
    assert_int_equal(info.parameters, 2 * TINY_VOCABULARY * 64 + 2 * layer + 64);
    dnk_model_close(model);

    assert_ok(open_with(folder.text, (dnk_model_options){.weights = "f32", .context = 9, .chunk = 99}, &model));
    info = describe(model);
    assert_string_equal(info.kv, "f32");
    assert_int_equal(info.group, 0);
    assert_int_equal(info.chunk, 9);
    dnk_model_close(model);
    folder_remove(&folder);
}

TEST(options_that_a_named_device_cannot_use_get_a_note) {
    const dnk_path folder = tiny_model_create((tiny_model){.architecture = TINY_QWEN2});
    dnk_model_options options = {.threads = 1, .soc = 69, .npu_mode = "burst", .priority = "auto"};
    dnk_model *model = NULL;
    assert_ok(open_with(folder.text, options, &model));
    assert_string_equal(describe(model).notes, "");
    dnk_model_close(model);
    options.device = "cpu";
    assert_ok(open_with(folder.text, options, &model));
    assert_string_equal(describe(model).notes,
                        "soc has no effect on device 'cpu'\nnpu_mode has no effect on device 'cpu'\n");
    dnk_model_close(model);
    folder_remove(&folder);
}

TEST(devices_say_why_they_cannot_run) {
    require(setenv("DUNNOCK_OPENCL_LIBRARY", "/absent/libOpenCL.so", 1) == 0);
    dnk_device_info info = {.struct_size = sizeof info};
    size_t count = 0;
    for (; dnk_device_describe(count, &info, NULL) == DNK_OK; count++) {
        assert_int_equal(info.available, strcmp(info.kind, "cpu") == 0 || strcmp(info.kind, "reference") == 0);
        assert_true(info.description[0]);
    }
    assert_int_equal(count, 4);
    assert_fails(dnk_device_describe(count, &info, &test_error), DNK_NOT_FOUND, "4");
}

typedef struct progress {
    size_t calls;
    size_t cancel_at; /* The number of the call that cancels, from 1. */
    uint64_t done;
    uint64_t total;
} progress;

static bool record(void *user_data, uint64_t done, uint64_t total) {
    progress *seen = user_data;
    assert_in_range(done, seen->done, total);
    *seen = (progress){seen->calls + 1, seen->cancel_at, done, total};
    return seen->calls != seen->cancel_at;
}

TEST(packing_reports_progress_and_can_be_cancelled_at_any_point) {
    const dnk_path folder = tiny_model_create((tiny_model){.layers = 1});
    const dnk_path cache = folder_create();
    progress seen = {0};
    dnk_model_options options = {.struct_size = sizeof options, .progress = record, .user_data = &seen};
    dnk_model *model = NULL;
    assert_ok(open_with(folder.text, options, &model));
    dnk_model_close(model);
    assert_int_equal(seen.done, sizeof(float) * 64 * (2 * TINY_VOCABULARY + 64 + 32 + 32 + 64 + 3 * 96));
    assert_int_equal(seen.total, seen.done);

    options.cache_dir = cache.text;
    const dnk_path output = folder_path(&cache, "model.dnk");
    for (size_t call = seen.calls; call > 0; call--) {
        seen = (progress){.cancel_at = call};
        assert_fails(open_with(folder.text, options, &model), DNK_CANCELLED, "cancelled");
        seen = (progress){.cancel_at = call};
        assert_fails(dnk_model_convert(folder.text, &options, output.text, &test_error), DNK_CANCELLED, "cancelled");
        assert_int_equal(folder_count(&cache), 0);
    }
    for (int cached = 0; cached < 2; cached++) {
        seen = (progress){0};
        assert_ok(open_with(folder.text, options, &model));
        dnk_model_close(model);
        assert_int_equal(seen.calls == 0, cached);
    }
    folder_remove(&cache);
    folder_remove(&folder);
}

static void score(dnk_sequence *sequence, float logits[TINY_VOCABULARY]) {
    assert_ok(dnk_sequence_score(sequence, (const int32_t[]){1, 50, 99}, 3, 1, logits, &test_error));
    dnk_sequence_destroy(sequence);
}

TEST(a_sequence_outlives_its_model_and_the_models_file) {
    const dnk_path folder = tiny_model_create((tiny_model){0});
    const dnk_path other = tiny_model_create((tiny_model){.seed = 5});
    const dnk_path packed = folder_path(&folder, "model.dnk");
    assert_ok(dnk_model_convert(folder.text, NULL, packed.text, &test_error));
    dnk_model *model = NULL;
    dnk_sequence *first = NULL;
    dnk_sequence *second = NULL;
    assert_ok(dnk_model_open(packed.text, NULL, &model, &test_error));
    assert_ok(dnk_sequence_create(model, NULL, &first, &test_error));
    assert_ok(dnk_sequence_create(model, NULL, &second, &test_error));
    float before[TINY_VOCABULARY];
    float after[TINY_VOCABULARY];
    score(first, before);
    dnk_model_close(model);
    assert_ok(dnk_model_convert(other.text, NULL, packed.text, &test_error));
    folder_remove(&folder);
    folder_remove(&other);
    score(second, after);
    assert_memory_equal(before, after, sizeof before);
}

static void empty_file(const char *name, void *folder) {
    require(truncate(folder_path(folder, name).text, 0) == 0);
}

/* The source is packed into the cache, or found there, or is a .dnk file, or one that is packed again. */
TEST(with_no_mmap_every_file_may_be_truncated_under_the_model) {
    enum { FILLS_CACHE, FINDS_CACHE, PACKED, REPACKED, WAYS };
    for (int way = 0; way < WAYS; way++) {
        dnk_path folder = tiny_model_create((tiny_model){0});
        dnk_path cache = folder_create();
        const dnk_path path = way < PACKED ? folder : folder_path(&folder, "model.dnk");
        if (way >= PACKED) assert_ok(dnk_model_convert(folder.text, NULL, path.text, &test_error));
        dnk_model_options options = {.device = "cpu",
                                     .weights = way == REPACKED ? "q4" : "q8",
                                     .cache_dir = way == FINDS_CACHE ? cache.text : NULL};
        dnk_model *model = NULL;
        dnk_sequence *sequence = NULL;
        float mapped[TINY_VOCABULARY];
        float copied[TINY_VOCABULARY];
        assert_ok(open_with(path.text, options, &model));
        assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
        score(sequence, mapped);
        dnk_model_close(model);

        options.no_mmap = true;
        options.cache_dir = cache.text;
        assert_ok(open_with(path.text, options, &model));
        assert_int_equal(folder_count(&cache), way != PACKED);
        assert_ok(dnk_folder_list(folder.text, empty_file, &folder, &test_error));
        assert_ok(dnk_folder_list(cache.text, empty_file, &cache, &test_error));
        assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
        score(sequence, copied);
        assert_memory_equal(mapped, copied, sizeof mapped);
        const dnk_tokenizer *tokenizer = NULL;
        size_t size = 0;
        assert_ok(dnk_model_tokenizer(model, &tokenizer, &test_error));
        assert_true(dnk_tokenizer_token(tokenizer, 'a', &size)[0] && size == 1);
        dnk_model_close(model);
        folder_remove(&cache);
        folder_remove(&folder);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_options_are_refused_before_any_file_is_read),
        cmocka_unit_test(every_auto_is_resolved),
        cmocka_unit_test(options_that_a_named_device_cannot_use_get_a_note),
        cmocka_unit_test(devices_say_why_they_cannot_run),
        cmocka_unit_test(packing_reports_progress_and_can_be_cancelled_at_any_point),
        cmocka_unit_test(a_sequence_outlives_its_model_and_the_models_file),
        cmocka_unit_test(with_no_mmap_every_file_may_be_truncated_under_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
