/* Help, written from the tables of commands and flags. */
#ifndef DNK_CLI_HELP_H
#define DNK_CLI_HELP_H

#include "cli/command.h"

/* `commands` ends in NULL. */
void dnk_cli_help_overview(FILE *stream, const dnk_cli_command *const *commands);
void dnk_cli_help_command(FILE *stream, const dnk_cli_command *command);

/* Writes the line "dunnock NAME OPERANDS [FLAGS]". What comes from the table goes through `print`. */
void dnk_cli_help_usage(FILE *stream, const char *name, const dnk_cli_flags *flags,
                        void (*print)(FILE *stream, const char *text));

void dnk_cli_help_manual(FILE *stream, const dnk_cli_command *const *commands);

/* `words` follow the program's name on a command line, and end in the one being typed and NULL. Writes what that one
 * may be, a line each: ":files" or ":folders" first if a path fits, then words, each with or without a tab and its
 * help. After "--flag=", the words are its values alone. */
void dnk_cli_help_complete(FILE *stream, const dnk_cli_command *const *commands, char *const *words);

#endif
