/* The one decoder that every family is a setting of. */
#ifndef DNK_ARCHITECTURES_TRANSFORMER_H
#define DNK_ARCHITECTURES_TRANSFORMER_H

#include "architectures/checkpoint.h"
#include "architectures/rope.h"

/* What comes before the name of the head, and before that of every other module. */
typedef struct dnk_root {
    const char *body, *head;
} dnk_root;

/* Modules, whose tensors are NAME.weight and NAME.bias. Those from attention_norm on follow "LAYERS.N.". Only those
 * that the model's traits call for need be set. */
typedef struct dnk_module_names {
    const dnk_root *roots; /* Those in use, ending with a zeroed one; the checkpoint decides. NULL: no prefixes. */
    const char *embedding, *positions, *final_norm, *head, *layers;
    const char *attention_norm, *query, *key, *value, *query_norm, *key_norm, *output, *attention_post_norm;
    const char *mlp_norm, *gate, *up, *down, *mlp_post_norm;
    const char *qkv;     /* If set, one module holds the channels of query, key and value, in that order. */
    const char *gate_up; /* Likewise. */
    bool transposed;     /* The layers' matrices are stored as [depth][channels]. */
} dnk_module_names;

typedef struct dnk_layer_traits {
    bool local; /* It has the model's window. */
    bool no_rope;
} dnk_layer_traits;

/* Zero is Llama's way, for every trait. What the pointers lead to lives in the graph's arena. */
typedef struct dnk_transformer {
    const char *architecture;
    dnk_module_names names;
    size_t vocabulary;
    size_t hidden;
    size_t feed_forward; /* In a family's defaults, 0 is four times `hidden`. */
    size_t layers;
    size_t heads;
    size_t kv_heads;  /* In a family's defaults, 0 is as many as `heads`. */
    size_t head_size; /* In a family's defaults, 0 is hidden / heads. */
    size_t context;   /* The most positions that the model is made for, once RoPE's scaling is counted. */
    float epsilon;
    dnk_activation activation;
    bool tied; /* The head is the embedding. */
    bool qkv_bias;
    bool output_bias;
    bool mlp_bias;
    bool head_bias;

    bool layer_norm;       /* LayerNorm with a bias, in place of RMSNorm. */
    bool gains_less_one;   /* Each norm's gain is stored with 1 taken off. */
    bool qk_norm;          /* RMSNorm over each head of q and k, before RoPE. */
    bool post_norms;       /* Attention and the MLP each go through a norm before they join the residual. */
    bool parallel;         /* The MLP reads what attention reads, and has no norm of its own. */
    bool ungated;          /* The MLP is down(activation(up(x))). */
    bool scaled_embedding; /* Times the square root of `hidden`. */

    float attention_scale; /* 0 is 1 / sqrt(head_size). */
    bool scale_by_layer;   /* That is divided by the layer's number, from 1. */
    float attention_cap;   /* Soft caps; 0 is none. */
    float logit_cap;
    size_t window;
    dnk_layer_traits *layer_traits; /* One for each layer. */

    bool learned_positions; /* A table of `context` rows is added to the embedding, and there is no RoPE. */
    bool interleaved;       /* RoPE's. */
    dnk_rope_table rope;
    dnk_rope_table local_rope; /* For the local layers, unless it has no pairs. */

    const char *note; /* A line about how the configuration was read, or NULL. */
} dnk_transformer;

/* Fills an empty graph with plain model-level ops. Adds a line to `notes` for each oddity that is not an error. */
dnk_status dnk_transformer_build(const dnk_transformer *model, dnk_checkpoint *checkpoint, dnk_graph *graph,
                                 dnk_buffer *notes, dnk_error *err);

#endif
