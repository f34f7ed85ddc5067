#ifndef DNK_IMPORT_ONNX_POSITIONS_H
#define DNK_IMPORT_ONNX_POSITIONS_H

#include "graph/graph.h"

/* Lowers the context limit of a tidy, unraised decoder to what the tables that it reads by position hold. */
dnk_status dnk_onnx_limit_context(dnk_graph *graph, dnk_error *err);

#endif
