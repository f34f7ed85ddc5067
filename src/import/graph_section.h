#ifndef DNK_IMPORT_GRAPH_SECTION_H
#define DNK_IMPORT_GRAPH_SECTION_H

#include "formats/dnk_file.h"
#include "graph/graph.h"

/* Fills an empty graph from a container's graph section, through the same calls as any builder, so that every shape
 * rule checks it. The weights point into the container's bytes. */
dnk_status dnk_graph_section_read(const dnk_container *container, dnk_graph *graph, dnk_error *err);

#endif
