/* The program reports errors as the library does: a status, and a message that main prints once. */
#ifndef DNK_CLI_ERROR_H
#define DNK_CLI_ERROR_H

#include <dunnock/dunnock.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define DNK_CLI_PRINTF(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))

#define DNK_CLI_TRY(call) \
    do { \
        const dnk_status tried_ = (call); \
        if (tried_ != DNK_OK) return tried_; \
    } while (0)

void dnk_cli_error_set(dnk_error *err, const char *format, ...) DNK_CLI_PRINTF(2);

/* Puts "context: " before the message. */
void dnk_cli_error_prefix(dnk_error *err, const char *context);

/* Macros, so that static analysis sees which status comes back. */
#define dnk_cli_fail(err, status, ...) (dnk_cli_error_set((err), __VA_ARGS__), (status))
#define dnk_cli_fail_call(err, ...) dnk_cli_fail((err), DNK_INVALID_ARGUMENT, __VA_ARGS__)
#define dnk_cli_fail_memory(err) dnk_cli_fail((err), DNK_OUT_OF_MEMORY, "out of memory")
#define dnk_cli_fail_errno(err, action, path) \
    dnk_cli_fail((err), DNK_IO_ERROR, "cannot %s %s: %s", (action), (path), strerror(errno))

#endif
