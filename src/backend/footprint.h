/* Sizes that several back ends' `measure` and `measure_state` share. */
#ifndef DNK_BACKEND_FOOTPRINT_H
#define DNK_BACKEND_FOOTPRINT_H

#include "backend/backend.h"
#include "graph/graph.h"

/* Of a decoder's activations, as they are planned for the options' chunk and context. */
dnk_status dnk_arena_bytes(const dnk_graph *graph, const dnk_program_options *options, uint64_t *out, dnk_error *err);

/* A measure_state for a cache that holds every position, with no padding. */
uint64_t dnk_dense_state_bytes(const dnk_graph *graph, const dnk_program_options *options, size_t tokens);

#endif
