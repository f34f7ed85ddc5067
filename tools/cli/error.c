#include "cli/error.h"

#include <stdarg.h>

/* Removes a last character that may have lost some of its bytes. */
static void trim_cut_character(char *text) {
    size_t size = strlen(text);
    while (size > 0 && ((unsigned char)text[size - 1] & 0xC0) == 0x80) size--;
    if (size > 0 && (unsigned char)text[size - 1] >= 0xC0) size--;
    text[size] = '\0';
}

void dnk_cli_error_set(dnk_error *err, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const int wanted = vsnprintf(err->message, sizeof err->message, format, values);
    va_end(values);
    if (wanted >= (int)sizeof err->message) trim_cut_character(err->message);
}

void dnk_cli_error_prefix(dnk_error *err, const char *context) {
    const dnk_error cause = *err;
    dnk_cli_error_set(err, "%s: %s", context, cause.message);
}
