/* Numbers by which a saved sequence knows the model that it came from. Each has 53 bits, which any reader of JSON
 * keeps exactly. */
#ifndef DNK_PASSES_IDENTITY_H
#define DNK_PASSES_IDENTITY_H

#include "graph/graph.h"

/* Sets `identity`, unless the graph has one, from the shape of each weight and a sample of its values. Call it before
 * anything changes them. What it reads of `mappings` is evicted again. */
void dnk_graph_identify(dnk_graph *graph, const dnk_bytes *mappings, size_t mapping_count);

/* A hash of RoPE's frequencies and of the choice among its tables, once the context has fixed them. */
uint64_t dnk_graph_rotation(const dnk_graph *graph);

#endif
