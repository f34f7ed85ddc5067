/* What a device must do to run a language model. It takes a whole graph or refuses it: no node runs elsewhere. */
#ifndef DNK_BACKEND_BACKEND_H
#define DNK_BACKEND_BACKEND_H

#include <stdatomic.h>

#include "platform/memory.h"
#include "tensor/tensor.h"

struct dnk_graph;
typedef struct dnk_backend dnk_backend;
typedef struct dnk_state dnk_state; /* One sequence's KV cache. Each back end casts it to a struct of its own. */

typedef struct dnk_program_options {
    size_t threads;      /* 0: one for each core. */
    size_t context;      /* The largest capacity of a state. */
    size_t chunk;        /* The most tokens in a step. 0: the back end's choice. */
    dnk_dtype kv;        /* F16 or F32. */
    const char *variant; /* NULL: the best that runs here. */
} dnk_program_options;

/* A compiled graph. Each back end's own struct starts with this one. It runs one step at a time. */
typedef struct dnk_program {
    const dnk_backend *backend;
    size_t vocabulary;
    size_t chunk;
    size_t threads;
    char device[160]; /* "cpu: AMD EPYC, avx2" */
} dnk_program;

/* Tokens for one sequence. `position` is at most the number that the state holds, and whatever the state held from
 * there on is dropped, even by a step that fails. That is all there is to rewinding. */
typedef struct dnk_segment {
    dnk_state *state;
    const int32_t *tokens; /* Each under the vocabulary size. */
    size_t count;          /* At least 1; position + count is within the state's capacity. */
    size_t position;
    size_t wanted; /* Logits are computed for this many of the last tokens. */
} dnk_segment;

/* Prefill, decode and a batch are all steps. The segments have different states, and `chunk` tokens at most. */
typedef struct dnk_step {
    const dnk_segment *segments;
    size_t segment_count;
    float *logits;             /* [wanted rows of each segment in turn][vocabulary] */
    const atomic_bool *cancel; /* Once this is set, the step may end early with DNK_CANCELLED. May be NULL. */
} dnk_step;

/* One run of a plain graph, which has no state. */
typedef struct dnk_execution {
    const dnk_tensor *inputs; /* One for each of the graph's, in order. */
    dnk_tensor *outputs;      /* Likewise; the run fills them in. */
    dnk_region memory;        /* Gets their data. It starts zeroed; free it after a failure too. */
    char device[160];
} dnk_execution;

struct dnk_backend {
    const char *kind;
    dnk_dtype default_kv;
    size_t default_chunk;

    /* Fills `available`, `description` and `variants`. */
    void (*describe)(dnk_device_info *info);

    /* The graph has a decoder's ports and packed matrices, and outlives the program. */
    dnk_status (*compile)(const struct dnk_graph *graph, const dnk_program_options *options, dnk_program **out,
                          dnk_error *err);
    void (*destroy)(dnk_program *program);

    /* Memory is touched only as positions fill. These two may be called while a step runs. */
    dnk_status (*create_state)(const dnk_program *program, size_t capacity, dnk_state **out, dnk_error *err);
    void (*destroy_state)(dnk_state *state);

    /* Allocates nothing. */
    dnk_status (*step)(dnk_program *program, const dnk_step *step, dnk_error *err);

    /* Plans a plain graph for the sizes of these inputs, and runs it. Of the options, it reads `threads` and `variant`.
     */
    dnk_status (*execute)(const struct dnk_graph *graph, const dnk_program_options *options, dnk_execution *execution,
                          dnk_error *err);
};

#endif
