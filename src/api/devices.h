#ifndef DNK_API_DEVICES_H
#define DNK_API_DEVICES_H

#include "backend/backend.h"

/* The back end for a device's name, or for NULL, which is "auto". Fails if it cannot run `variant`, or at all. */
dnk_status dnk_device_choose(const char *name, const char *variant, const dnk_backend **out, dnk_error *err);

/* What "auto" tries before the CPU for a language model: a real GPU, unless the options ask for something that is the
 * CPU's. NULL for nothing. */
const dnk_backend *dnk_device_preferred(const dnk_model_options *options);

/* Adds a line for each option that the device which was named has no use for. Under "auto" there is none, since an app
 * sets them for whichever device is found. */
dnk_status dnk_device_note_unused(const dnk_model_options *options, dnk_buffer *notes, dnk_error *err);

#endif
