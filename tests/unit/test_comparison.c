/* Verification passes sound devices, and finds each fault that is put into one. */
#include <math.h>

#include "api/model.h"
#include "base/size.h"
#include "generate/comparison.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/tiny_model.h"

enum { WINDOW = 8, LAYERS = 4, KV_WIDTH = 32 };

typedef enum fault { SOUND, DEAF, STALE, BAD_DECODE, NAN_LOGIT, NAN_VALUE, SEALED } fault;

typedef struct faulty {
    dnk_program program;
    dnk_program *inner;
    fault kind;
    size_t reached; /* The most positions that the state has held. */
} faulty;

static dnk_path folder;

static dnk_status faulty_create_state(const dnk_program *program, size_t capacity, dnk_state **out, dnk_error *err) {
    const dnk_program *inner = ((const faulty *)program)->inner;
    return inner->backend->create_state(inner, capacity, out, err);
}

static dnk_status faulty_step(dnk_program *program, const dnk_step *step, dnk_error *err) {
    faulty *self = (faulty *)program;
    dnk_segment segment = step->segments[0];
    int32_t tokens[WINDOW];
    require(segment.count <= WINDOW);
    memcpy(tokens, segment.tokens, segment.count * sizeof *tokens);
    segment.tokens = tokens;
    if (self->kind == DEAF && segment.position == WINDOW) tokens[1] = 0;
    if (self->kind == BAD_DECODE && segment.count == 1) tokens[0] = 0;
    if (self->kind == STALE && segment.position < self->reached) segment.position = self->reached - 1;
    self->reached = dnk_max(self->reached, segment.position + segment.count);
    const dnk_step changed = {.segments = &segment, .segment_count = 1, .logits = step->logits};
    DNK_TRY(self->inner->backend->step(self->inner, &changed, err));
    if ((self->kind == NAN_LOGIT || self->kind == SEALED) && segment.position == WINDOW) step->logits[7] = NAN;
    return DNK_OK;
}

static dnk_status faulty_read(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err) {
    const faulty *self = (const faulty *)program;
    if (self->kind == SEALED) return dnk_fail(err, DNK_UNSUPPORTED, "the cache is sealed");
    DNK_TRY(self->inner->backend->read_cache(self->inner, rows, err));
    if (self->kind == NAN_VALUE && rows->layer == 3) rows->values[(size_t)5 * KV_WIDTH] = NAN;
    return DNK_OK;
}

/* The device runs `actual` with a fault, in 8 bits, under the tolerance that such a device gets. */
static dnk_verification compare(const dnk_path *actual, fault kind) {
    const dnk_model_options options = {.struct_size = sizeof options, .weights = "q8", .kv = "f16", .chunk = WINDOW};
    dnk_verification result = {.struct_size = sizeof result};
    assert_ok(dnk_model_verify(folder.text, &options, &result, &test_error));

    dnk_model *models[2] = {judge_open(actual, options), judge_create(&folder)};
    const dnk_model_runtime runtimes[2] = {dnk_model_retain(models[0]), dnk_model_retain(models[1])};
    dnk_backend backend = *runtimes[0].program->backend;
    backend.create_state = faulty_create_state;
    backend.step = faulty_step;
    backend.read_cache = faulty_read;
    faulty device = {*runtimes[0].program, runtimes[0].program, kind, 0};
    device.program.backend = &backend;
    dnk_history histories[2];
    for (size_t i = 0; i < 2; i++) {
        assert_ok(dnk_history_init(&histories[i], i ? runtimes[i].program : &device.program, runtimes[i].turn,
                                   dnk_comparison_capacity(WINDOW), &test_error));
    }
    assert_ok(dnk_comparison_run(&(dnk_comparison){histories, histories + 1, WINDOW, result.tolerance}, &result,
                                 &test_error));
    for (size_t i = 0; i < 2; i++) {
        dnk_history_free(&histories[i]);
        dnk_model_release(models[i]);
        dnk_model_close(models[i]);
    }
    return result;
}

static void expect_fault(const dnk_verification *result, int layer, const char *words) {
    if (!strstr(result->detail, words)) fail_msg("'%s' lacks '%s'", result->detail, words);
    assert_false(result->ok);
    assert_int_equal(result->layer, layer);
}

TEST(sound_devices_pass_in_any_context_and_without_a_tokenizer) {
    static const dnk_model_options setups[] = {{.weights = "f32"},
                                               {.weights = "f32", .device = "reference", .chunk = 70},
                                               {.weights = "q4"},
                                               {.weights = "f16", .context = 10},
                                               {.weights = "f16", .context = 1}};
    for (size_t i = 0; i < DNK_COUNT_OF(setups); i++) {
        dnk_model_options options = setups[i];
        options.struct_size = sizeof options;
        dnk_verification result = {.struct_size = sizeof result};
        assert_ok(dnk_model_verify(folder.text, &options, &result, &test_error));
        require(result.ok && result.layer == -1 && result.max_error > 0 && result.cache_error > 0);
        assert_int_equal(result.tolerance < 0.01F, i < 2);
        require(strncmp(result.device, result.judge, 3) != 0);
    }
    require(compare(&folder, SOUND).ok);
    dnk_verification result = {.struct_size = sizeof result, .ok = true};
    assert_fails(dnk_model_verify("no/such/model", NULL, &result, &test_error), DNK_NOT_FOUND, "no/such/model");
    assert_false(result.ok);
}

static void negate(const void *context, const char *name, size_t rows, size_t columns, float *values) {
    for (size_t i = 0; i < rows * columns && strstr(name, context); i++) values[i] = -values[i];
}

static tiny_model shape(const char *negated) {
    return (tiny_model){.vocabulary = 100, .layers = LAYERS, .edit = negated ? negate : NULL, .edit_context = negated};
}

TEST(a_wrong_matrix_is_traced_to_the_first_layer_that_shows_it) {
    static const struct {
        const char *tensor;
        int layer;
        const char *words;
    } cases[] = {{"0.self_attn.k_proj", 0, "keys of layer 0 differ, first at position 0"},
                 {"2.self_attn.v_proj", 2, "values of layer 2 differ"},
                 {"1.mlp.down_proj", 2, "of layer 2 differ"},
                 {"3.mlp.down_proj", -1, "every layer's keys and values agree"}};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        const dnk_path wrong = tiny_model_create(shape(cases[i].tensor));
        const dnk_verification result = compare(&wrong, SOUND);
        expect_fault(&result, cases[i].layer, cases[i].words);
        folder_remove(&wrong);
    }
}

TEST(r02_a_token_lost_in_the_second_window_shows_and_so_do_faults_of_decoding_and_rewinding) {
    dnk_verification result = compare(&folder, DEAF);
    expect_fault(&result, 0, "first at position 9");
    result = compare(&folder, BAD_DECODE);
    expect_fault(&result, 0, "first at position 19");
    result = compare(&folder, STALE);
    expect_fault(&result, 0, "after a rewind");
}

TEST(nan_never_passes) {
    dnk_verification result = compare(&folder, NAN_LOGIT);
    expect_fault(&result, -1, "the logits are not finite, first at position 8");
    require(isinf(result.max_error));
    result = compare(&folder, NAN_VALUE);
    expect_fault(&result, 3, "the values of layer 3 are not finite, first at position 5");
    result = compare(&folder, SEALED);
    expect_fault(&result, -1, "the cache cannot be read");
    require(isnan(result.cache_error));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_devices_pass_in_any_context_and_without_a_tokenizer),
        cmocka_unit_test(a_wrong_matrix_is_traced_to_the_first_layer_that_shows_it),
        cmocka_unit_test(r02_a_token_lost_in_the_second_window_shows_and_so_do_faults_of_decoding_and_rewinding),
        cmocka_unit_test(nan_never_passes),
    };
    folder = tiny_model_create(shape(NULL));
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    folder_remove(&folder);
    return failures;
}
