/* The graph: values with symbolic shapes, and nodes in an order in which they can run.
 *
 * Errors stick. After the first failure, each call that adds to the graph does nothing and returns NULL, so a builder
 * checks once, with dnk_graph_status. */
#ifndef DNK_GRAPH_GRAPH_H
#define DNK_GRAPH_GRAPH_H

#include "base/arena.h"
#include "graph/dim.h"
#include "tensor/panels.h"
#include "tensor/tensor.h"

enum { DNK_MAX_NODES = 1 << 20, DNK_MAX_ELEMENTS = 64, DNK_MAX_ALIGNED = 1 << 16 };

typedef struct dnk_op dnk_op;
typedef struct dnk_node dnk_node;

typedef struct dnk_type {
    dnk_dtype dtype;
    size_t rank;
    const dnk_dim *dims[DNK_MAX_RANK];
} dnk_type;

/* A node's result, a constant (`data`), a weight matrix (`matrix`) or else an input of the graph. */
typedef struct dnk_value {
    size_t id;        /* Under dnk_graph.value_count, for side tables. */
    const char *name; /* For people: it may be empty, and need not be unique. */
    dnk_type type;
    dnk_node *producer;
    const void *data;         /* Aligned for its type, unless it is large: see dnk_graph_constant. */
    const dnk_matrix *matrix; /* Its type is F32 [channels, depth], whatever is stored. */
    dnk_packing packing;      /* What the matrix becomes when it is written. */
    size_t uses;              /* Node inputs and graph outputs that read it. */
    struct dnk_value *replacement;

    /* Each element as an expression, or NULL. Only for an integer or bool tensor of a fixed shape with at most
     * DNK_MAX_ELEMENTS elements: every such constant, the result of Dims, and inputs that have been given symbols. */
    const dnk_dim *const *elements;
} dnk_value;

struct dnk_node {
    const dnk_op *op;
    const char *name;
    const void *attrs;  /* The op's own struct. */
    dnk_value **inputs; /* NULL where an optional input is absent. */
    size_t input_count;
    dnk_value **outputs;
    size_t output_count;
    dnk_node *previous;
    dnk_node *next;
    bool removed;
};

/* A named input or output of the graph. */
typedef struct dnk_port {
    const char *name;
    dnk_value *value;
} dnk_port;

/* State that belongs to a sequence: the keys and values of one attention layer, for each position so far. */
typedef struct dnk_slot {
    size_t heads;
    size_t head_size;
    size_t window; /* Local attention: a token sees this many positions, its own included. 0: all of them. */
} dnk_slot;

typedef struct dnk_graph {
    dnk_arena arena; /* Holds the values, nodes and names. Anyone may add what should live as long. */
    dnk_dims *dims;
    dnk_node *first;
    dnk_node *last;
    dnk_node *cursor; /* New nodes go before this one; NULL is the end. */
    size_t node_count;
    size_t value_count; /* Values ever made. */

    dnk_port *inputs;
    size_t input_count, input_capacity;
    dnk_port *outputs;
    size_t output_count, output_capacity;
    dnk_slot *slots;
    size_t slot_count, slot_capacity;

    const char *architecture; /* Such as "llama". */
    size_t context_limit;     /* The most positions that the model is made for. */
    uint64_t identity;        /* Of the weights that the model came from; see passes/identity.h. 0: not yet known. */
    size_t calibrated_group;  /* Unless 0, calibration chose its matrices' formats, which count as q4 in such groups. */
    uint64_t long_tables;     /* How many choices of RoPE's tables the context has settled for those of long texts. */

    /* If the graph is imported for one run: what its first symbols, those of its inputs, are in that run. */
    const int64_t *run_symbols;
    size_t run_symbol_count;

    size_t folding_work; /* Elements that constant folding has read and written. */

    bool never_runs; /* It is only to be described, so a pass may judge weights from a sample of them. */

    /* For a graph that will be exported. A small integer result keeps its node beside its `elements`, and one that no
     * expression describes gets symbols, so that any computed integer can bound a Slice. No back end runs those. */
    bool traces_values;

    /* Told of two different expressions that a node needs to be equal or, if they `broadcast`, one of them 1. */
    void (*watch_sizes)(void *context, const dnk_dim *a, const dnk_dim *b, bool broadcast);
    void *watch_context;

    dnk_status status;
    dnk_error error;
    bool needs_constant; /* The failure is that a shape depends on a value that is not known at load. */
} dnk_graph;

dnk_status dnk_graph_create(dnk_graph **out, dnk_error *err);
void dnk_graph_destroy(dnk_graph *graph);

/* The first failure so far, that of the dimensions included. */
dnk_status dnk_graph_status(const dnk_graph *graph, dnk_error *err);

/* Records a failure, unless there is one already. */
void dnk_graph_fail(dnk_graph *graph, dnk_status status, const char *format, ...) DNK_PRINTF(3);
void dnk_graph_fail_memory(dnk_graph *graph);

/* From the graph's arena; NULL records the failure. */
void *dnk_graph_alloc(dnk_graph *graph, size_t count, size_t item_size);
void *dnk_graph_copy(dnk_graph *graph, const void *items, size_t count, size_t item_size);

/* A copy in the arena; never NULL. */
const char *dnk_graph_name(dnk_graph *graph, const char *name);

/* ---- Building. Names, attributes and the dnk_matrix are copied; the data behind them is borrowed. ---- */

/* A value that is nothing yet, for the functions below to fill in. */
dnk_value *dnk_graph_value(dnk_graph *graph, const char *name);

dnk_value *dnk_graph_input(dnk_graph *graph, const char *name, const dnk_type *type);
void dnk_graph_output(dnk_graph *graph, const char *name, dnk_value *value);

/* Data that is not aligned for its type is copied too, up to DNK_MAX_ALIGNED elements. More stays where it lies, as
 * the weights in an ONNX file do, so passes read it with dnk_load_real or dnk_floats_load. Kernels get it aligned. */
dnk_value *dnk_graph_constant(dnk_graph *graph, const char *name, const dnk_tensor *tensor);

/* Gives a small integer or bool input a new symbol for each element, which dnk_frame_bind sets from the data: `name`
 * if there is one element, or else `name_0` and so on. A constant gets its numbers. Other values stay as they are. */
void dnk_value_learn_elements(dnk_graph *graph, dnk_value *value);

/* The same for a node's result, under `traces_values`. The node then stays, as its symbols may outlive its readers. */
void dnk_value_trace_elements(dnk_graph *graph, dnk_value *value);

/* `packing` starts as the matrix's own format, if it has one. */
dnk_value *dnk_graph_matrix(dnk_graph *graph, const char *name, const dnk_matrix *matrix);

/* Returns the new slot's number. */
size_t dnk_graph_slot(dnk_graph *graph, dnk_slot slot);

/* Adds a node at the cursor, and derives its results' types. NULL `attrs` are the op's defaults.
 * A failure's message names the node. */
dnk_node *dnk_graph_node(dnk_graph *graph, const dnk_op *op, const char *name, dnk_value *const *inputs,
                         size_t input_count, const void *attrs, size_t output_count);

/* The two halves of dnk_graph_node. A draft has its results' types, but is not in the graph and counts as no use. */
dnk_node *dnk_graph_draft(dnk_graph *graph, const dnk_op *op, const char *name, dnk_value *const *inputs,
                          size_t input_count, const void *attrs, size_t output_count);
void dnk_graph_link(dnk_graph *graph, dnk_node *node);

/* Whether the op takes that many inputs and results, and matrices in just those places. */
dnk_status dnk_node_check_signature(const dnk_node *node, dnk_error *err);

/* dnk_graph_node for a node with one result, which it returns. The inputs follow `attrs`. */
#define DNK_APPLY(graph, op, name, attrs, ...) \
    dnk_first_output(dnk_graph_node((graph), (op), (name), (dnk_value *[]){__VA_ARGS__}, \
                                    sizeof((dnk_value *[]){__VA_ARGS__}) / sizeof(dnk_value *), (attrs), 1))

static inline dnk_value *dnk_first_output(const dnk_node *node) {
    return node ? node->outputs[0] : NULL;
}

/* ---- Reading ---- */

/* NULL if the node is NULL or lacks that input. Sees through replacements. */
dnk_value *dnk_input(const dnk_node *node, size_t index);

/* The producer of `value` if it is that op. NULL in, NULL out. */
static inline dnk_node *dnk_made_by(const dnk_value *value, const dnk_op *op) {
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}

dnk_value *dnk_port_find(const dnk_port *ports, size_t count, const char *name);

bool dnk_type_equal(const dnk_type *a, const dnk_type *b);
bool dnk_type_is_empty(const dnk_type *type); /* Some axis is fixed at 0. */
const dnk_dim *dnk_type_count(dnk_dims *dims, const dnk_type *type);

/* Whether the shape is fixed, and neither an axis nor the count of elements is over `most`. */
bool dnk_type_is_small(const dnk_type *type, size_t most, size_t *out_count);

/* False unless the shape is fixed. The data is NULL unless the value is a constant. */
bool dnk_value_tensor(const dnk_value *value, dnk_tensor *out);

/* What an expression may be as an element of an integer or bool type. */
dnk_range dnk_dtype_range(dnk_dtype dtype);

static inline dnk_value *dnk_value_current(dnk_value *value) {
    while (value && value->replacement) value = value->replacement;
    return value;
}

/* ---- Rewriting ---- */

/* From now on, whatever read `old` reads `fresh`, which has the same type and is computed before any such reader.
 * Nodes that this leaves unused are removed; a removed node keeps its `next`, which may be removed too. */
void dnk_graph_replace(dnk_graph *graph, dnk_value *old, dnk_value *fresh);

/* Ends a rewrite: stores the replacements in `inputs` and the ports, removes unused nodes and resets the cursor. */
void dnk_graph_tidy(dnk_graph *graph);

#endif
