#include "support/judge.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "support/check.h"
#include "support/tiny_model.h"

enum { JUDGE_CONTEXT = 256 };

dnk_model *judge_open(const dnk_path *folder, dnk_model_options options) {
    options.struct_size = sizeof options;
    if (!options.threads) options.threads = 2;
    if (!options.weights) options.weights = "f32";
    if (!options.kv) options.kv = "f32";
    dnk_model *model = NULL;
    assert_ok(dnk_model_open(folder->text, &options, &model, &test_error));
    return model;
}

dnk_model *judge_create(const dnk_path *folder) {
    return judge_open(folder,
                      (dnk_model_options){.device = "reference", .context = JUDGE_CONTEXT, .chunk = JUDGE_CONTEXT});
}

void judge_logits(const dnk_model *judge, const int32_t *tokens, size_t count, size_t rows, const float *logits) {
    dnk_model_info info = {.struct_size = sizeof info};
    assert_ok(dnk_model_describe(judge, &info, &test_error));
    require(count <= info.chunk);
    const size_t size = rows * info.vocabulary;
    float *expected = calloc(size, sizeof *expected);
    require(expected);
    dnk_sequence *fresh = NULL;
    assert_ok(dnk_sequence_create(judge, NULL, &fresh, &test_error));
    assert_ok(dnk_sequence_score(fresh, tokens, count, rows, expected, &test_error));
    dnk_sequence_destroy(fresh);

    float largest = 0;
    for (size_t i = 0; i < size; i++) largest = fmaxf(largest, fabsf(expected[i]));
    require(largest > 0);
    for (size_t i = 0; i < size; i++) {
        if (fabsf(logits[i] - expected[i]) <= 1e-4F * largest) continue;
        fail_msg("after %zu tokens, logit %zu of row %zu is %g, not %g", count, i % info.vocabulary,
                 i / info.vocabulary, logits[i], expected[i]);
    }
    free(expected);
}

void judge_sequence(const dnk_model *judge, dnk_sequence *sequence, const int32_t *tokens, size_t count) {
    assert_int_equal(dnk_sequence_length(sequence), count);
    assert_memory_equal(dnk_sequence_tokens(sequence), tokens, count * sizeof *tokens);
    const float *logits = NULL;
    assert_ok(dnk_sequence_logits(sequence, &logits, &test_error));
    judge_logits(judge, tokens, count, 1, logits);
}

void judge_make_tokens(uint64_t seed, int32_t *tokens, size_t count) {
    dnk_random random = {seed};
    for (size_t i = 0; i < count; i++) tokens[i] = (int32_t)(dnk_random_next(&random) % TINY_VOCABULARY);
}
