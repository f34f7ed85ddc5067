/* A result file that appears whole or not at all. Where the file system has unnamed files, not even a kill leaves
 * anything behind. */
#ifndef DNK_CLI_OUTPUT_H
#define DNK_CLI_OUTPUT_H

#include "cli/error.h"

typedef struct dnk_cli_output {
    const char *path;
    FILE *stream;
    char *draft;    /* The name that the file has just before it gets `path`. */
    bool has_draft; /* Whether it has that name now. */
} dnk_cli_output;

/* `path` must outlive the output. Call dnk_cli_output_close even after a failure. */
dnk_status dnk_cli_output_open(const char *path, dnk_cli_output *out, dnk_error *err);
dnk_status dnk_cli_output_write(dnk_cli_output *output, const void *data, size_t size, dnk_error *err);
dnk_status dnk_cli_output_commit(dnk_cli_output *output, dnk_error *err);

/* Discards what was not committed. */
void dnk_cli_output_close(dnk_cli_output *output);

#endif
