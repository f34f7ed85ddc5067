/* A model that runs as static graphs: a pipeline's folder, or any other model on the NPU, which is exported first. */
#ifndef DNK_API_MODEL_STATIC_H
#define DNK_API_MODEL_STATIC_H

#include "api/model_settings.h"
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

bool dnk_static_model_wanted(const char *path, const dnk_model_settings *settings);

/* `out` starts zeroed, and is closed after a failure too. */
dnk_status dnk_static_model_open(const char *path, const dnk_model_settings *settings, dnk_static_model *out,
                                 dnk_buffer *notes, dnk_error *err);
void dnk_static_model_close(dnk_static_model *model);

/* The options under which a pipeline runs. If its cache has an open length, this sets it. */
dnk_status dnk_static_model_settle(dnk_pipeline *pipeline, const dnk_model_settings *settings, dnk_program_options *out,
                                   dnk_error *err);

/* As the `kv` option spells it: "f16", "u8". */
const char *dnk_kv_name(dnk_dtype dtype);

#endif
