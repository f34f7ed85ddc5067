/* The little of ONNX Runtime that the static back end uses. The library is loaded at run time, and only this folder
 * sees its header. Its log never reaches the terminal: what explains a failure goes in the error. */
#ifndef DNK_BACKEND_STATIC_ORT_ORT_H
#define DNK_BACKEND_STATIC_ORT_ORT_H

#include "formats/pipeline.h"
#include "platform/memory.h"
#include "tensor/tensor.h"

/* ---- The runtime ---- */

typedef struct dnk_ort dnk_ort;

typedef struct dnk_ort_info {
    char version[32];  /* "1.32.0" */
    bool simulated;    /* QNN runs Qualcomm's simulator. */
    uint64_t identity; /* Differs between builds of the runtime and of QNN. */
} dnk_ort_info;

/* Whether this machine has the driver of a real NPU; if not, the error says why. Loads neither the runtime nor QNN. */
dnk_status dnk_ort_find_npu(dnk_error *err);

/* `with_qnn` also loads the QNN provider, and fails unless there is an NPU or its simulator. */
dnk_status dnk_ort_open(bool with_qnn, dnk_ort **out, dnk_ort_info *info, dnk_error *err);

/* Its sessions and tensors go first. */
void dnk_ort_close(dnk_ort *ort);

/* ---- Tensors ---- */

/* Memory that sessions read and write where it lies. It starts zeroed. */
typedef struct dnk_ort_tensor {
    dnk_tensor view;
    void *value; /* The runtime's handle. NULL until the tensor has memory. */
    dnk_region region;
    bool shared; /* The memory is the NPU's too. */
} dnk_ort_tensor;

/* Gives zeroed memory to a tensor whose view has a type and a shape: shared with the NPU if a session has found QNN's
 * allocator. Free the tensor after a failure too. */
dnk_status dnk_ort_tensor_create(dnk_ort *ort, dnk_ort_tensor *tensor, dnk_error *err);

/* Keeps the type and the shape. Any thread may call it. */
void dnk_ort_tensor_free(dnk_ort *ort, dnk_ort_tensor *tensor);

/* ---- Sessions ---- */

typedef struct dnk_ort_session dnk_ort_session;

typedef struct dnk_ort_setup {
    size_t threads;
    bool on_npu;                  /* QNN takes every node, or the session fails. Or else, the CPU provider. */
    bool with_cpu;                /* For a compiled file whose maker left some nodes to the CPU provider. */
    const dnk_text_pair *options; /* QNN's. */
    size_t option_count;
    const char *save_as; /* Writes an EPContext model here, and its binary beside it. May be NULL. */
    bool shares;         /* One binary, and one copy of the weights, serves this session and its like. */
    bool ends_sharing;   /* The last of those to be compiled, which writes the binary. */
} dnk_ort_setup;

/* A graph that QNN refuses gives DNK_UNSUPPORTED, with the first nodes and their reasons. */
dnk_status dnk_ort_session_open(dnk_ort *ort, const char *path, const dnk_ort_setup *setup, dnk_ort_session **out,
                                dnk_error *err);
void dnk_ort_session_close(dnk_ort_session *session);

typedef struct dnk_ort_arguments {
    const char **names;
    dnk_ort_tensor **tensors;
    size_t count;
} dnk_ort_arguments;

/* An output without memory gets the runtime's, with its type and shape, and keeps it for later runs. */
dnk_status dnk_ort_session_run(dnk_ort_session *session, const dnk_ort_arguments *inputs,
                               const dnk_ort_arguments *outputs, dnk_error *err);

#endif
