/* Where each activation lives in one arena. The plan is made once, for the largest sizes that the symbols allow. */
#ifndef DNK_GRAPH_PLAN_H
#define DNK_GRAPH_PLAN_H

#include "graph/graph.h"

enum { DNK_PLAN_ALIGNMENT = 64 };

#define DNK_UNPLANNED SIZE_MAX

typedef struct dnk_plan {
    size_t *offsets; /* By value id. DNK_UNPLANNED for constants, matrices, ports and values that are gone. */
    size_t bytes;
} dnk_plan;

/* The graph is tidy, and `bounds` has a range for each symbol. A node's results overlap neither each other nor any
 * value that this or a later node reads. Inputs and outputs of the graph are the caller's to place. */
dnk_status dnk_plan_create(const dnk_graph *graph, const dnk_range *bounds, dnk_plan *out, dnk_error *err);
void dnk_plan_free(dnk_plan *plan);

/* The most bytes that a value takes within `bounds`. Fails, naming it, if that is unbounded or cannot be addressed. */
dnk_status dnk_value_max_bytes(const dnk_graph *graph, const dnk_value *value, const dnk_range *bounds, size_t *out,
                               dnk_error *err);

#endif
