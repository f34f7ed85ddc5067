#ifndef DNK_FORMATS_PLACEHOLDER_H
#define DNK_FORMATS_PLACEHOLDER_H

#include "base/bytes.h"
#include "base/status.h"

/* Fails, by name, for what people get in place of a model's file: nothing, a Git LFS pointer or an HTML page. */
dnk_status dnk_refuse_placeholder(dnk_bytes file, dnk_error *err);

#endif
