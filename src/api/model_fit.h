/* Fits a model into the memory there is: chooses the default context, and finds out whether it can load at all. */
#ifndef DNK_API_MODEL_FIT_H
#define DNK_API_MODEL_FIT_H

#include "api/model_needs.h"

typedef struct dnk_fit {
    dnk_needs needs; /* For the context that a load gets or, if it is refused, for the last that was tried. */
    uint64_t available;
    bool fits;
    dnk_error remark; /* Why it does not fit, or else a note for the user. Usually empty. */
} dnk_fit;

/* A model that does not fit is no failure here. */
dnk_status dnk_fit_find(const dnk_demand *demand, dnk_fit *out, dnk_error *err);

/* The same for the device that a load would take: under "auto", a GPU if the model runs and fits there. */
dnk_status dnk_fit_find_on_best(const dnk_demand *demand, dnk_fit *out, dnk_error *err);

/* DNK_OUT_OF_MEMORY unless it fits. Otherwise adds the remark to `notes`, which may be NULL. */
dnk_status dnk_fit_accept(const dnk_fit *fit, dnk_buffer *notes, dnk_error *err);

#endif
