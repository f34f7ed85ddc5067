/* Lowers a plain graph to one ONNX file of fixed shapes, in only the ops and types that Qualcomm's HTP computes
 * rightly. docs/static-graphs.md describes the result. */
#ifndef DNK_EXPORT_PLAIN_PLAIN_H
#define DNK_EXPORT_PLAIN_PLAIN_H

#include "graph/graph.h"

#define DNK_PLAIN_MODEL "model.onnx"
#define DNK_PLAIN_WEIGHTS "model.onnx.data"

typedef enum dnk_finding_kind {
    DNK_FINDING_REWRITE, /* What stands in for the node. */
    DNK_FINDING_CAVEAT,  /* Where the NPU's result may differ from the original's. */
    DNK_FINDING_REFUSAL, /* Why the node cannot be exported. Nodes that depend on it are not examined. */
    DNK_FINDING_PADDED,  /* An output that is padded; the text is the name of the one that has its shape. */
} dnk_finding_kind;

/* `op` is a primitive's name, or "input" or "output" for a port. The text lasts only for the call. */
typedef struct dnk_finding {
    dnk_finding_kind kind;
    const char *node, *op, *text;
} dnk_finding;

typedef struct dnk_plain_export {
    const char *folder; /* It exists. NULL is a dry run, which reports the same and writes nothing. */
    void (*report)(void *context, const dnk_finding *finding);
    void *context;
    size_t node_count; /* Set: how many the file has. */
} dnk_plain_export;

/* `graph` was imported with `traces_values`, and its inputs have fixed shapes. After reporting every refusal, fails
 * with DNK_UNSUPPORTED and the first of them. */
dnk_status dnk_export_plain(dnk_graph *graph, dnk_plain_export *job, dnk_error *err);

#endif
