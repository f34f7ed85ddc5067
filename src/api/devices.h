#ifndef DNK_API_DEVICES_H
#define DNK_API_DEVICES_H

#include "backend/backend.h"

/* The back end for a device's name, or for NULL, which is "auto". Fails if it cannot run `variant`, or at all. */
dnk_status dnk_device_choose(const char *name, const char *variant, const dnk_backend **out, dnk_error *err);

#endif
