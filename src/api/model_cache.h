#ifndef DNK_API_MODEL_CACHE_H
#define DNK_API_MODEL_CACHE_H

#include "api/model_fit.h"
#include "api/packer.h"

/* Where the cache keeps what is made from this source with these weights. `detail` is whatever else that depends on. */
dnk_status dnk_model_cache_path(const dnk_packer *packer, const char *detail, const char *extension, dnk_path *out,
                                dnk_error *err);

/* Gives the model at `path` with packed weights: from the file itself, from the cache, which it fills if need be, or
 * from memory. One that cannot fit is not packed. `out` starts zeroed, and is freed after a failure too. */
dnk_status dnk_model_load_packed(const char *path, const dnk_model_settings *settings, dnk_imported *out,
                                 dnk_error *err);

/* How the packer's imported model would fit, once it is packed. */
dnk_status dnk_packer_fit(const dnk_packer *packer, dnk_fit *out, dnk_error *err);

/* The same for the model at `path`. Writes nothing. */
dnk_status dnk_model_fit_source(const char *path, const dnk_model_settings *settings, dnk_fit *out, dnk_error *err);

#endif
