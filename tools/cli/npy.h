/* NumPy's .npy format: a header, then the elements. NumPy has no bfloat16; like ml_dtypes, we use its type V2. */
#ifndef DNK_CLI_NPY_H
#define DNK_CLI_NPY_H

#include "api/tooling.h"
#include "cli/output.h"

/* Writes the header for the array's type and shape. The caller then writes the elements. */
dnk_status dnk_cli_npy_write_header(dnk_cli_output *output, const dnk_tool_array *array, dnk_error *err);

/* Takes either byte order, and either order of axes. Sets all but the name; release the data with free. */
dnk_status dnk_cli_npy_read(const char *path, dnk_tool_array *out, dnk_error *err);

#endif
