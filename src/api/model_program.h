/* Compiles a packed model for the device that the settings name, or that "auto" finds best. */
#ifndef DNK_API_MODEL_PROGRAM_H
#define DNK_API_MODEL_PROGRAM_H

#include "api/model_settings.h"
#include "import/import.h"

/* *out_options are those that the program was compiled with, for a context that fits the memory there is.
 * Notes go to the model's. Matrices that the device has copied may be unreadable afterwards. */
dnk_status dnk_model_program_create(dnk_imported *packed, const dnk_model_settings *settings,
                                    dnk_program_options *out_options, dnk_program **out, dnk_error *err);

#endif
