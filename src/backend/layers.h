/* Reads off a decoder's graph what its cache holds, and how positions reach it. */
#ifndef DNK_BACKEND_LAYERS_H
#define DNK_BACKEND_LAYERS_H

#include "backend/backend.h"
#include "graph/graph.h"

/* Fills `layers`, `layer_count` and `movable` of a program that was compiled from `graph`, in whose arena they live. */
dnk_status dnk_program_learn_layers(dnk_program *program, dnk_graph *graph, dnk_error *err);

#endif
