#ifndef DNK_EXPORT_GRAPH_SECTION_H
#define DNK_EXPORT_GRAPH_SECTION_H

#include "graph/graph.h"

typedef struct dnk_graph_section {
    dnk_buffer text;
    const dnk_value **weights; /* The constants and matrices in use, in the order in which a step reads them. */
    size_t weight_count;
} dnk_graph_section;

/* Describes a tidy graph, with each matrix as its `packing` says. Free *out after a failure too. */
dnk_status dnk_graph_section_write(const dnk_graph *graph, dnk_graph_section *out, dnk_error *err);
void dnk_graph_section_free(dnk_graph_section *section);

#endif
