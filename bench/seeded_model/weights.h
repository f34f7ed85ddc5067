/* Seeded weights for a whole model, which take no memory: a matrix makes its 4-bit blocks as they are read. */
#ifndef DNK_BENCH_SEEDED_WEIGHTS_H
#define DNK_BENCH_SEEDED_WEIGHTS_H

#include "architectures/transformer.h"

/* For models of Llama's build, with fused projections, biases on Q, K and V, and a tied head or not. `scratch` names a
 * file that may be written and removed. What the checkpoint points into lasts as long as the process. */
void add_seeded_weights(const dnk_transformer *model, const char *scratch, dnk_checkpoint *checkpoint);

#endif
