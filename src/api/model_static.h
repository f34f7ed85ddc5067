/* A model that runs as static graphs: a pipeline's folder, or any other model on the NPU, which is exported first. */
#ifndef DNK_API_MODEL_STATIC_H
#define DNK_API_MODEL_STATIC_H

#include "api/model_fit.h"
#include "formats/pipeline.h"
#include "platform/file.h"

typedef struct dnk_static_model {
    dnk_pipeline pipeline;
    dnk_program *program;
    size_t context;
    dnk_dtype kv;
    dnk_path folder;  /* Of the graphs. */
    dnk_path scratch; /* A temporary folder that holds the export, or empty. */
} dnk_static_model;

/* `out` starts zeroed, and is closed after a failure too. */
dnk_status dnk_static_model_open(const char *path, bool is_pipeline, const dnk_model_settings *settings,
                                 dnk_static_model *out, dnk_buffer *notes, dnk_error *err);
void dnk_static_model_close(dnk_static_model *model);

/* The options under which a pipeline runs. */
dnk_status dnk_static_model_options(const dnk_pipeline *pipeline, const dnk_model_settings *settings,
                                    dnk_program_options *out, dnk_error *err);

/* If the pipeline's cache has an open length, this sets it. */
void dnk_static_model_settle(dnk_pipeline *pipeline, size_t context);

/* How a pipeline that is not yet settled would fit. `out_kv`, if not NULL, gets the type of its cache. */
dnk_status dnk_static_model_fit(dnk_pipeline *pipeline, const char *folder, const dnk_model_settings *settings,
                                dnk_fit *out, dnk_dtype *out_kv, dnk_error *err);

/* The type of a pipeline's cache: "f16", "u8". */
const char *dnk_kv_name(dnk_dtype dtype);

#endif
