/* time_static FOLDER DEVICE THREADS TOKENS PIECE: appends TOKENS tokens to static graphs, PIECE at a time, after one
 * piece to warm up. Prints the seconds as JSON: loading stages, inside ONNX Runtime, and on the host. */
#include <stdio.h>
#include <stdlib.h>

#include "api/model.h"
#include "backend/static/static.h"
#include "base/size.h"

static dnk_status feed(dnk_sequence *sequence, const int32_t *tokens, size_t count, size_t piece, dnk_error *err) {
    DNK_TRY(dnk_sequence_rewind(sequence, 0, err));
    for (size_t at = 0; at < count; at += piece) {
        DNK_TRY(dnk_sequence_append(sequence, tokens + at, dnk_min(piece, count - at), err));
    }
    return DNK_OK;
}

static dnk_status measure(const dnk_program *program, dnk_sequence *sequence, int32_t *tokens, size_t count,
                          size_t piece, dnk_error *err) {
    if (program->backend != &dnk_backend_static) return dnk_fail(err, DNK_INVALID_ARGUMENT, "give static graphs");
    for (size_t i = 0; i < count; i++) tokens[i] = (int32_t)((i * 37 + 100) % program->vocabulary);
    DNK_TRY(feed(sequence, tokens, dnk_min(count, piece), piece, err));
    const dnk_static_report before = dnk_static_report_of(program);
    DNK_TRY(feed(sequence, tokens, count, piece, err));
    const dnk_static_report after = dnk_static_report_of(program);
    printf("{\"load_s\": %.9f, \"run_s\": %.9f, \"host_s\": %.9f}\n", (double)after.load_ns / 1e9,
           (double)(after.run_ns - before.run_ns) / 1e9, (double)(after.host_ns - before.host_ns) / 1e9);
    return DNK_OK;
}

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    const dnk_model_options options = {
        .struct_size = sizeof options, .device = argv[2], .threads = (uint32_t)strtoul(argv[3], NULL, 10)};
    const size_t count = strtoul(argv[4], NULL, 10);
    const size_t piece = dnk_max(strtoul(argv[5], NULL, 10), 1);
    dnk_error err;
    dnk_model *model = NULL;
    dnk_sequence *sequence = NULL;
    int32_t *tokens = calloc(count + 1, sizeof *tokens);
    dnk_status status = tokens ? dnk_model_open(argv[1], &options, &model, &err) : dnk_fail_memory(&err);
    if (status == DNK_OK) status = dnk_sequence_create(model, NULL, &sequence, &err);
    if (status == DNK_OK) {
        status = measure(dnk_model_retain(model).program, sequence, tokens, count, piece, &err);
        dnk_model_release(model);
    }
    if (status != DNK_OK) fprintf(stderr, "%s\n", err.message);
    free(tokens);
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);
    return status != DNK_OK;
}
