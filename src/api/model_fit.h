/* Fits a model into the memory there is: chooses the default context, and finds out whether it can load at all. */
#ifndef DNK_API_MODEL_FIT_H
#define DNK_API_MODEL_FIT_H

#include "api/model_needs.h"

typedef struct dnk_fit {
    dnk_needs needs; /* For the context that a load gets or, if it is refused, for the last that was tried. */
    uint64_t available;
    bool fits;
    dnk_error remark;  /* Why it does not fit, or else a note for the user. Usually empty. */
    dnk_error reading; /* A second note, from dnk_fit_reading_note. */
} dnk_fit;

/* A note, or an empty text if there is room for the `bytes` that reading the tokenizer takes. They are given back
 * before any weight is resident, and a cached model never needs them, so they refuse no load. */
dnk_error dnk_fit_reading_note(const dnk_model_settings *settings, uint64_t bytes);

/* For a report with room for one note: the graver. */
static inline const char *dnk_fit_note(const dnk_fit *fit) {
    return fit->fits && fit->reading.message[0] ? fit->reading.message : fit->remark.message;
}

/* A model that does not fit is no failure here. */
dnk_status dnk_fit_find(const dnk_demand *demand, dnk_fit *out, dnk_error *err);

/* The same for the device that a load would take: under "auto", a GPU if the model runs and fits there. */
dnk_status dnk_fit_find_on_best(const dnk_demand *demand, dnk_fit *out, dnk_error *err);

/* DNK_OUT_OF_MEMORY unless it fits. Otherwise adds both notes to `notes`, which may be NULL. */
dnk_status dnk_fit_accept(const dnk_fit *fit, dnk_buffer *notes, dnk_error *err);

#endif
