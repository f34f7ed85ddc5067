/* play_turns MODEL DEVICE SEQUENCE:LENGTH:ROWS:ID,ID,... ...: each turn rewinds sequence 0 or 1 to LENGTH and appends
 * the ids. Prints a line for each: the logits of the last ROWS tokens (with 0, of an append's last), or the error.
 * Between turns, cd:FOLDER and mv:FROM:TO act on the files, and print an empty line. */
#include <dunnock/dunnock.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/status.h"

enum { MOST_TOKENS = 256, SEQUENCES = 2 };

static dnk_status play(dnk_sequence *sequence, char *turn, size_t vocabulary, float *scores, dnk_error *err) {
    DNK_TRY(dnk_sequence_rewind(sequence, strtoul(turn, &turn, 10), err));
    const size_t rows = strtoul(turn + 1, &turn, 10);
    int32_t tokens[MOST_TOKENS];
    size_t count = 0;
    for (; *turn && count < MOST_TOKENS; count++) tokens[count] = (int32_t)strtol(turn + 1, &turn, 10);
    const float *logits = scores;
    if (rows) {
        DNK_TRY(dnk_sequence_score(sequence, tokens, count, rows, scores, err));
    } else {
        DNK_TRY(dnk_sequence_append(sequence, tokens, count, err));
        DNK_TRY(dnk_sequence_logits(sequence, &logits, err));
    }
    for (size_t i = 0; i < (rows ? rows : 1) * vocabulary; i++) printf("%.9g ", logits[i]);
    return DNK_OK;
}

static dnk_status act(char *word, dnk_error *err) {
    char *second = strchr(word + 3, ':');
    if (second) *second = '\0';
    const int result = second ? rename(word + 3, second + 1) : chdir(word + 3);
    return result == 0 ? DNK_OK : dnk_fail(err, DNK_IO_ERROR, "%s failed", word);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    dnk_error err;
    dnk_model *model = NULL;
    dnk_sequence *sequences[SEQUENCES] = {0};
    dnk_model_info info = {.struct_size = sizeof info};
    dnk_model_options options = {.struct_size = sizeof options, .threads = 1, .device = argv[2]};
    if (strcmp(argv[2], "reference") == 0) options.weights = options.kv = "f32";
    dnk_status status = dnk_model_open(argv[1], &options, &model, &err);
    for (size_t i = 0; i < SEQUENCES && status == DNK_OK; i++) {
        status = dnk_sequence_create(model, NULL, &sequences[i], &err);
    }
    if (status == DNK_OK) status = dnk_model_describe(model, &info, &err);
    float *scores = calloc(info.vocabulary + 1, MOST_TOKENS * sizeof *scores);
    if (!scores) status = dnk_fail_memory(&err);
    if (status != DNK_OK) fprintf(stderr, "%s\n", err.message);
    for (int i = 3; i < argc && status == DNK_OK; i++) {
        char *word = argv[i];
        const dnk_status result =
            word[1] == ':' ? play(sequences[word[0] == '1'], word + 2, info.vocabulary, scores, &err) : act(word, &err);
        if (result != DNK_OK) printf("error: %.*s", (int)strcspn(err.message, "\n"), err.message);
        putchar('\n');
    }
    free(scores);
    for (size_t i = 0; i < SEQUENCES; i++) dnk_sequence_destroy(sequences[i]);
    dnk_model_close(model);
    return status != DNK_OK;
}
