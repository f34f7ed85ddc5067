/* Compares two builds, such as the host's and one for another CPU, on a whole tiny model in several formats.
 *
 *     tiny_logits FILE            writes this build's logits
 *     tiny_logits FILE VARIANT    checks that this build chooses that kernel set, and that its logits agree */
#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/numbers.h"
#include "support/tiny_model.h"

enum { TOKENS = 90, ROW = TINY_VOCABULARY };

/* Whole and partial tiles, more than a page of the cache, and then every height of a stream. */
static const size_t steps[] = {71, 9, 1, 2, 3, 4};

/* Tolerances are of the logits' root mean square. A last bit can tip an activation's rounding, and kernel sets round
 * attention's 8-bit weights in different ways. */
static const struct {
    const char *weights;
    const char *kv;
    double tolerance;
} cases[] = {{"f32", "f32", 1e-5}, {"f16", "f16", 1e-3}, {"q8", "f32", 2e-2}, {"q4", "f32", 2e-2}, {"q4", "q8", 8e-2}};

static float logits[DNK_COUNT_OF(cases)][TOKENS * ROW];
static const char *path;
static const char *variant;

static void score(const char *folder, size_t index) {
    const dnk_model_options options = {.struct_size = sizeof options,
                                       .threads = 2,
                                       .device = "cpu",
                                       .weights = cases[index].weights,
                                       .kv = cases[index].kv};
    dnk_model *model = NULL;
    dnk_sequence *sequence = NULL;
    dnk_model_info info = {.struct_size = sizeof info};
    assert_ok(dnk_model_open(folder, &options, &model, &test_error));
    assert_ok(dnk_model_describe(model, &info, &test_error));
    if (variant) assert_string_equal(strrchr(info.device, ' ') + 1, variant);
    assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
    int32_t tokens[TOKENS];
    for (size_t i = 0; i < TOKENS; i++) tokens[i] = (int32_t)((i * i * 7 + i * 31) % ROW);
    for (size_t step = 0, done = 0; step < DNK_COUNT_OF(steps); done += steps[step++]) {
        assert_ok(dnk_sequence_score(sequence, tokens + done, steps[step], steps[step], logits[index] + done * ROW,
                                     &test_error));
    }
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);
}

static void compare(size_t index, const float *expected) {
    double squares = 0;
    double errors = 0;
    for (size_t i = 0; i < TOKENS * ROW; i++) {
        squares += pow(expected[i], 2);
        errors += pow((double)logits[index][i] - expected[i], 2);
    }
    name_case("%s weights and %s cache", cases[index].weights, cases[index].kv);
    printf("%s weights, %s cache: logits differ by %.2g\n", cases[index].weights, cases[index].kv,
           sqrt(errors / squares));
    assert_near(sqrt(errors / squares), 0, cases[index].tolerance);
}

TEST(a_whole_model) {
    const dnk_path folder = tiny_model_create(
        (tiny_model){.architecture = TINY_QWEN3, .hidden = 128, .intermediate = 160, .heads = 6, .head_size = 32});
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) score(folder.text, i);
    folder_remove(&folder);
    if (!variant) {
        assert_ok(dnk_file_save(path, (dnk_bytes){(const uint8_t *)logits, sizeof logits}, &test_error));
        return;
    }
    dnk_bytes file;
    assert_ok(dnk_file_map(path, sizeof logits, &file, &test_error));
    require(file.size == sizeof logits);
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) compare(i, (const void *)(file.data + i * sizeof *logits));
    dnk_file_unmap(file);
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3) return 2;
    path = argv[1];
    variant = argv[2];
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_whole_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
