/* Finds what keeps an ONNX file, as it is, off Qualcomm's HTP under ONNX Runtime's QNN provider. */
#ifndef DNK_IMPORT_ONNX_QNN_BLOCKERS_H
#define DNK_IMPORT_ONNX_QNN_BLOCKERS_H

#include "import/onnx/onnx.h"

typedef struct dnk_blocker {
    const char *node;
    const char *op;     /* "input" for a size of one. */
    const char *cause;  /* A node with several has them all here. */
    const char *remedy; /* How to change the model by hand. */
    const char *symbol; /* If it is a size that is not fixed: its name. */
    bool is_excused;    /* It turned out to be part of a pattern that the runtime fuses. */
    struct dnk_blocker *next;
} dnk_blocker;

/* Lists root causes in the order of the graph. Each node is judged as if those before it had been mended, so nothing
 * is listed for depending on another. The file may have ops that we cannot import; what follows one is then judged
 * without its types and shapes. `sizes` count as fixed. The list lives in `arena`. */
dnk_status dnk_qnn_find_blockers(const dnk_onnx_model *model, const dnk_onnx_size *sizes, size_t size_count,
                                 dnk_arena *arena, dnk_blocker **out, dnk_error *err);

#endif
