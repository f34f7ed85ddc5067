/* Seeded weights for a whole model, which take no memory: a matrix makes its 4-bit blocks as they are read. */
#ifndef DNK_BENCH_SEEDED_WEIGHTS_H
#define DNK_BENCH_SEEDED_WEIGHTS_H

#include "architectures/transformer.h"

/* For models of Llama's build, with or without fused projections, biases on Q, K and V, and a tied head. The checkpoint
 * points into `arena`. */
void add_seeded_weights(const dnk_transformer *model, dnk_arena *arena, dnk_checkpoint *checkpoint);

#endif
