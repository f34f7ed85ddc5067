#include "cli/help.h"

enum { HELP_COLUMN = 26 };

void dnk_cli_help_overview(FILE *stream, const dnk_cli_command *const *commands) {
    fputs("Usage: dunnock COMMAND [ARGUMENTS]\n\nRuns language models on this device.\n\n", stream);
    for (; *commands; commands++) fprintf(stream, "  %-12s%s\n", (*commands)->name, (*commands)->summary);
    fputs("\nTry: dunnock run HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"\n"
          "'dunnock help COMMAND' lists a command's flags; 'dunnock --version' gives the version.\n",
          stream);
}

void dnk_cli_help_usage(FILE *stream, const char *name, const dnk_cli_flags *flags,
                        void (*print)(FILE *stream, const char *text)) {
    fputs("dunnock ", stream);
    print(stream, name);
    for (size_t i = 0; i < flags->count; i++) {
        const dnk_cli_flag *flag = &flags->rows[i];
        if (dnk_cli_flag_is_operand(flag)) {
            fputs(flag->required ? " " : " [", stream);
            print(stream, flag->choices ? flag->choices : flag->name);
            if (!flag->required) fputc(']', stream);
        } else if (flag->required) {
            fputc(' ', stream);
            print(stream, flag->alias ? flag->alias : flag->name);
            fputc(' ', stream);
            print(stream, dnk_cli_flag_value_name(flag));
        }
    }
    fputs(" [FLAGS]\n", stream);
}

static void print_plain(FILE *stream, const char *text) {
    fputs(text, stream);
}

static void print_flag(FILE *stream, const dnk_cli_flag *flag) {
    int column = fprintf(stream, "  ");
    if (flag->alias) column += fprintf(stream, "%s, ", flag->alias);
    column += fprintf(stream, "%s", flag->name);
    if (dnk_cli_flag_value_name(flag)) column += fprintf(stream, " %s", dnk_cli_flag_value_name(flag));
    if (column >= HELP_COLUMN - 1) {
        fputc('\n', stream);
        column = 0;
    }
    fprintf(stream, "%*s%s", HELP_COLUMN - column, "", flag->help);
    if (flag->fallback) fprintf(stream, " (default: %s)", flag->fallback);
    fputc('\n', stream);
}

void dnk_cli_help_command(FILE *stream, const dnk_cli_command *command) {
    dnk_cli_flags flags;
    dnk_cli_flags_expand(command->flags, &flags);
    fputs("Usage: ", stream);
    dnk_cli_help_usage(stream, command->name, &flags, print_plain);
    fprintf(stream, "\n%s.\n%s\n", command->summary, command->details ? command->details : "");
    for (size_t i = 0; i < flags.count; i++) print_flag(stream, &flags.rows[i]);
}
