/* The dunnock program: finds the command, parses its flags and turns its outcome into an exit status. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/help.h"

enum { EXIT_WRONG_CALL = 2 };

static const dnk_cli_command *const commands[] = {
    &dnk_cli_command_run,     &dnk_cli_command_tokenize,
    &dnk_cli_command_logits,  &dnk_cli_command_perplexity,
    &dnk_cli_command_bench,   &dnk_cli_command_convert,
    &dnk_cli_command_inspect, &dnk_cli_command_exec,
    &dnk_cli_command_export,  &dnk_cli_command_verify,
    &dnk_cli_command_serve,   &dnk_cli_command_cache,
    &dnk_cli_command_devices, NULL,
};

static const dnk_cli_command *find_command(const char *name) {
    const dnk_cli_command *const *command = commands;
    while (*command && strcmp((*command)->name, name) != 0) command++;
    return *command;
}

static int refuse(const char *what, const char *word) {
    dnk_cli_note("dunnock: %s '%s' (see 'dunnock help')", what, word);
    return EXIT_WRONG_CALL;
}

/* DNK_CANCELLED means that the reader of our output has left, which is no failure. */
static int finish(dnk_status status, dnk_error *err) {
    if (status == DNK_OK) status = dnk_cli_flush(err);
    if (status == DNK_OK || status == DNK_CANCELLED) return EXIT_SUCCESS;
    dnk_cli_note("dunnock: %s", err->message);
    return EXIT_FAILURE;
}

static int run_command(const dnk_cli_command *command, char *const *words) {
    dnk_error err = {{0}};
    void *settings = calloc(1, command->settings_size);
    if (!settings) return finish(dnk_cli_fail_memory(&err), &err);

    dnk_cli_flags flags;
    dnk_cli_flags_expand(command->flags, &flags);
    bool help = false;
    dnk_status status = dnk_cli_flags_parse(&flags, words, settings, &help, &err);
    if (status == DNK_OK && !help && command->check) status = command->check(settings, &err);

    int exit_status = EXIT_WRONG_CALL;
    if (status != DNK_OK) {
        dnk_cli_note("dunnock: %s (see 'dunnock help %s')", err.message, command->name);
    } else if (help) {
        dnk_cli_help_command(stdout, command);
        exit_status = finish(DNK_OK, &err);
    } else {
        exit_status = finish(command->run(settings, &err), &err);
    }
    free(settings);
    return exit_status;
}

static int print_help(char *const *words) {
    if (!words[0]) {
        dnk_cli_help_overview(stdout, commands);
    } else if (strcmp(words[0], "--complete") == 0) {
        dnk_cli_help_complete(stdout, commands, words + 1);
    } else {
        const dnk_cli_command *command = find_command(words[0]);
        if (!command && strcmp(words[0], "--man") != 0) return refuse("unknown command", words[0]);
        if (words[1]) return refuse("unexpected argument", words[1]);
        if (command) {
            dnk_cli_help_command(stdout, command);
        } else {
            dnk_cli_help_manual(stdout, commands);
        }
    }
    dnk_error err;
    return finish(DNK_OK, &err);
}

static int print_version(char *const *words) {
    if (words[0]) return refuse("unexpected argument", words[0]);
    dnk_error err;
    return finish(dnk_cli_print(&err, "dunnock %s\n", dnk_version()), &err);
}

static void prepare_process(void) {
    /* Were a standard descriptor closed, a file that we write would take its number and get our messages. */
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
    }
    /* A closed pipe and a file-size limit then come back as errors of the write. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int main(int argc, char **argv) {
    prepare_process();
    if (argc < 2) {
        dnk_cli_help_overview(stderr, commands);
        return EXIT_WRONG_CALL;
    }
    const char *name = argv[1];
    if (strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        return print_help(argv + 2);
    }
    if (strcmp(name, "--version") == 0) return print_version(argv + 2);
    const dnk_cli_command *command = find_command(name);
    if (!command) return refuse(name[0] == '-' ? "expected a command, not" : "unknown command", name);
    return run_command(command, argv + 2);
}
