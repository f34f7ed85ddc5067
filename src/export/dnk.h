/* Writes a graph as a .dnk file, packing its matrices on the way. Memory does not grow with the model. */
#ifndef DNK_EXPORT_DNK_H
#define DNK_EXPORT_DNK_H

#include "formats/dnk_file.h"
#include "graph/graph.h"

typedef struct dnk_export_options {
    const dnk_section *extras; /* Further sections, each with its data. */
    size_t extra_count;
    const dnk_bytes *mappings; /* From dnk_file_map. A matrix that lies in one is evicted as it is packed. */
    size_t mapping_count;
    size_t threads;            /* 0: one for each core. The bytes written do not depend on it. */
    dnk_progress_fn *progress; /* May be NULL. */
    void *user_data;
} dnk_export_options;

/* The graph is tidy, and each matrix has its `packing`. */
dnk_status dnk_export_dnk(const dnk_graph *graph, const dnk_export_options *options, dnk_sink *sink, dnk_error *err);

#endif
