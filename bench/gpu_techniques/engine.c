#include <stdlib.h>

#include "backend/opencl/opencl.h"
#include "base/size.h"
#include "import/import.h"
#include "techniques.h"

engine engine_open(const setup *given, float responsiveness, void (*rewrite)(dnk_graph *graph)) {
    engine e = {.imported = calloc(1, sizeof *e.imported)};
    if (!e.imported) abort();
    CHECK(dnk_import_dnk(given->path, e.imported, &bench_error));
    if (rewrite) rewrite(e.imported->graph);
    const dnk_program_options options = {.context = dnk_max(given->prompt, given->depth) + given->steps,
                                         .kv = DNK_F16,
                                         .variant = given->variant,
                                         .responsiveness = responsiveness,
                                         .cache_dir = given->cache_dir};
    CHECK(dnk_backend_opencl.compile(e.imported->graph, &options, &e.program, &bench_error));
    for (size_t i = 0; i < DNK_COUNT_OF(e.states); i++) {
        CHECK(dnk_backend_opencl.create_state(e.program, options.context, &e.states[i], &bench_error));
    }
    e.tokens = calloc(e.program->chunk, sizeof *e.tokens);
    e.logits = calloc(e.program->vocabulary, sizeof *e.logits);
    if (!e.tokens || !e.logits) abort();
    return e;
}

void engine_close(engine *e) {
    for (size_t i = 0; i < DNK_COUNT_OF(e->states); i++) dnk_backend_opencl.destroy_state(e->states[i]);
    dnk_backend_opencl.destroy(e->program);
    dnk_imported_free(e->imported);
    free(e->imported);
    free(e->tokens);
    free(e->logits);
}

void engine_append(engine *e, size_t state, size_t position, size_t count) {
    for (const size_t end = position + count; position < end; position += count) {
        count = dnk_min(e->program->chunk, end - position);
        for (size_t i = 0; i < count; i++) e->tokens[i] = (int32_t)((position + i) * 7919 % e->program->vocabulary);
        const dnk_segment segment = {e->states[state], e->tokens, count, position, position + count == end};
        CHECK(dnk_backend_opencl.step(e->program, &(dnk_step){&segment, 1, e->logits, NULL}, &bench_error));
    }
}
