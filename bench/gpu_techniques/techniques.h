/* The parts of the gpu_techniques benchmark. Each prints a Markdown table. */
#ifndef DNK_BENCH_TECHNIQUES_H
#define DNK_BENCH_TECHNIQUES_H

#include "backend/opencl/program.h"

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

/* Ends the program on a failure, as all that follows does. */
#define CHECK(call) check_status((call), #call)
extern dnk_error bench_error;
void check_status(dnk_status status, const char *call);

/* `rewrite` may change the graph before it is compiled, and may be NULL. */
engine engine_open(const setup *given, float responsiveness, void (*rewrite)(struct dnk_graph *graph));
void engine_close(engine *e);

/* Runs arbitrary tokens from `position` on, in chunks. Leaves the last one's logits in the engine. */
void engine_append(engine *e, size_t state, size_t position, size_t count);

double milliseconds_since(uint64_t start_ns);

/* Sorts the values. `fraction` is 0.5 for the median. */
double quantile(double *values, size_t count, double fraction);

void compare_caches(const setup *given);
void compare_fusion(const setup *given);
void compare_responsiveness(const setup *given);

#endif
