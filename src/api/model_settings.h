/* A caller's dnk_model_options, checked before any file is read. */
#ifndef DNK_API_MODEL_SETTINGS_H
#define DNK_API_MODEL_SETTINGS_H

#include "backend/backend.h"
#include "platform/budget.h"
#include "platform/file.h"
#include "tensor/format.h"

typedef struct dnk_model_settings {
    dnk_model_options options; /* With NULL for each "auto", and a group of 0 for float weights. */
    const dnk_backend *backend;
    const dnk_format *format; /* NULL: auto. */
    dnk_dtype kv;             /* Unless options.kv is NULL. */
    dnk_priority priority;
    dnk_budget budget;           /* From before the model took any memory. */
    const dnk_file_range *range; /* Unless NULL, the model lies here, and its "path" is only a name for messages. */
} dnk_model_settings;

/* As the `kv` option spells a dnk_program_options.kv. */
const char *dnk_kv_option_name(dnk_dtype kv);

dnk_status dnk_model_settings_read(const dnk_model_options *options, dnk_model_settings *out, dnk_error *err);

/* Whether the model is a folder of static graphs. This may parse its manifest. */
dnk_status dnk_model_is_pipeline(const char *path, const dnk_model_settings *settings, bool *out, dnk_error *err);

/* Fails if it is, for a caller that needs a source. */
dnk_status dnk_model_refuse_pipeline(const char *path, const dnk_model_settings *settings, dnk_error *err);

/* Fails if the context that was asked for is above the model's `limit`. */
dnk_status dnk_model_settings_check_context(const dnk_model_settings *settings, size_t limit, dnk_error *err);

/* The same check; then fills in what the options leave open. `weights` is the model's format, or NULL. */
dnk_status dnk_model_settings_program(const dnk_model_settings *settings, size_t limit, const dnk_format *weights,
                                      dnk_program_options *out, dnk_error *err);

#endif
