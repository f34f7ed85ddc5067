/* What the files of this folder share. */
#ifndef DNK_BACKEND_STATIC_ORT_RUNTIME_H
#define DNK_BACKEND_STATIC_ORT_RUNTIME_H

#include <onnxruntime_c_api.h>

#include "backend/static/ort/ort.h"
#include "platform/file.h"

struct dnk_ort {
    const OrtApi *api;
    OrtEnv *env; /* The process's one, which is counted. */
    const OrtEpDevice *qnn;
    dnk_path simulator; /* The folder of its libraries, until they are loaded. Empty on a real NPU. */
    OrtMemoryInfo *host_memory;
    OrtMemoryInfo *shared_memory;      /* NULL unless the NPU's driver is there to share memory. */
    OrtAllocator *shared_allocator;    /* From the first session on the NPU, */
    dnk_ort_session *allocator_source; /* which therefore lasts until the runtime is closed. */
};

/* Turns a result of the runtime into ours, and releases it. `otherwise` is for the codes that tell nothing. */
dnk_status dnk_ort_check(const dnk_ort *ort, OrtStatus *result, dnk_status otherwise, dnk_error *err);

/* Fills in the view of a tensor whose value the runtime has made. */
dnk_status dnk_ort_tensor_adopt(const dnk_ort *ort, dnk_ort_tensor *tensor, dnk_error *err);

#endif
