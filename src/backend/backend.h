/* What a device must do to run a language model. It takes a whole graph or refuses it: no node runs elsewhere. */
#ifndef DNK_BACKEND_BACKEND_H
#define DNK_BACKEND_BACKEND_H

#include <stdatomic.h>

#include "base/buffer.h"
#include "platform/memory.h"
#include "tensor/matrix.h"
#include "tensor/tensor.h"

struct dnk_call;
struct dnk_graph;
struct dnk_node;
typedef struct dnk_backend dnk_backend;
typedef struct dnk_state dnk_state; /* One sequence's KV cache. Each back end casts it to a struct of its own. */

typedef enum dnk_priority { DNK_PRIORITY_AUTO, DNK_PRIORITY_LOW, DNK_PRIORITY_NORMAL, DNK_PRIORITY_HIGH } dnk_priority;

typedef struct dnk_program_options {
    size_t threads;      /* 0: one for each core. */
    size_t context;      /* The largest capacity of a state. */
    size_t chunk;        /* The most tokens in a step. 0: the back end's choice. */
    dnk_dtype kv;        /* F16, F32 or, if the back end has `q8_kv`, I8. */
    const char *variant; /* NULL: the best that runs here. */
    dnk_priority priority;
    float responsiveness;  /* Milliseconds. 0: the back end's choice. */
    uint32_t soc;          /* 0: the back end's choice. */
    const char *npu_mode;  /* NULL: QNN's default. */
    const char *cache_dir; /* For compiled programs. NULL: keep none. */
    dnk_bytes mapping;     /* The model's file, if it is mapped: dnk_file_evict may be used on any part. */
    dnk_buffer *notes;     /* Gets lines for the user, during the compilation only. May be NULL. */
} dnk_program_options;

/* One attention layer's part of a state, and how RoPE turned its keys. */
typedef struct dnk_layer {
    size_t heads;
    size_t head_size;
    size_t window; /* A token sees this many positions, its own included. 0: all of them. */
    size_t pairs;  /* That RoPE turns in each head; 0 for none. */
    bool interleaved;
    const float *frequencies; /* [pairs]. If NULL, the tables give the angles. */
    const dnk_matrix *cos;    /* [positions][pairs] */
    const dnk_matrix *sin;
} dnk_layer;

/* A back end may keep a layer that has a window in a ring. It then holds at least this many positions: the last ones
 * up to the furthest that was written since a step or a write started at position 0. A step, a read or a write must
 * not need an earlier one. A shift alone, having read what it needs, may write lower positions: the ring then holds
 * those, and ends with them. */
static inline size_t dnk_ring_rows(size_t window, size_t chunk) {
    return window + chunk;
}

/* One kernel's run, for a profile. Times are in nanoseconds on the device's own clock. */
typedef struct dnk_span {
    const char *name;
    const char *node;
    uint64_t start;
    uint64_t end;
} dnk_span;

/* Called during a step, by one thread at a time. The strings last as long as the program. */
typedef struct dnk_profiler {
    void (*record)(void *context, const dnk_span *span);
    void *context;
} dnk_profiler;

/* Roughly what a step costs that gives logits for each of its rows, in steps of one row. Speculation plans by it, and
 * makes no guess if it is zeroed. */
typedef struct dnk_step_price {
    size_t few_rows; /* Up to this many, each after the first adds `few_extra`. */
    float few_extra;
    float many_base; /* More cost this, and `many_each` for every one. */
    float many_each;
    const size_t *edges; /* Lengths past which a state moves to another graph, which is dear to undo. */
    size_t edge_count;
} dnk_step_price;

/* Called on the stepping thread before each node runs, and again when it has. Any status but DNK_OK ends the step. */
typedef struct dnk_observer {
    dnk_status (*see)(void *context, const struct dnk_node *node, const struct dnk_call *call, bool has_run,
                      dnk_error *err);
    void *context;
} dnk_observer;

/* A compiled graph. Each back end's own struct starts with this one. It runs one step at a time. */
typedef struct dnk_program {
    const dnk_backend *backend;
    size_t vocabulary;
    size_t chunk;
    size_t threads;
    char device[160];    /* "cpu: AMD EPYC, avx2" */
    bool short_first;    /* Tokens that are no whole number of chunks go in with the short chunk first, not last. */
    bool copied_weights; /* It never again reads the matrices of the graph's linear ops. */
    bool rings;          /* A layer with a window holds only what dnk_ring_rows promises, and not every position. */
    dnk_step_price price;
    dnk_profiler profiler; /* Its caller may set this between steps. */
    dnk_observer observer; /* Likewise. Only the CPU heeds it. */

    /* A back end that compiles a graph leaves these to its caller. */
    const dnk_layer *layers;
    size_t layer_count;
    /* Positions reach the cache only through the layers' RoPE, and read_cache and write_cache work. So a shift can
     * move rows and turn their keys; otherwise it runs the kept tokens again. */
    bool movable;
    uint64_t identity; /* See passes/identity.h for both. 0: not known. */
    uint64_t rotation;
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

/* Positions [position, position + count) of one layer of a state, as F32 [count][heads * head_size]. */
typedef struct dnk_cache_rows {
    dnk_state *state;
    size_t layer;
    size_t position;
    size_t count;
    float *keys;
    float *values;
} dnk_cache_rows;

/* One run of a plain graph, which has no state. */
typedef struct dnk_execution {
    const dnk_tensor *inputs; /* One for each of the graph's, in order. */
    dnk_tensor *outputs;      /* Likewise; the run fills them in. */
    dnk_region memory;        /* Gets their data. It starts zeroed; free it after a failure too. */
    char device[160];
} dnk_execution;

/* What a program takes, besides its weights and its states. */
typedef struct dnk_footprint {
    uint64_t working;    /* Bytes of activations and scratch. */
    bool copies_weights; /* So the system cannot evict them. */
    bool own_memory;     /* The device does not take its memory from the host. */
    bool lower_bound;    /* A driver or a runtime adds memory of its own. */
} dnk_footprint;

struct dnk_backend {
    const char *kind;
    dnk_dtype default_kv;
    size_t default_chunk;
    bool traces; /* Its programs heed their profiler. */
    bool q8_kv;  /* It has a q8 cache, which quantized weights get instead of default_kv. */

    /* Fills `available`, `description` and `variants`. */
    void (*describe)(dnk_device_info *info);

    /* The static back end runs no graph of ours, so it has no `measure`, `compile` or `execute`.
     *
     * These two compile nothing and read no weight: each matrix need only have its `packing`. The options have their
     * chunk. The second gives the bytes that `tokens` positions touch in a state, or UINT64_MAX. */
    dnk_status (*measure)(const struct dnk_graph *graph, const dnk_program_options *options, dnk_footprint *out,
                          dnk_error *err);
    uint64_t (*measure_state)(const struct dnk_graph *graph, const dnk_program_options *options, size_t tokens);

    /* The graph has a decoder's ports and packed matrices, and outlives the program. */
    dnk_status (*compile)(const struct dnk_graph *graph, const dnk_program_options *options, dnk_program **out,
                          dnk_error *err);
    void (*destroy)(dnk_program *program);

    /* Memory is touched only as positions fill. These two may be called while a step runs. */
    dnk_status (*create_state)(const dnk_program *program, size_t capacity, dnk_state **out, dnk_error *err);
    void (*destroy_state)(dnk_state *state);

    /* Allocates nothing, except where backend/static/static.h says. */
    dnk_status (*step)(dnk_program *program, const dnk_step *step, dnk_error *err);

    /* Copy rows that the state holds out of it, or over it. They take turns with steps. DNK_UNSUPPORTED if this
     * program's cache cannot be reached.
     *
     * A write may also extend a state, in rising order: from position 0 or, in a layer with a window, from any. Steps
     * must then not need that layer's earlier rows, and whatever those hold has no effect. */
    dnk_status (*read_cache)(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err);
    dnk_status (*write_cache)(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err);

    /* Plans a plain graph for the sizes of these inputs, and runs it. Reads the options' `threads` and `variant`. */
    dnk_status (*execute)(const struct dnk_graph *graph, const dnk_program_options *options, dnk_execution *execution,
                          dnk_error *err);
};

#endif
