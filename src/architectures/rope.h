/* The frequencies of rotary position embedding, under each scaling rule. */
#ifndef DNK_ARCHITECTURES_ROPE_H
#define DNK_ARCHITECTURES_ROPE_H

#include "architectures/config.h"
#include "ops/model.h"

typedef struct dnk_rope_table {
    size_t pairs;
    float frequencies[DNK_MAX_HEAD_SIZE / 2]; /* Radians per position. */
    float scale;                              /* Of cos and sin. */
    size_t context;                           /* The most positions that the model is made for, once scaled. */
} dnk_rope_table;

/* Reads rope_theta and rope_scaling (transformers 4) or rope_parameters (5). `head_size` is even and within
 * DNK_MAX_HEAD_SIZE; `context` is max_position_embeddings. */
void dnk_rope_configure(dnk_config config, size_t head_size, size_t context, dnk_rope_table *out);

#endif
