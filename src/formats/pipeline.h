/* A pipeline: ONNX graphs of fixed shapes that together run a language model. Export writes one as pipeline.json, and
 * ONNX Runtime GenAI's genai_config.json is read into the same form. Stages are wired by tensor name, and the types
 * and shapes of their tensors are the graphs' to say.
 *
 * W is the window, C a context, H the KV heads and D their size. S is W in a prompt's stages and 1 in a token's. */
#ifndef DNK_FORMATS_PIPELINE_H
#define DNK_FORMATS_PIPELINE_H

#include "base/arena.h"
#include "base/status.h"
#include "tensor/matrix.h"

#define DNK_PIPELINE_MANIFEST "pipeline.json"
#define DNK_PIPELINE_WEIGHTS "weights.bin"
enum { DNK_PIPELINE_VERSION = 2 }; /* A pipeline without local attention is written as version 1. */
enum { DNK_PIPELINE_MAX_STAGES = 1024, DNK_PIPELINE_MAX_CONTEXTS = 16, DNK_PIPELINE_MAX_BIASES = 16 };

/* Who moves the cache, and where the padding goes. */
typedef enum dnk_flavour {
    /* Ours. In: keys [1,H,D,P] and values [1,H,P,D], position p in row p % P, for the P of dnk_pipeline_past. Out: the
     * S new rows, in the same layouts, which the host writes in place. Padding follows the tokens. */
    DNK_FLAVOUR_NATIVE,
    /* Right-aligned. In: keys [H,1,D,C-S] and values [H,1,C-S,D]. Out: the S new rows. */
    DNK_FLAVOUR_HOST_SLIDES,
    /* Left-aligned. In and out: [1,H,C,D], which the graph writes at the past length. */
    DNK_FLAVOUR_GRAPH_WRITES,
    /* Right-aligned. In and out: [1,H,C,D], which the graph slides by S. */
    DNK_FLAVOUR_GRAPH_SLIDES,
} dnk_flavour;

/* Tensors that the host fills or reads, besides the caches, the biases and the lookups. */
typedef enum dnk_role {
    DNK_ROLE_TOKENS,       /* Integers [1,S]. */
    DNK_ROLE_POSITIONS,    /* Integers [1,S]. */
    DNK_ROLE_MASK,         /* Integers [1,C], 1 at each token. */
    DNK_ROLE_PAST_LENGTH,  /* GroupQueryAttention's seqlens_k: the last position of the step. */
    DNK_ROLE_TOTAL_LENGTH, /* C. */
    DNK_ROLE_LOGITS,       /* [1,S,vocabulary]; in others' pipelines, perhaps one row. */
    DNK_ROLE_COUNT
} dnk_role;

/* A tensor between the host and a graph. If the graph has it as integers: value = scale * (code - zero). */
typedef struct dnk_wire_end {
    const char *name; /* NULL if the pipeline has no such tensor. */
    float scale;      /* 0 if there is none, or it is not known. */
    int32_t zero;
} dnk_wire_end;

/* An input of S rows, which the host copies from a table in the weights file: embeddings, and RoPE's cos and sin. */
typedef struct dnk_lookup {
    dnk_wire_end input;
    bool by_position; /* Or else by token. */
    dnk_matrix table; /* A channel for each token or position. A tied embedding reads the head's own bytes. */
} dnk_lookup;

/* Native: an input [1,1,S,P+S] that is added to the scores of the layers with this span. It is 0 where a token may
 * look, or else the pipeline's `masked`. */
typedef struct dnk_bias {
    dnk_wire_end input;
    size_t span;
} dnk_bias;

typedef struct dnk_pipeline_layer {
    dnk_wire_end keys_in, values_in; /* An output has the scale of its input. */
    const char *keys_out, *values_out;
    size_t heads;
    size_t head_size;
    size_t span; /* Local attention's window, named apart from W: the positions that a token sees. 0: all. */
    const dnk_lookup *cos, *sin; /* Native: [positions][pairs], as they turned the keys. NULL for none. */
    bool interleaved;
} dnk_pipeline_layer;

typedef struct dnk_text_pair {
    const char *key, *value;
} dnk_text_pair;

typedef struct dnk_stage {
    const char *name;
    const char *file;     /* Within the folder. */
    const char *compiled; /* An EPContext model of the same graph, for the pipeline's `soc`. May be NULL. */
    size_t context;
    bool on_prompt;
    bool on_token;
    bool is_head;                  /* Skipped when no logits are wanted. */
    bool on_npu;                   /* Under the npu device. Other stages always run on the CPU provider. */
    bool precompiled;              /* Others': `file` itself has EPContext nodes, so only QNN can run it. */
    size_t cpu_nodes;              /* Of such a file: the other nodes, which its maker left to the CPU provider. */
    const dnk_text_pair *forwards; /* An output, and the name under which later stages see it. */
    size_t forward_count;
    const dnk_text_pair *provider_options; /* QNN's. */
    size_t provider_option_count;
} dnk_stage;

typedef struct dnk_pipeline {
    dnk_flavour flavour;
    size_t window;
    size_t contexts[DNK_PIPELINE_MAX_CONTEXTS]; /* Rising. Others' pipelines have one. */
    size_t context_count;
    bool open_context; /* The graphs take a cache of any length up to their one context. */
    size_t vocabulary;
    int32_t pad_token;         /* Others'. */
    const int32_t *end_tokens; /* Only for writing genai_config.json. */
    size_t end_token_count;
    uint8_t pad_byte; /* Fills an empty cache. */
    float masked;
    bool movable;       /* Positions reach the cache only through the layers' cos and sin. */
    uint32_t soc;       /* 0 if no stage is compiled. */
    bool shared_binary; /* The compiled stages share their weights. */

    uint64_t identity; /* Of the model, and of its RoPE frequencies, for saved sequences. 0: not known. */
    uint64_t rotation;

    dnk_wire_end roles[DNK_ROLE_COUNT];
    dnk_bias biases[DNK_PIPELINE_MAX_BIASES]; /* One for each span that a layer has. */
    size_t bias_count;
    dnk_lookup *lookups;
    size_t lookup_count;
    dnk_pipeline_layer *layers;
    size_t layer_count;
    dnk_stage *stages; /* Those of one context and one phase run in this order. */
    size_t stage_count;

    /* For people. What is not known is "" or 0. */
    const char *architecture;
    const char *weights;
    const char *activations;
    size_t group;
    uint64_t parameters;
    uint64_t weight_bytes;
    const char *notes; /* Lines for the user, from the export or the reader. May be NULL. */

    const char *weights_file; /* Native. */
    dnk_bytes mapping;        /* Of that file. The tables point into it. */
    dnk_arena arena;
} dnk_pipeline;

/* P, the rows of a layer's past: the context or, for a local layer of a native pipeline, at most a ring of span + W. */
size_t dnk_pipeline_past(const dnk_pipeline *pipeline, size_t span, size_t context);

/* The index of the bias for that span, or bias_count. */
size_t dnk_pipeline_find_bias(const dnk_pipeline *pipeline, size_t span);

/* Whether the folder has our pipeline.json, or a genai_config.json of a decoder-pipeline. Fails only for memory. */
dnk_status dnk_pipeline_claims(const char *folder, bool *out, dnk_error *err);

/* Reads whichever it has; errors name the file and the key. Close the pipeline after a failure too. */
dnk_status dnk_pipeline_open(const char *folder, dnk_pipeline *out, dnk_error *err);
void dnk_pipeline_close(dnk_pipeline *pipeline);

/* Writes pipeline.json for the native flavour, and genai_config.json for the others. */
dnk_status dnk_pipeline_save(const dnk_pipeline *pipeline, const char *folder, dnk_error *err);

#endif
