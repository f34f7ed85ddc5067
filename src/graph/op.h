/* What the graph knows about an op: its attributes, its shape rule and its reference kernel. */
#ifndef DNK_GRAPH_OP_H
#define DNK_GRAPH_OP_H

#include "graph/graph.h"

/* ---- Attributes: each op has a plain struct, and a table of its fields for printing, storing and importing ---- */

typedef struct dnk_ints {
    const int64_t *items; /* NULL if the attribute is not given. */
    size_t count;
} dnk_ints;

typedef struct dnk_dim_list {
    const dnk_dim *const *items;
    size_t count;
} dnk_dim_list;

typedef enum dnk_field_kind {
    DNK_FIELD_INT,    /* int64_t */
    DNK_FIELD_FLOAT,  /* float */
    DNK_FIELD_INTS,   /* dnk_ints */
    DNK_FIELD_STRING, /* const char *, which may be NULL */
    DNK_FIELD_DIMS,   /* dnk_dim_list; no ONNX attribute is one */
} dnk_field_kind;

typedef struct dnk_field {
    const char *name;
    dnk_field_kind kind;
    size_t offset;
} dnk_field;

#define DNK_FIELD(type, member, kind) \
    { #member, DNK_FIELD_##kind, offsetof(type, member) }

/* ---- A call of a reference kernel ---- */

/* One slot of one sequence, as reference kernels see it: [position][heads * head_size]. */
typedef struct dnk_cache {
    size_t head_size;
    dnk_dtype dtype;
    void *keys;
    void *values;
    size_t window; /* The slot's. Every position has its own row all the same. */
} dnk_cache;

/* The next `count` rows of a step belong to one sequence, from `position` on. */
typedef struct dnk_run {
    size_t position;
    size_t count;
    const dnk_cache *caches; /* One for each slot of the graph. */
} dnk_run;

typedef struct dnk_call {
    const void *attrs;
    const dnk_tensor *const *inputs; /* NULL where absent; read optional ones with dnk_call_input. */
    size_t input_count;
    const dnk_tensor *const *outputs; /* Sized and allocated; they overlap no input. */
    size_t output_count;
    const dnk_run *runs;
    size_t run_count;
    const int64_t *symbols; /* This run's value of each. */
} dnk_call;

static inline const dnk_tensor *dnk_call_input(const dnk_call *call, size_t index) {
    return index < call->input_count ? call->inputs[index] : NULL;
}

struct dnk_op {
    const char *name;
    size_t min_inputs; /* The first min_inputs are required. */
    size_t max_inputs;
    size_t max_outputs;     /* 0 means 1. */
    uint32_t matrix_inputs; /* Bit i: input i is a weight matrix. No other input may be. */
    uint32_t row_inputs;    /* If row r of each result depends only on row r of some inputs: their bits. */
    bool has_state;

    const dnk_field *fields; /* A field with no name ends the list. NULL for none. */
    size_t attrs_size;
    const void *defaults; /* NULL: zeros. */

    /* Sets the type of each output. Graphs come from files, so this checks all that the kernels rely on. */
    dnk_status (*infer)(dnk_graph *graph, dnk_node *node, dnk_error *err);

    /* Plain and exact: it folds constants and judges every back end. Allocates nothing. Fails on bad data only. */
    dnk_status (*reference)(const dnk_call *call, dnk_error *err);

    /* For an op with a size that depends on data: returns that size, from the inputs alone. The attributes start with
     * a dnk_dim_list of the one symbol that stands for it, which dnk_frame_run sets before it calls the kernel. */
    size_t (*measure)(const dnk_call *call);
};

#endif
