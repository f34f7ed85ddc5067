/* Answers the scripts in completions/, which so know nothing of commands and flags themselves. */
#include "cli/help.h"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static void offer(FILE *stream, const char *word, const char *help, const char *typed) {
    if (word && starts_with(word, typed)) fprintf(stream, "%s\t%s\n", word, help);
}

static void offer_commands(FILE *stream, const dnk_cli_command *const *commands, const char *typed) {
    for (; *commands; commands++) offer(stream, (*commands)->name, (*commands)->summary, typed);
}

/* Help writes a value as alternatives, such as "FILE|self", where capitals stand for what the user supplies. */
static void offer_values(FILE *stream, const dnk_cli_flag *flag, const char *typed) {
    const char *values = dnk_cli_flag_value_name(flag) ? dnk_cli_flag_value_name(flag) : flag->name;
    if (strstr(values, "FILE") || strstr(values, "MODEL") || strstr(values, "GRAPH")) {
        fputs(":files\n", stream);
    } else if (strstr(values, "DIR")) {
        fputs(":folders\n", stream);
    }
    while (*values) {
        const size_t size = strcspn(values, "|");
        const bool is_literal = flag->choices || strspn(values, "abcdefghijklmnopqrstuvwxyz0123456789") == size;
        if (is_literal && strlen(typed) <= size && starts_with(values, typed)) {
            fprintf(stream, "%.*s\n", (int)size, values);
        }
        values += size + (values[size] == '|');
    }
}

static const dnk_cli_flag *find_operand(const dnk_cli_flags *flags, size_t index) {
    for (size_t i = 0; i < flags->count; i++) {
        if (dnk_cli_flag_is_operand(&flags->rows[i]) && index-- == 0) return &flags->rows[i];
    }
    return NULL;
}

static void offer_flags(FILE *stream, const dnk_cli_flags *flags, const char *typed) {
    for (size_t i = 0; i < flags->count; i++) {
        const dnk_cli_flag *flag = &flags->rows[i];
        if (dnk_cli_flag_is_operand(flag)) continue;
        offer(stream, flag->name, flag->help, typed);
        offer(stream, flag->alias, flag->help, typed);
    }
    offer(stream, "--help", "List these flags", typed);
}

static void complete_command(FILE *stream, const dnk_cli_command *command, char *const *words) {
    dnk_cli_flags flags;
    dnk_cli_flags_expand(command->flags, &flags);
    const dnk_cli_flag *awaiting = NULL; /* The flag whose value is the next word. */
    size_t operands = 0;
    bool only_operands = false;
    for (; words[1]; words++) {
        if (awaiting) {
            awaiting = NULL;
        } else if (only_operands || !dnk_cli_looks_like_flag(*words)) {
            operands++;
        } else if (strcmp(*words, "--") == 0) {
            only_operands = true;
        } else if (!strchr(*words, '=')) {
            const dnk_cli_flag *flag = dnk_cli_flags_find(&flags, *words);
            if (flag && flag->type != DNK_CLI_SWITCH) awaiting = flag;
        }
    }

    const char *typed = *words;
    const dnk_cli_flag *operand = find_operand(&flags, operands);
    if (awaiting) {
        offer_values(stream, awaiting, typed);
    } else if (!only_operands && typed[0] == '-' && strchr(typed, '=')) {
        const dnk_cli_flag *flag = dnk_cli_flags_find(&flags, typed);
        if (flag && flag->type != DNK_CLI_SWITCH) offer_values(stream, flag, strchr(typed, '=') + 1);
    } else if (!only_operands && (typed[0] == '-' || !operand)) {
        offer_flags(stream, &flags, typed);
    } else if (operand) {
        offer_values(stream, operand, typed);
    }
}

void dnk_cli_help_complete(FILE *stream, const dnk_cli_command *const *commands, char *const *words) {
    if (!words[0]) return;
    if (!words[1]) {
        offer_commands(stream, commands, words[0]);
        offer(stream, "help", "List the commands, or a command's flags", words[0]);
        if (words[0][0]) offer(stream, "--help", "List the commands", words[0]);
        if (words[0][0]) offer(stream, "--version", "Print the version", words[0]);
        return;
    }
    if (strcmp(words[0], "help") == 0 && !words[2]) offer_commands(stream, commands, words[1]);
    for (; *commands; commands++) {
        if (strcmp((*commands)->name, words[0]) == 0) complete_command(stream, *commands, words + 1);
    }
}
