/* What an ONNX file says of its inputs and outputs. Reading it compiles nothing and touches no weight. */
#ifndef DNK_BACKEND_STATIC_GRAPH_FILE_H
#define DNK_BACKEND_STATIC_GRAPH_FILE_H

#include "base/arena.h"
#include "base/status.h"
#include "tensor/tensor.h"

#define DNK_OPEN_DIM SIZE_MAX /* A size that the file leaves to the run. */

typedef struct dnk_graph_port {
    const char *name;
    dnk_tensor form; /* Without data. */
    bool has_shape;
    bool fixed; /* It has a shape with no open size. */
} dnk_graph_port;

typedef struct dnk_graph_file {
    const char *path;
    dnk_graph_port *inputs, *outputs;
    size_t input_count, output_count;
    const char **paths; /* Its own, and those of its external data. */
    size_t path_count;
    bool compiled;    /* It holds an EPContext node, which only QNN can run. */
    uint64_t version; /* Differs once the file or its external data does. */
} dnk_graph_file;

/* Refuses external data and context binaries that lie outside the file's folder. Errors name the file. */
dnk_status dnk_graph_file_read(const char *path, dnk_arena *arena, dnk_graph_file *out, dnk_error *err);

/* Whether the file and its external data are still those that were read. */
bool dnk_graph_file_is_current(const dnk_graph_file *file);

/* Whether a tensor of this shape can be the port's. An open size, on either side, matches any. */
bool dnk_graph_port_takes(const dnk_graph_port *port, const dnk_tensor *tensor);

typedef struct dnk_form_text {
    char text[96];
} dnk_form_text;

/* "F32 [1,?,64]" */
dnk_form_text dnk_form_print(const dnk_tensor *form);

#endif
