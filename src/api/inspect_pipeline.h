#ifndef DNK_API_INSPECT_PIPELINE_H
#define DNK_API_INSPECT_PIPELINE_H

#include <jansson.h>

#include "api/model_settings.h"

/* Adds what `inspect` says of a pipeline's folder to the report. Needs no ONNX Runtime. */
dnk_status dnk_inspect_pipeline(const char *folder, const dnk_model_settings *settings, json_t *report, dnk_error *err);

#endif
