/* The man page, in roff. All that it says of commands and flags comes from their tables. */
#include "cli/help.h"

static const char opening[] =
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "dunnock \\- run language models on this device\n"
    ".SH SYNOPSIS\n"
    ".B dunnock\n.I COMMAND\n.RI [ ARGUMENTS ]\n.br\n"
    ".B dunnock help\n.RI [ COMMAND ]\n.br\n"
    ".B dunnock \\-\\-version\n"
    ".SH DESCRIPTION\n"
    "Dunnock runs language models on the CPU, a GPU or an NPU.\n"
    "Results go to standard output, and progress, notes and errors to standard error.\n"
    ".PP\n"
    "Flags may come before or after the operands, as\n.BI \\-\\-flag \" VALUE\"\nor\n.BI \\-\\-flag= VALUE\\fR.\n"
    "After\n.BR \\-\\- ,\nevery word is an operand.\n"
    ".SH COMMANDS\n";

static const char closing[] =
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nSuccess, or the reader of standard output left early.\n"
    ".TP\n.B 1\nA failure, such as a damaged file or a device that cannot run.\n"
    ".TP\n.B 2\nA wrong call: an unknown flag, a bad value, or flags that contradict each other.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B XDG_CACHE_HOME\nPacked models and compiled programs go in its folder\n.IR dunnock .\n"
    "The default is\n.IR \\(ti/.cache .\n"
    ".TP\n.BR HF_HOME \", \" HF_HUB_CACHE\nWhere downloads go, as for Hugging Face's own tools.\n"
    ".TP\n.BR HF_TOKEN \", \" HF_ENDPOINT \", \" HF_HUB_OFFLINE\n"
    "The token for gated models, a mirror of the Hub, and a switch that forbids downloads.\n"
    ".TP\n.BR DUNNOCK_OPENCL_LIBRARY \", \" DUNNOCK_ORT_LIBRARY \", \" DUNNOCK_QNN_LIBRARY\n"
    "The paths of OpenCL, ONNX Runtime and its QNN provider, where the loader would not find them.\n"
    ".SH EXAMPLES\n"
    ".EX\n"
    "dunnock run HuggingFaceTB/SmolLM2\\-135M\\-Instruct \"Why is the sky blue?\"\n"
    "dunnock convert ./my\\-model \\-\\-weights q4 \\-o model.dnk\n"
    ".EE\n";

/* Writes lines that roff shows as they are. A quote, hyphen or tilde stays ASCII, so that it can be copied. */
static void print_text(FILE *stream, const char *text) {
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n')) fputs("\\&", stream);
        switch (*at) {
        case '\\': fputs("\\e", stream); break;
        case '-': fputs("\\-", stream); break;
        case '\'': fputs("\\(aq", stream); break;
        case '`': fputs("\\(ga", stream); break;
        case '~': fputs("\\(ti", stream); break;
        case '^': fputs("\\(ha", stream); break;
        default: fputc(*at, stream);
        }
    }
}

static void print_in_font(FILE *stream, const char *before, char font, const char *text) {
    fprintf(stream, "%s\\f%c", before, font);
    print_text(stream, text);
    fputs("\\fR", stream);
}

static void print_flag(FILE *stream, const dnk_cli_flag *flag) {
    fputs(".TP\n", stream);
    if (flag->alias) print_in_font(stream, "", 'B', flag->alias);
    print_in_font(stream, flag->alias ? ", " : "", dnk_cli_flag_is_operand(flag) ? 'I' : 'B', flag->name);
    if (dnk_cli_flag_value_name(flag)) print_in_font(stream, " ", 'I', dnk_cli_flag_value_name(flag));
    fputc('\n', stream);
    print_text(stream, flag->help);
    if (flag->fallback) {
        print_in_font(stream, " (default: ", 'B', flag->fallback);
        fputc(')', stream);
    }
    fputc('\n', stream);
}

static void print_command(FILE *stream, const dnk_cli_command *command) {
    dnk_cli_flags flags;
    dnk_cli_flags_expand(command->flags, &flags);
    fputs(".SS ", stream);
    dnk_cli_help_usage(stream, command->name, &flags, print_text);
    print_text(stream, command->summary);
    fputs(".\n", stream);
    if (command->details) print_text(stream, command->details);
    for (size_t i = 0; i < flags.count; i++) print_flag(stream, &flags.rows[i]);
}

void dnk_cli_help_manual(FILE *stream, const dnk_cli_command *const *commands) {
    /* It has no date, so that two builds write the same bytes. */
    fprintf(stream, ".TH DUNNOCK 1 \"\" \"Dunnock %s\" \"User Commands\"\n%s", dnk_version(), opening);
    for (; *commands; commands++) print_command(stream, *commands);
    fputs(closing, stream);
}
