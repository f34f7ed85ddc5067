/* The frequencies of rotary position embedding, under each scaling rule. */
#ifndef DNK_ARCHITECTURES_ROPE_H
#define DNK_ARCHITECTURES_ROPE_H

#include "architectures/config.h"
#include "ops/model.h"

/* The frequencies are in radians per position, and lie in the graph's arena. */
typedef struct dnk_rope_table {
    size_t pairs;
    float *frequencies;
    float scale;    /* Of cos and sin. */
    size_t context; /* The most positions that the model is made for, once scaled. */

    /* Unless 0, a context that is longer than this has other frequencies: see RopeByLength. */
    size_t original;
    float *long_frequencies; /* LongRoPE's; NULL for dynamic NTK. */
    float theta;
    float dynamic_factor;
} dnk_rope_table;

/* What a family assumes. Zero is Llama's way. */
typedef struct dnk_rope_defaults {
    double theta;
    double local_theta; /* If set, local layers have a RoPE of their own. */
    double fraction;    /* Of each head that turns. If set, the family heeds partial_rotary_factor. */
    size_t original;    /* original_max_position_embeddings. */
    bool only_longrope; /* "su" and "yarn" are its old names. */
} dnk_rope_defaults;

/* Reads rope_theta and rope_scaling (transformers 4) or rope_parameters (5), for the local layers or for the others.
 * `head_size` is even and within DNK_MAX_HEAD_SIZE; `context` is max_position_embeddings. */
void dnk_rope_configure(dnk_config config, const dnk_rope_defaults *defaults, bool local, size_t head_size,
                        size_t context, dnk_rope_table *out);

/* Makes a table's frequencies anew: those of `theta`, each over `factor`. */
void dnk_rope_rebase(dnk_rope_table *table, double theta, double factor);

#endif
