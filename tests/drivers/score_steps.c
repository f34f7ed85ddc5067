/* score_steps MODEL DEVICE KV LENGTH:ID,ID,... ...: for each step, rewinds a sequence to LENGTH and appends the ids.
 * Prints each token's logits on a line. Weights are F32. */
#include <dunnock/dunnock.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/status.h"

enum { MOST_TOKENS = 256 };

static dnk_status run_step(dnk_sequence *sequence, char *step, size_t vocabulary, float *logits, dnk_error *err) {
    int32_t tokens[MOST_TOKENS];
    size_t count = 0;
    DNK_TRY(dnk_sequence_rewind(sequence, strtoul(step, &step, 10), err));
    while (*step && count < MOST_TOKENS) tokens[count++] = (int32_t)strtol(step + 1, &step, 10);
    DNK_TRY(dnk_sequence_score(sequence, tokens, count, count, logits, err));
    for (size_t i = 0; i < count * vocabulary; i++) printf("%.9g%c", logits[i], (i + 1) % vocabulary ? ' ' : '\n');
    return DNK_OK;
}

int main(int argc, char **argv) {
    if (argc < 5) return 2;
    const dnk_model_options options = {
        .struct_size = sizeof options, .device = argv[2], .weights = "f32", .kv = argv[3]};
    dnk_model_info info = {.struct_size = sizeof info};
    dnk_error err;
    dnk_model *model = NULL;
    dnk_sequence *sequence = NULL;
    dnk_status status = dnk_model_open(argv[1], &options, &model, &err);
    if (status == DNK_OK) status = dnk_model_describe(model, &info, &err);
    if (status == DNK_OK) status = dnk_sequence_create(model, NULL, &sequence, &err);
    float *logits = calloc(MOST_TOKENS * (size_t)info.vocabulary + 1, sizeof *logits);
    if (!logits) status = dnk_fail_memory(&err);
    for (int i = 4; i < argc && status == DNK_OK; i++) {
        status = run_step(sequence, argv[i], info.vocabulary, logits, &err);
    }
    if (status != DNK_OK) fprintf(stderr, "%s\n", err.message);
    free(logits);
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);
    return status != DNK_OK;
}
