#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

/* Messages quote names from files, and truncation can split a character. */
static void make_printable(char *message) {
    utf8proc_uint8_t *at = (utf8proc_uint8_t *)message;
    for (utf8proc_ssize_t left = (utf8proc_ssize_t)strlen(message); left > 0;) {
        utf8proc_int32_t code = 0;
        utf8proc_ssize_t length = utf8proc_iterate(at, left, &code);
        if (length <= 0 || (code != '\n' && utf8proc_category(code) == UTF8PROC_CATEGORY_CC)) {
            *at = '?';
            length = 1;
        }
        at += length;
        left -= length;
    }
}

void dnk_error_set(dnk_error *err, const char *format, ...) {
    if (!err) return;
    dnk_error result; /* An argument may be err->message itself. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.message, sizeof result.message, format, arguments);
    va_end(arguments);
    make_printable(result.message);
    memcpy(err->message, result.message, strlen(result.message) + 1);
}

void dnk_error_prefix(dnk_error *err, const char *format, ...) {
    if (!err) return;
    char context[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    /* The cause matters most, so a context that does not fit loses its start. */
    const size_t cause = strlen(err->message) + sizeof "...: ";
    if (cause >= sizeof err->message) return;
    const size_t room = sizeof err->message - cause;
    const size_t length = strlen(context);
    const size_t skip = length > room ? length - room : 0;
    dnk_error_set(err, "%s%s: %s", skip ? "..." : "", context + skip, err->message);
}
