/* Jinja, as transformers sets it up for chat templates. */
#ifndef DNK_TEMPLATE_TEMPLATE_H
#define DNK_TEMPLATE_TEMPLATE_H

#include <jansson.h>

#include "base/buffer.h"

typedef struct dnk_template dnk_template; /* Immutable; threads may share it. */

/* Copies what it needs of `source`. A syntax error is DNK_TEMPLATE_ERROR, with its line and column. */
dnk_status dnk_template_compile(dnk_str source, dnk_template **out, dnk_error *err);
void dnk_template_destroy(dnk_template *compiled);

/* Appends the rendering to `out`. `variables` is a JSON object, and is not changed.
 * raise_exception gives DNK_TEMPLATE_ERROR with the template's message; a spent budget gives DNK_LIMIT_EXCEEDED. */
dnk_status dnk_template_render(const dnk_template *compiled, const json_t *variables, dnk_buffer *out, dnk_error *err);

#endif
