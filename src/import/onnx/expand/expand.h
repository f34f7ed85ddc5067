/* Composite ONNX ops, written out as primitives so that later passes see only what they mean. */
#ifndef DNK_IMPORT_ONNX_EXPAND_EXPAND_H
#define DNK_IMPORT_ONNX_EXPAND_EXPAND_H

#include "graph/op.h"

/* `kind` says which member holds the value. */
typedef struct dnk_attribute {
    dnk_str name;
    dnk_field_kind kind;
    int64_t integer;
    float real;
    dnk_ints ints;
    dnk_str text;
    bool read; /* Starts false. An attribute that the expansion never reads is refused. */
} dnk_attribute;

/* One ONNX node. Everything is borrowed for the call. */
typedef struct dnk_composite {
    dnk_graph *graph;
    const char *name; /* Every new node takes it. */
    int64_t opset;    /* Of the node's domain. */
    dnk_attribute *attributes;
    size_t attribute_count;
    dnk_value *const *inputs; /* NULL where absent. */
    size_t input_count;
    const bool *wanted;  /* For each output: does the file name it? */
    dnk_value **outputs; /* Starts as NULLs; each wanted one is set on success. */
    size_t output_count;
} dnk_composite;

typedef struct dnk_expansion {
    const char *domain; /* "" or "com.microsoft". */
    const char *op_type;
    size_t min_inputs; /* The first min_inputs are required. */
    size_t max_inputs;
    /* Failures of new nodes stay in the graph. */
    dnk_status (*expand)(dnk_composite *node, dnk_error *err);
} dnk_expansion;

/* NULL if there is none. The default domain is "". Ask here first: a few ops are
 * expansions as well as primitives, and ONNX's Attention is not the model-level op of that name. */
const dnk_expansion *dnk_expansion_find(dnk_str domain, dnk_str op_type);

/* Adds the nodes and sets the outputs. A failure is recorded in the graph, with the op's and the node's name. */
void dnk_expand(const dnk_expansion *expansion, dnk_composite *node);

#endif
