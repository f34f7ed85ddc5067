/* The inside of the importer: scopes of names, and one node as an op's row sees it. Errors stick to the graph. */
#ifndef DNK_IMPORT_ONNX_IMPORTER_H
#define DNK_IMPORT_ONNX_IMPORTER_H

#include "base/map.h"
#include "import/onnx/onnx.h"
#include "passes/fold.h"

enum { DNK_ONNX_NEWEST_OPSET = 29, DNK_ONNX_NEWEST_CONTRIB_OPSET = 1 };
#define DNK_ONNX_CONTRIB "com.microsoft"

typedef struct dnk_onnx_importer {
    const dnk_onnx_model *model;
    dnk_graph *graph;
    dnk_onnx_watch watch;
    bool widen; /* F16 and BF16 become F32. */
    bool guessed;

    dnk_map functions;
    dnk_map constants; /* From a tensor's place in the file to its value, which the calls of a function share. */
    dnk_map four_bit;  /* From a value's id to the tensor whose bytes it holds. */
    size_t nodes, parts, depth; /* So far. Functions can multiply what the file holds. */
    dnk_arena scratch;
} dnk_onnx_importer;

static inline bool dnk_onnx_failed(const dnk_onnx_importer *importer) {
    return dnk_graph_status(importer->graph, NULL) != DNK_OK;
}

/* Zeroed, and kept until the import ends. NULL after any failure. */
void *dnk_onnx_scratch(dnk_onnx_importer *importer, size_t count, size_t item_size);
void dnk_onnx_put(dnk_onnx_importer *importer, dnk_map *map, dnk_str key, const void *value);

/* Counts work against the limits of a file. */
void dnk_onnx_charge(dnk_onnx_importer *importer, size_t nodes, size_t parts);

/* Imports the model's graph. `inputs` has a value for each of its inputs, or NULL where the initializer of that name
 * is to be used. Returns the values of its outputs in the graph's arena, or NULL. Frees what the importer holds. */
dnk_value **dnk_onnx_import_graph(dnk_onnx_importer *importer, dnk_value *const *inputs);

/* ---- Scopes (scope.c): the model's graph, a branch or the body of a function ---- */

typedef struct dnk_onnx_call dnk_onnx_call;

typedef struct dnk_onnx_scope {
    dnk_onnx_importer *importer;
    const dnk_onnx_graph *body;
    struct dnk_onnx_scope *outer; /* Whose names a branch sees. */
    int64_t opset, contrib_opset; /* 0 if the domain is not imported. */
    const dnk_onnx_call *caller;  /* With `function`: where references to attributes lead. */
    const dnk_onnx_function *function;
    dnk_map names;
} dnk_onnx_scope;

void dnk_onnx_scope_use(dnk_onnx_scope *scope, dnk_onnx_opsets opsets);

/* `value` is NULL for an optional input that a function's caller leaves out. */
void dnk_onnx_scope_define(dnk_onnx_scope *scope, const char *name, dnk_value *value);

/* Adds the body's initializers and imports its nodes. */
void dnk_onnx_scope_run(dnk_onnx_scope *scope);

/* The value of a name, or NULL for "". `reader` is the node that wants it, or NULL for an output. */
dnk_value *dnk_onnx_scope_get(dnk_onnx_scope *scope, const char *name, const dnk_onnx_call *reader);

/* Runs the scope, fills `outputs` with the values of the body's outputs, and frees the names. */
void dnk_onnx_scope_finish(dnk_onnx_scope *scope, dnk_value **outputs);

/* ---- Values (values.c) ---- */

dnk_value *dnk_onnx_constant(dnk_onnx_importer *importer, const char *name, const dnk_onnx_tensor *tensor);

/* The 4-bit tensor whose bytes a value holds, or NULL. */
const dnk_onnx_tensor *dnk_onnx_four_bit(const dnk_onnx_importer *importer, const dnk_value *value);

/* The element type of an input or output. Refuses what is not a tensor of a type that we have. */
dnk_status dnk_onnx_declared_dtype(const dnk_onnx_value *declared, const char *role, dnk_dtype *out, dnk_error *err);

static inline dnk_dtype dnk_onnx_widened(dnk_dtype dtype) {
    return dtype == DNK_F16 || dtype == DNK_BF16 ? DNK_F32 : dtype;
}

/* ---- Nodes (call.c) ---- */

enum { DNK_ONNX_MAX_MOVED = 3 };

struct dnk_onnx_call {
    dnk_onnx_scope *scope;
    dnk_graph *graph;
    const dnk_onnx_node *node;
    const char *name;
    int64_t opset;
    dnk_onnx_attribute *attributes; /* With references followed. */
    bool *read;                     /* One that is never read is refused. */
    size_t attribute_count;
    dnk_value **inputs; /* NULL where absent, and for DNK_ONNX_MAX_MOVED more after the last. */
    size_t input_count;
    dnk_value **outputs; /* One for each of the node's; at least one. */
};

/* Imports a node whose producers have been imported. Returns its outputs' values, or NULL. */
dnk_value **dnk_onnx_import_node(dnk_onnx_scope *scope, const dnk_onnx_node *node);

/* Records a failure that names the node. */
void dnk_onnx_refuse(const dnk_onnx_call *call, dnk_status status, const char *format, ...) DNK_PRINTF(3);

/* NULL if the attribute is absent. One of another type is a failure. */
const dnk_onnx_attribute *dnk_onnx_take(dnk_onnx_call *call, const char *name, dnk_onnx_attribute_type type);
int64_t dnk_onnx_take_int(dnk_onnx_call *call, const char *name, int64_t fallback);

/* Fails unless the first `least` inputs are there, and at most `most` in all. */
bool dnk_onnx_expect_inputs(const dnk_onnx_call *call, size_t least, size_t most);

/* The op's own struct: its defaults, and the node's attributes by their names. NULL after a failure. */
void *dnk_onnx_fill(dnk_onnx_call *call, const dnk_op *op);

/* Adds the op over the call's inputs, and sets its outputs. */
void dnk_onnx_emit(dnk_onnx_call *call, const dnk_op *op, const void *attrs);

/* ---- Ops (ops.c and control.c) ---- */

typedef struct dnk_onnx_op {
    const char *op_type;
    int64_t since;                      /* The oldest opset that it is imported from. */
    const dnk_op *op;                   /* The primitive of the same name, which takes the attributes as they are, */
    void (*build)(dnk_onnx_call *call); /* or a function for what differs. */
    int64_t inputs_since;               /* Before this opset, the inputs after the first were these attributes. */
    const char *moved[DNK_ONNX_MAX_MOVED];
} dnk_onnx_op;

const dnk_onnx_op *dnk_onnx_op_find(const char *domain, const char *op_type);

void dnk_onnx_build_if(dnk_onnx_call *call);

void dnk_onnx_index_functions(dnk_onnx_importer *importer);

/* Inlines the model's function that the node calls. False if there is none. */
bool dnk_onnx_inline_function(dnk_onnx_call *call);

#endif
