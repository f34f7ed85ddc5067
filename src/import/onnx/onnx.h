/* From an ONNX file to a graph: any graph as it is, or a language model with a decoder's ports.
 * A graph borrows the model's mappings, and nothing else of it. */
#ifndef DNK_IMPORT_ONNX_ONNX_H
#define DNK_IMPORT_ONNX_ONNX_H

#include "formats/onnx.h"
#include "passes/raise.h"
#include "platform/file.h"

struct dnk_onnx_call;
struct dnk_source;

/* Told of each node of the file as it is imported. What is left of a node in the graph has its name. */
typedef struct dnk_onnx_watch {
    void (*node)(void *context, const char *op_type, const char *name); /* May be NULL. */
    void *context;
    /* If set, it gets each node once its inputs exist, and either calls `import` or gives the outputs values itself. */
    void (*around)(void *context, struct dnk_onnx_call *call, void (*import)(struct dnk_onnx_call *call));
} dnk_onnx_watch;

/* ---- Finding files ---- */

/* The .onnx file that a path stands for: itself, or the model of a folder. */
dnk_status dnk_onnx_choose(const char *path, dnk_path *out, dnk_error *err);

/* Where the tokenizer's files are: in `folder` or, as for the onnx/ of a repository, in its parent. */
dnk_status dnk_onnx_home(const char *folder, dnk_path *out, dnk_error *err);

/* Those of dnk_source_onnx. */
dnk_status dnk_onnx_claims(const char *path, bool is_folder, bool *out, dnk_error *err);
dnk_status dnk_onnx_locate(const char *path, bool is_folder, struct dnk_source *source, dnk_error *err);

/* ---- Plain graphs ---- */

typedef struct dnk_onnx_input {
    const char *name;
    dnk_tensor tensor;
} dnk_onnx_input;

typedef struct dnk_onnx_size {
    const char *symbol;
    int64_t value;
} dnk_onnx_size;

typedef struct dnk_onnx_plain {
    /* If not NULL: those of a run. They are checked against the declared ones, and supply what is not declared. */
    const dnk_onnx_input *inputs;
    size_t input_count;
    bool specialize; /* Their shapes are fixed, and the small ones become constants that borrow their data. */
    const dnk_onnx_size *sizes; /* Symbols to fix. */
    size_t size_count;
    bool names_expressions; /* An axis that is declared as "past + new" gets a symbol of that name. */
    /* Inputs that have defaults stay inputs, if each default is small and has its input's declared form. Otherwise the
     * file lists its weights as inputs. */
    bool keeps_defaulted;
    dnk_onnx_watch watch;

    dnk_buffer *notes; /* Gets lines for the user. May be NULL if `inputs` is. */
    bool *defaulted;   /* Set, in the graph's arena: whether each of the file's inputs has a default. */
    bool guessed;      /* Set if both branches of an If are in the graph. */
} dnk_onnx_plain;

/* Fills an empty graph with folded primitives, and tidies it. */
dnk_status dnk_onnx_import_plain(const dnk_onnx_model *model, dnk_onnx_plain *options, dnk_graph *graph,
                                 dnk_error *err);

/* The given sizes, and then those that follow from them, as `sizes` for an import with `names_expressions`. */
typedef struct dnk_onnx_sizes {
    dnk_onnx_size *items;
    size_t count, given_count;
} dnk_onnx_sizes;

/* Fixes every axis of every input, or fails with the sizes that are missing or that contradict each other. A given name
 * may also be that of an output's axis. The result lives in `arena`. */
dnk_status dnk_onnx_derive_sizes(const dnk_onnx_model *model, const dnk_onnx_size *given, size_t count,
                                 dnk_arena *arena, dnk_onnx_sizes *out, dnk_error *err);

/* ---- Decoders ---- */

typedef struct dnk_onnx_decoder {
    dnk_onnx_watch watch;
    bool recognized;       /* Set, after a failure too, if the file's inputs and outputs are a decoder's. */
    dnk_cache_port *ports; /* One for each layer, in the graph's arena. */
    size_t port_count;
} dnk_onnx_decoder;

/* Fills an empty graph with the unraised decoder, tidy and ready for dnk_pass_raise. `decoder` starts zeroed but for
 * its watch. Reads genai_config.json and config.json beside the file, where they exist. */
dnk_status dnk_onnx_import_decoder(const dnk_onnx_model *model, dnk_onnx_decoder *decoder, dnk_graph *graph,
                                   dnk_error *err);

/* Raises and optimizes that graph. */
dnk_status dnk_onnx_finish_decoder(const dnk_onnx_decoder *decoder, dnk_graph *graph, dnk_error *err);

/* The names of the nodes that are still primitives, each once and in order, in the graph's arena. */
dnk_status dnk_onnx_unraised(dnk_graph *graph, dnk_onnx_names *out, dnk_error *err);

#endif
