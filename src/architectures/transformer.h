/* The one decoder that every family is a setting of. */
#ifndef DNK_ARCHITECTURES_TRANSFORMER_H
#define DNK_ARCHITECTURES_TRANSFORMER_H

#include "architectures/checkpoint.h"
#include "architectures/rope.h"

/* Modules, whose tensors are NAME.weight and NAME.bias. Those from attention_norm on follow "LAYERS.N.". */
typedef struct dnk_module_names {
    const char *embedding, *final_norm, *head, *layers;
    const char *attention_norm, *query, *key, *value, *query_norm, *key_norm, *output;
    const char *mlp_norm, *gate, *up, *down;
} dnk_module_names;

typedef struct dnk_transformer {
    const char *architecture;
    const dnk_module_names *names;
    size_t vocabulary;
    size_t hidden;
    size_t feed_forward;
    size_t layers;
    size_t heads;
    size_t kv_heads;  /* In a family's defaults, 0 is as many as `heads`. */
    size_t head_size; /* In a family's defaults, 0 is hidden / heads. */
    size_t context;
    float epsilon;
    dnk_activation activation;
    bool tied; /* The head is the embedding. */
    bool qkv_bias;
    bool output_bias;
    bool mlp_bias;
    bool qk_norm; /* RMSNorm over each head of q and k, before RoPE. */
    dnk_rope_table rope;
} dnk_transformer;

/* Fills an empty graph with plain model-level ops. Adds a line to `notes` for each oddity that is not an error. */
dnk_status dnk_transformer_build(const dnk_transformer *model, dnk_checkpoint *checkpoint, dnk_graph *graph,
                                 dnk_buffer *notes, dnk_error *err);

#endif
