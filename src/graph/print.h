/* Graphs as text, for people. */
#ifndef DNK_GRAPH_PRINT_H
#define DNK_GRAPH_PRINT_H

#include "graph/graph.h"

/* For messages: "F32[new, 576]". Cut short if it is long. */
dnk_dim_text dnk_type_show(const dnk_graph *graph, const dnk_type *type);

/* The ports, the slots, then a line for each node. */
void dnk_graph_print(const dnk_graph *graph, dnk_buffer *out);

#endif
