/* batch_steps MODEL DEVICE: calls a back end's step directly, with a segment for each of two sequences. The first gets
 * tokens 3, 4, 5 and then 6; the second 7, and then 8, 9. Between those steps comes one that is cancelled. Prints the
 * logits of each token on a line, in the order of the steps. */
#include <stdio.h>
#include <stdlib.h>

#include "api/model.h"

enum { CAPACITY = 8, MOST_ROWS = 4 };

static dnk_status step(dnk_program *program, const dnk_segment segments[2], bool cancelled, float *logits,
                       dnk_error *err) {
    atomic_bool cancel = cancelled;
    const dnk_status status = program->backend->step(program, &(dnk_step){segments, 2, logits, &cancel}, err);
    if (cancelled) return status == DNK_CANCELLED ? DNK_OK : dnk_fail(err, DNK_DEVICE_ERROR, "it was not cancelled");
    DNK_TRY(status);
    for (size_t i = 0; i < (segments[0].wanted + segments[1].wanted) * program->vocabulary; i++) {
        printf("%.9g%c", logits[i], (i + 1) % program->vocabulary ? ' ' : '\n');
    }
    return DNK_OK;
}

static dnk_status play(dnk_program *program, dnk_state *states[2], float *logits, dnk_error *err) {
    static const int32_t ids[] = {3, 4, 5, 6, 7, 8, 9};
    for (size_t i = 0; i < 2; i++) DNK_TRY(program->backend->create_state(program, CAPACITY, &states[i], err));
    const dnk_segment first[] = {{states[0], ids, 3, 0, 3}, {states[1], ids + 4, 1, 0, 1}};
    const dnk_segment wrong[] = {{states[0], ids, 2, 3, 1}, {states[1], ids, 2, 1, 1}};
    const dnk_segment second[] = {{states[0], ids + 3, 1, 3, 1}, {states[1], ids + 5, 2, 1, 2}};
    DNK_TRY(step(program, first, false, logits, err));
    DNK_TRY(step(program, wrong, true, logits, err));
    return step(program, second, false, logits, err);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const dnk_model_options options = {.struct_size = sizeof options, .threads = 1, .device = argv[2]};
    dnk_error err;
    dnk_model *model = NULL;
    dnk_status status = dnk_model_open(argv[1], &options, &model, &err);
    if (status == DNK_OK) {
        dnk_program *program = dnk_model_retain(model).program;
        dnk_state *states[2] = {0};
        float *logits = calloc(MOST_ROWS * program->vocabulary, sizeof *logits);
        status = logits ? play(program, states, logits, &err) : dnk_fail_memory(&err);
        free(logits);
        for (size_t i = 0; i < 2 && states[i]; i++) program->backend->destroy_state(states[i]);
        dnk_model_release(model);
    }
    if (status != DNK_OK) fprintf(stderr, "%s\n", err.message);
    dnk_model_close(model);
    return status != DNK_OK;
}
