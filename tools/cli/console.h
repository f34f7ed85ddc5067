/* Results on standard output; notes and progress on standard error.
 *
 * Much of what passes through here comes from a model's files. On a terminal, its control characters are spelled out,
 * so that it cannot move the cursor, retitle the window or fill the clipboard. Pipes and files get every byte. */
#ifndef DNK_CLI_CONSOLE_H
#define DNK_CLI_CONSOLE_H

#include <jansson.h>

#include "cli/error.h"

/* These flush standard output. They return DNK_CANCELLED once its reader has left. */
dnk_status dnk_cli_flush(dnk_error *err);
dnk_status dnk_cli_write(const char *text, size_t size, dnk_error *err);
dnk_status dnk_cli_print(dnk_error *err, const char *format, ...) DNK_CLI_PRINTF(2);

/* Prints, on one line, the object that json_pack makes of these arguments. */
dnk_status dnk_cli_print_json(dnk_error *err, const char *format, ...);

/* A number, or null for NaN, which stands for "not measured". NULL without memory. */
json_t *dnk_cli_json_measure(double value);

/* One line on standard error. */
void dnk_cli_note(const char *format, ...) DNK_CLI_PRINTF(1);

/* A note for each line of the library's text, which may be NULL. */
void dnk_cli_print_notes(const char *notes);

/* A line that counts up to 100% and then disappears. It shows only on a terminal. */
typedef struct dnk_cli_progress {
    const char *label;
    bool shown;
    int percent;
} dnk_cli_progress;

/* A dnk_progress_fn, whose user data is a dnk_cli_progress. */
bool dnk_cli_progress_update(void *user_data, uint64_t done, uint64_t total);
void dnk_cli_progress_end(dnk_cli_progress *progress);

#endif
