/* Reads messages from the terminal, with line editing and a history that lasts as long as the editor. */
#ifndef DNK_CLI_EDITOR_H
#define DNK_CLI_EDITOR_H

#include "cli/input.h"

typedef struct dnk_cli_editor dnk_cli_editor;

dnk_status dnk_cli_editor_create(dnk_cli_editor **out, dnk_error *err);
void dnk_cli_editor_destroy(dnk_cli_editor *editor);

/* Reads a line, and another after each that ends in a backslash. Ctrl-C abandons them, and gives an empty
 * message. At the end of input, out->data is NULL. */
dnk_status dnk_cli_editor_read(dnk_cli_editor *editor, dnk_cli_text *out, dnk_error *err);

#endif
