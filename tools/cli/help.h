/* Help, written from the tables of commands and flags. */
#ifndef DNK_CLI_HELP_H
#define DNK_CLI_HELP_H

#include "cli/command.h"

/* `commands` ends in NULL. */
void dnk_cli_help_overview(FILE *stream, const dnk_cli_command *const *commands);
void dnk_cli_help_command(FILE *stream, const dnk_cli_command *command);

#endif
