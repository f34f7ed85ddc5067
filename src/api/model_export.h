/* Exports a model that is opened on the NPU and has no static graphs yet. */
#ifndef DNK_API_MODEL_EXPORT_H
#define DNK_API_MODEL_EXPORT_H

#include "api/model_settings.h"
#include "platform/file.h"

/* Gives the export's folder, which is in the cache if it can be. Otherwise it lies in a temporary folder, *out_scratch,
 * which the caller removes, after a failure too. */
dnk_status dnk_model_export_find(const char *path, const dnk_model_settings *settings, dnk_path *out,
                                 dnk_path *out_scratch, dnk_buffer *notes, dnk_error *err);

#endif
