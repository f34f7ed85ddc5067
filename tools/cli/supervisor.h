/* Cleans up after work that cannot be asked to stop, such as the NPU's compiler. */
#ifndef DNK_CLI_SUPERVISOR_H
#define DNK_CLI_SUPERVISOR_H

#include "cli/error.h"

/* Returns in a new process, which goes on with the command. This one passes it SIGINT, SIGTERM and SIGHUP, waits, calls
 * `clean_up(path)` if a signal has ended it, and ends as it did. Call it before any thread is started. */
dnk_status dnk_cli_supervise(void (*clean_up)(const char *path), const char *path, dnk_error *err);

#endif
