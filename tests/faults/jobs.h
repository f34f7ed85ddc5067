/* Things that an app does, each from start to end, with all of its handles released. */
#ifndef DNK_TESTS_JOBS_H
#define DNK_TESTS_JOBS_H

#include "platform/file.h"

typedef struct job_state {
    const char *path;
    dnk_path scratch; /* A folder that holds `output` and nothing else. */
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
} job;

/* NULL for an unknown name. */
const job *job_find(const char *name);

#endif
