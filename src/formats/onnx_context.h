/* EPContext, the node that stands for a compiled graph. */
#ifndef DNK_FORMATS_ONNX_CONTEXT_H
#define DNK_FORMATS_ONNX_CONTEXT_H

#include "formats/onnx.h"
#include "platform/file.h"

/* The file beside the graph that holds the node's binary, or an empty path if it names none. One outside the graph's
 * folder is refused, since ONNX Runtime would follow a link to anywhere. */
dnk_status dnk_onnx_context_binary(const dnk_onnx_node *node, const char *graph_path, dnk_path *out, dnk_error *err);

#endif
