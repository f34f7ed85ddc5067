/* What the user sees while files download (errors, notes and progress), and the waits that the user can cancel. */
#ifndef DUNNOCK_TOOLS_HUB_REPORT_H
#define DUNNOCK_TOOLS_HUB_REPORT_H

#include "hub.h"

#define DNK_HUB_PRINTF(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))

/* Accepts a NULL `err`, and arguments that point into it. Control characters become '?'. */
void dnk_hub_set_error(dnk_error *err, const char *format, ...) DNK_HUB_PRINTF(2);

/* Macros, so that static analysis sees which status comes back. */
#define dnk_hub_fail(err, status, ...) (dnk_hub_set_error((err), __VA_ARGS__), (status))
#define dnk_hub_fail_memory(err) dnk_hub_fail((err), DNK_OUT_OF_MEMORY, "out of memory")
#define dnk_hub_fail_cancelled(err) dnk_hub_fail((err), DNK_CANCELLED, "the download was cancelled")

typedef struct dnk_hub_reporter {
    dnk_hub_options options;
    const char *name; /* The file being downloaded, or NULL. */
    uint64_t total;
    uint64_t initial; /* Bytes that an earlier run left, which do not count towards the speed. */
    double started;
    double drawn; /* When the bar was last drawn; 0 if none is showing. */
} dnk_hub_reporter;

bool dnk_hub_is_cancelled(const dnk_hub_reporter *reporter);
dnk_status dnk_hub_wait(const dnk_hub_reporter *reporter, double seconds, dnk_error *err);

/* Prints one line, in place of the bar. */
void dnk_hub_note(dnk_hub_reporter *reporter, const char *format, ...) DNK_HUB_PRINTF(2);

/* `name` must last until the progress ends. */
void dnk_hub_progress_begin(dnk_hub_reporter *reporter, const char *name, uint64_t done, uint64_t total);
void dnk_hub_progress_update(dnk_hub_reporter *reporter, uint64_t done);
void dnk_hub_progress_end(dnk_hub_reporter *reporter, bool complete);

#endif
