/* NumPy's .npy format, version 1.0: a header, then the elements in row-major order. */
#ifndef DNK_CLI_NPY_H
#define DNK_CLI_NPY_H

#include "cli/output.h"

enum { DNK_CLI_NPY_MAX_RANK = 8 };

typedef struct dnk_cli_npy_header {
    const char *type; /* NumPy's code without the byte order, which is this machine's: "f4". */
    size_t rank;
    size_t shape[DNK_CLI_NPY_MAX_RANK];
} dnk_cli_npy_header;

/* The caller then writes the elements. */
dnk_status dnk_cli_npy_write_header(dnk_cli_output *output, const dnk_cli_npy_header *header, dnk_error *err);

#endif
