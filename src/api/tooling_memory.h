/* The memory that a graph needs, predicted without running or packing it. */
#ifndef DNK_API_TOOLING_MEMORY_H
#define DNK_API_TOOLING_MEMORY_H

#include "api/model_settings.h"
#include "graph/graph.h"

typedef struct dnk_memory_needs {
    uint64_t weights;
    uint64_t cache;       /* One sequence's, when it is full. */
    uint64_t activations; /* With the inputs and outputs. Meaningless if a symbol is `unknown`. */
    const char **unknown; /* The symbols that leave a size without a bound, in the graph's arena. */
    size_t unknown_count;
    const char *format;          /* Of a decoder's weights. */
    dnk_program_options program; /* What a decoder would be compiled for. */
} dnk_memory_needs;

dnk_status dnk_memory_of_decoder(dnk_graph *graph, const dnk_model_settings *settings, dnk_memory_needs *out,
                                 dnk_error *err);
dnk_status dnk_memory_of_plain(dnk_graph *graph, dnk_memory_needs *out, dnk_error *err);

#endif
