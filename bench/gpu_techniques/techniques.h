/* The parts of the gpu_techniques benchmark. Each prints a Markdown table. */
#ifndef DNK_BENCH_TECHNIQUES_H
#define DNK_BENCH_TECHNIQUES_H

#include "backend/opencl/program.h"
#include "support/measure.h"

enum { MOST_ROUNDS = 64 };

typedef struct setup {
    const char *path; /* Of a .dnk file. */
    const char *variant;
    const char *cache_dir;
    size_t prompt; /* Tokens of a prefill. */
    size_t steps;  /* Of decode, in a round. */
    size_t depth;  /* The longest past of the cache's comparison. */
    size_t rounds;
} setup;

/* A model on the device, with two states. */
typedef struct engine {
    struct dnk_imported *imported;
    dnk_program *program;
    dnk_state *states[2];
    int32_t *tokens;
    float *logits;
} engine;

/* `rewrite` may change the graph before it is compiled, and may be NULL. */
engine engine_open(const setup *given, float responsiveness, void (*rewrite)(struct dnk_graph *graph));
void engine_close(engine *e);

/* Runs arbitrary tokens from `position` on, in chunks. Leaves the last one's logits in the engine. */
void engine_append(engine *e, size_t state, size_t position, size_t count);

void compare_caches(const setup *given);
void compare_fusion(const setup *given);
void compare_responsiveness(const setup *given);

#endif
