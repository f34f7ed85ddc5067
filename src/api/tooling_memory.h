/* What `inspect` says of memory. */
#ifndef DNK_API_TOOLING_MEMORY_H
#define DNK_API_TOOLING_MEMORY_H

#include "api/model_fit.h"
#include "formats/json.h"

/* Adds the figures of a language model to the report. */
dnk_status dnk_memory_report(const dnk_fit *fit, json_t *report, dnk_error *err);

typedef struct dnk_memory_needs {
    uint64_t weights;
    uint64_t activations; /* With the inputs and outputs. Meaningless if a symbol is `unknown`. */
    const char **unknown; /* The symbols that leave a size without a bound, in the graph's arena. */
    size_t unknown_count;
} dnk_memory_needs;

/* Predicts a plain graph's memory without running it. */
dnk_status dnk_memory_of_plain(dnk_graph *graph, dnk_memory_needs *out, dnk_error *err);

#endif
