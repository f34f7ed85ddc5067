/* Things that an app does, each from start to end, with all of its handles released. */
#ifndef DNK_TESTS_JOBS_H
#define DNK_TESTS_JOBS_H

#include "base/map.h"
#include "platform/file.h"

typedef struct job_state {
    const char *path;
    char *const *words; /* The job's own arguments, and then NULL. */
    dnk_path scratch;   /* A folder that holds `output` and nothing else. */
    dnk_path output;
    dnk_model *model; /* Open throughout, if the job asks for that. */
    const dnk_tokenizer *tokenizer;
    uint64_t digest; /* Of everything that the job has computed. */
    dnk_error error;
} job_state;

typedef struct job {
    const char *name;
    dnk_status (*run)(job_state *state); /* It may call inject_stop, to look at its result undisturbed. */
    bool needs_model;
    bool replaces_output; /* With the same bytes each time. */
    bool fills_cache;     /* `output` is a cache, which starts empty. */
    bool spares_others;   /* See inject_spare_others. */
} job;

/* Of jobs.c or of tool_jobs.c. The last has no name. */
extern const job jobs[];

static inline void job_note(job_state *state, const void *data, size_t size) {
    if (size) state->digest = dnk_hash(data, size, state->digest);
}

#endif
