/* The `blockers` of an inspection, each with a fix that export has been asked about. */
#ifndef DNK_API_TOOLING_BLOCKERS_H
#define DNK_API_TOOLING_BLOCKERS_H

#include "api/tooling.h"
#include "formats/onnx.h"
#include "graph/graph.h"

typedef struct dnk_blocked_model {
    const char *path; /* As the user gave it. */
    const dnk_tool_inspection *inspection;
    const dnk_onnx_model *file; /* NULL if it is not ONNX. */
    dnk_graph *decoder;         /* Optimized. NULL if it is taken as a plain graph, or has `import_failure`. */
    const char *import_failure; /* NULL if it was imported. */
    bool is_decoder;
} dnk_blocked_model;

/* Both append to the array `blockers`. */
dnk_status dnk_blockers_of_model(const dnk_blocked_model *model, json_t *blockers, dnk_error *err);
dnk_status dnk_blockers_of_pipeline(const char *folder, json_t *blockers, dnk_error *err);

#endif
