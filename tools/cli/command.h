/* A command is one file in commands/ and one row of the table in main.c. */
#ifndef DNK_CLI_COMMAND_H
#define DNK_CLI_COMMAND_H

#include "cli/flags.h"

typedef struct dnk_cli_command {
    const char *name;
    const char *summary; /* One line, for the list of commands. */
    const char *details; /* Whole lines, for the command's own help. */
    const dnk_cli_flag *flags;
    size_t settings_size; /* Of the struct that the flags fill. */
    /* Refuses flags that contradict each other, as a wrong call. It opens no file. May be NULL. */
    dnk_status (*check)(const void *settings, dnk_error *err);
    dnk_status (*run)(const void *settings, dnk_error *err);
} dnk_cli_command;

#define DNK_CLI_JSON_FLAG(settings) \
    { .name = "--json", .type = DNK_CLI_SWITCH, .offset = offsetof(settings, json), .help = "Print one JSON object" }

extern const dnk_cli_command dnk_cli_command_run;
extern const dnk_cli_command dnk_cli_command_tokenize;
extern const dnk_cli_command dnk_cli_command_logits;
extern const dnk_cli_command dnk_cli_command_perplexity;
extern const dnk_cli_command dnk_cli_command_bench;
extern const dnk_cli_command dnk_cli_command_convert;
extern const dnk_cli_command dnk_cli_command_inspect;
extern const dnk_cli_command dnk_cli_command_exec;
extern const dnk_cli_command dnk_cli_command_export;
extern const dnk_cli_command dnk_cli_command_verify;
extern const dnk_cli_command dnk_cli_command_serve;
extern const dnk_cli_command dnk_cli_command_cache;
extern const dnk_cli_command dnk_cli_command_devices;

#endif
