#ifndef DNK_GRAPH_VERIFY_H
#define DNK_GRAPH_VERIFY_H

#include "graph/graph.h"

/* Checks what passes must preserve in a tidy graph: every value is made before it is read, the links and counts are
 * true, and each node's results still have the types that its op derives. */
dnk_status dnk_graph_verify(dnk_graph *graph, dnk_error *err);

#endif
