#include <stdlib.h>

#include "calibrate/study.h"

dnk_status dnk_runner_create(const dnk_study *study, const dnk_graph *graph, size_t sequences, size_t chunk,
                             dnk_runner *out, dnk_error *err) {
    const dnk_backend *backend = study->options->backend;
    const dnk_program_options options = {.threads = study->options->packing.threads,
                                         .context = chunk > study->length ? chunk : study->length,
                                         .chunk = chunk,
                                         .kv = DNK_F16};
    *out = (dnk_runner){.segments = calloc(sequences, sizeof *out->segments)};
    if (!out->segments) return dnk_fail_memory(err);
    DNK_TRY(backend->compile(graph, &options, &out->program, err));
    for (; out->count < sequences; out->count++) {
        DNK_TRY(backend->create_state(out->program, study->length, &out->segments[out->count].state, err));
    }
    return DNK_OK;
}

void dnk_runner_free(dnk_runner *runner) {
    for (size_t i = 0; i < runner->count; i++) runner->program->backend->destroy_state(runner->segments[i].state);
    if (runner->program) runner->program->backend->destroy(runner->program);
    free(runner->segments);
    *runner = (dnk_runner){0};
}
