/* An ONNX file as plain structs, over mappings of it and of its external data. No weight is read or copied.
 * Text is never NULL, and is "" where the file has none. The default domain is "", however the file spells it. */
#ifndef DNK_FORMATS_ONNX_H
#define DNK_FORMATS_ONNX_H

#include "base/arena.h"
#include "base/status.h"
#include "tensor/tensor.h"

#define DNK_ONNX_MAX_BYTES (UINT64_C(1) << 31)
enum {
    DNK_ONNX_MAX_NODES = 1 << 20,
    DNK_ONNX_MAX_TENSORS = 1 << 20,
    DNK_ONNX_MAX_PARTS = 1 << 23, /* Names, attributes and other messages. */
    DNK_ONNX_MAX_NESTING = 100,
    DNK_ONNX_MAX_FILES = 4096, /* Of external data. */
};

/* ---- Tensors ---- */

enum { DNK_ONNX_UINT4 = 21, DNK_ONNX_INT4 = 22 };

/* For ONNX's number of an element type. The name is as in onnx.proto; false if we have no such dtype. */
const char *dnk_onnx_type_name(int64_t type);
bool dnk_onnx_dtype(int64_t type, dnk_dtype *out);

typedef struct dnk_onnx_tensor {
    const char *name;
    int64_t type;
    size_t rank;
    size_t dims[DNK_MAX_RANK];
    dnk_bytes raw; /* Its raw or external data. With NULL data, the elements are in a typed field of `message`. */
    dnk_bytes message;
} dnk_onnx_tensor;

/* The elements, which need not be aligned. They stay in the mapping, unless they need decoding into `arena`. A 4-bit
 * tensor gives U8 bytes: its last axis halved if that is even, or else one axis. */
dnk_status dnk_onnx_tensor_load(const dnk_onnx_tensor *tensor, dnk_arena *arena, dnk_tensor *out, dnk_error *err);

/* ---- Graphs ---- */

typedef struct dnk_onnx_graph dnk_onnx_graph;

typedef enum dnk_onnx_attribute_type {
    DNK_ONNX_FLOAT = 1,
    DNK_ONNX_INT,
    DNK_ONNX_STRING,
    DNK_ONNX_TENSOR,
    DNK_ONNX_GRAPH,
    DNK_ONNX_FLOATS,
    DNK_ONNX_INTS,
} dnk_onnx_attribute_type;

typedef struct dnk_onnx_attribute {
    const char *name;
    const char *reference; /* In a function: the caller's attribute that this stands for. */
    int64_t type;          /* Types past DNK_ONNX_INTS have no value here. */
    int64_t integer;
    float real;
    dnk_str text;
    const dnk_onnx_tensor *tensor;
    const dnk_onnx_graph *graph;
    const void *items; /* `count` of int64_t or of float. Not NULL for those types. */
    size_t count;
} dnk_onnx_attribute;

/* A name is "" for an optional input or output that is left out. */
typedef struct dnk_onnx_names {
    const char **items;
    size_t count;
} dnk_onnx_names;

typedef struct dnk_onnx_node {
    const char *name, *op_type, *domain, *overload;
    dnk_onnx_names inputs, outputs;
    dnk_onnx_attribute *attributes;
    size_t attribute_count;
} dnk_onnx_node;

typedef struct dnk_onnx_dim {
    int64_t size; /* Negative if it is not fixed. */
    const char *name;
} dnk_onnx_dim;

typedef struct dnk_onnx_value {
    const char *name;
    const char *kind; /* NULL for a tensor; or else, for messages, such as "a sequence". */
    int64_t type;
    bool has_shape;
    size_t rank;
    dnk_onnx_dim *dims;
} dnk_onnx_value;

struct dnk_onnx_graph {
    dnk_onnx_node *nodes;
    dnk_onnx_tensor *initializers;
    dnk_onnx_value *inputs, *outputs;
    size_t node_count, initializer_count, input_count, output_count;
};

typedef struct dnk_onnx_opsets {
    struct dnk_onnx_opset {
        const char *domain;
        int64_t version;
    } * items;
    size_t count;
} dnk_onnx_opsets;

typedef struct dnk_onnx_function {
    const char *name, *domain, *overload;
    dnk_onnx_names inputs, outputs;
    dnk_onnx_graph body; /* Only nodes. */
    dnk_onnx_attribute *defaults;
    size_t default_count;
    dnk_onnx_opsets opsets;
} dnk_onnx_function;

/* ---- Files ---- */

typedef struct dnk_onnx_file {
    const char *path;
    dnk_bytes mapping; /* Whoever takes it over zeroes this. */
} dnk_onnx_file;

typedef struct dnk_onnx_model {
    bool has_defaults; /* From IR version 4 on, a run may override an initializer that has an input's name. */
    bool is_alone;     /* No file lies beside it. */
    dnk_onnx_opsets opsets;
    dnk_onnx_graph graph;
    dnk_onnx_function *functions;
    size_t function_count;
    dnk_onnx_file *files; /* The model's own, then each of external data, once. */
    size_t file_count, file_capacity;
    dnk_arena arena;
} dnk_onnx_model;

/* ONNX has no magic number, but its writers put the IR version first, and then another field of the model. */
bool dnk_onnx_has_signature(dnk_bytes file);

/* Errors name the file. Close the model after a failure too. */
dnk_status dnk_onnx_open(const char *path, dnk_onnx_model *out, dnk_error *err);

/* The same for a file that has no folder, and so no external data. Takes over `mapping`, after a failure too. */
dnk_status dnk_onnx_open_alone(const char *name, dnk_bytes mapping, dnk_onnx_model *out, dnk_error *err);
void dnk_onnx_close(dnk_onnx_model *model);

#endif
