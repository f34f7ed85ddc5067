/* Reads the files that a user gives us. The path "-" is standard input. */
#ifndef DNK_CLI_INPUT_H
#define DNK_CLI_INPUT_H

#include "cli/error.h"

typedef struct dnk_cli_text {
    char *data; /* `size` bytes, then a NUL. Release it with free. */
    size_t size;
} dnk_cli_text;

/* What messages call the file. */
const char *dnk_cli_input_name(const char *path);

/* Every byte, unchanged. UTF-16 is refused by name. */
dnk_status dnk_cli_read_bytes(const char *path, dnk_cli_text *out, dnk_error *err);

/* The text, whichever editor saved it: with no byte-order mark, and LF for CRLF and CR. A NUL is refused. */
dnk_status dnk_cli_read_text(const char *path, dnk_cli_text *out, dnk_error *err);

/* What --calibration names: a file's text, "self" as it is, or nothing for NULL. */
dnk_status dnk_cli_read_calibration(const char *name, dnk_cli_text *out, dnk_error *err);

void dnk_cli_text_drop_final_newline(dnk_cli_text *text);

#endif
