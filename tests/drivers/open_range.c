/* open_range FILE OFFSET LENGTH DEVICE WEIGHTS [CACHE]: opens part of a file by descriptor, closes the descriptor, and
 * prints JSON: the prediction, the notes, whether there is a tokenizer, and the logits after the ids 1 to 5. */
#include <dunnock/dunnock.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/status.h"

static dnk_status print_report(const dnk_model *model, dnk_sequence *sequence, const dnk_memory_prediction *prediction,
                               dnk_error *err) {
    dnk_model_info info = {.struct_size = sizeof info};
    const dnk_tokenizer *tokenizer = NULL;
    const float *logits = NULL;
    DNK_TRY(dnk_model_describe(model, &info, err));
    DNK_TRY(dnk_sequence_append(sequence, (const int32_t[]){1, 2, 3, 4, 5}, 5, err));
    DNK_TRY(dnk_sequence_logits(sequence, &logits, err));
    json_t *row = json_array();
    for (size_t i = 0; i < info.vocabulary; i++) json_array_append_new(row, json_real(logits[i]));
    json_t *report =
        json_pack("{sI sI sI ss sb so}", "peak_bytes", (json_int_t)prediction->peak_bytes, "predicted_context",
                  (json_int_t)prediction->context, "context", (json_int_t)info.context, "notes", info.notes,
                  "tokenizer", dnk_model_tokenizer(model, &tokenizer, NULL) == DNK_OK, "logits", row);
    const int failed = json_dumpf(report, stdout, 0);
    json_decref(report);
    return failed ? dnk_fail_memory(err) : DNK_OK;
}

int main(int argc, char **argv) {
    if (argc < 6) return 2;
    const dnk_model_options options = {
        .struct_size = sizeof options, .device = argv[4], .weights = argv[5], .cache_dir = argv[6]};
    const uint64_t offset = strtoull(argv[2], NULL, 10);
    const uint64_t length = strtoull(argv[3], NULL, 10);
    const int fd = open(argv[1], O_RDONLY | O_CLOEXEC);
    dnk_memory_prediction prediction = {.struct_size = sizeof prediction};
    dnk_error err;
    dnk_model *model = NULL;
    dnk_sequence *sequence = NULL;
    dnk_status status = dnk_model_predict_fd(fd, offset, length, &options, &prediction, &err);
    if (status == DNK_OK) status = dnk_model_open_fd(fd, offset, length, &options, &model, &err);
    if (fd >= 0) close(fd);
    if (status == DNK_OK) status = dnk_sequence_create(model, NULL, &sequence, &err);
    if (status == DNK_OK) status = print_report(model, sequence, &prediction, &err);
    if (status != DNK_OK) fprintf(stderr, "%s\n", err.message);
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);
    return status != DNK_OK;
}
