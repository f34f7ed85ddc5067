/* Writes an ONNX model of one graph, from the reader's structs. Nodes go in the order in which they can run; the rest
 * may come at any time. Everything is copied at once. Running out of memory sticks until the save. */
#ifndef DNK_FORMATS_ONNX_WRITER_H
#define DNK_FORMATS_ONNX_WRITER_H

#include "base/buffer.h"
#include "formats/onnx.h"

#define DNK_ONNX_OPEN_DIM SIZE_MAX /* In the shape of an input or an output: the symbol sequence_length. */

/* It starts zeroed. */
typedef struct dnk_onnx_writer {
    dnk_buffer graph;
    size_t node_count;
    bool uses_contrib; /* A node is of com.microsoft. */
} dnk_onnx_writer;

void dnk_onnx_writer_free(dnk_onnx_writer *writer);

/* ONNX's number for an element type. */
int64_t dnk_onnx_type_of(dnk_dtype dtype);

/* A NULL name or domain is an empty one. Attributes are integers, floats, strings, or lists of the first two. */
void dnk_onnx_write_node(dnk_onnx_writer *writer, const dnk_onnx_node *node);

/* Of a tensor, these read the name, the type and the shape; the first, also `raw`. */
void dnk_onnx_write_initializer(dnk_onnx_writer *writer, const dnk_onnx_tensor *tensor);
void dnk_onnx_write_external(dnk_onnx_writer *writer, const dnk_onnx_tensor *tensor, const char *file, uint64_t offset,
                             uint64_t size);
void dnk_onnx_write_input(dnk_onnx_writer *writer, const dnk_onnx_tensor *tensor);
void dnk_onnx_write_output(dnk_onnx_writer *writer, const dnk_onnx_tensor *tensor);

/* The file appears whole or not at all. `opset` is at most 23. */
dnk_status dnk_onnx_writer_save(const dnk_onnx_writer *writer, const char *graph_name, int64_t opset, const char *path,
                                dnk_error *err);

#endif
