#include "cli/console.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/tooling.h"

/* Controls become \u001b and the like, so that JSON still means the same. A carriage return, which could overwrite
 * the line, is dropped: it is common before a line feed, and JSON has none. */
static void put_text(FILE *stream, const char *text, size_t size) {
    if (!isatty(fileno(stream))) {
        fwrite(text, 1, size, stream);
        return;
    }
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\r') continue;
        const bool c0 = (bytes[i] < 0x20 && bytes[i] != '\n' && bytes[i] != '\t') || bytes[i] == 0x7F;
        const bool c1 = bytes[i] == 0xC2 && i + 1 < size && bytes[i + 1] >= 0x80 && bytes[i + 1] <= 0x9F;
        if (c1) i++;
        if (c0 || c1) {
            fprintf(stream, "\\u%04x", bytes[i]);
        } else {
            fputc(bytes[i], stream);
        }
    }
}

dnk_status dnk_cli_flush(dnk_error *err) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return DNK_OK;
    if (errno == EPIPE) return dnk_cli_fail(err, DNK_CANCELLED, "standard output is closed");
    return dnk_cli_fail_errno(err, "write to", "standard output");
}

dnk_status dnk_cli_write(const char *text, size_t size, dnk_error *err) {
    put_text(stdout, text, size);
    return dnk_cli_flush(err);
}

dnk_status dnk_cli_print(dnk_error *err, const char *format, ...) {
    char *text = NULL;
    va_list values;
    va_start(values, format);
    const int size = vasprintf(&text, format, values);
    va_end(values);
    if (size < 0) return dnk_cli_fail_memory(err);
    const dnk_status status = dnk_cli_write(text, (size_t)size, err);
    free(text);
    return status;
}

dnk_status dnk_cli_print_json(dnk_error *err, const char *format, ...) {
    json_error_t cause;
    va_list values;
    va_start(values, format);
    json_t *object = json_vpack_ex(&cause, 0, format, values);
    va_end(values);
    if (!object && json_error_code(&cause) != json_error_invalid_utf8) return dnk_cli_fail_memory(err);
    if (!object) return dnk_cli_fail(err, DNK_INVALID_ARGUMENT, "cannot give the result as JSON: %s", cause.text);
    char *text = dnk_tool_json_text(object, JSON_REAL_PRECISION(10));
    json_decref(object);
    const dnk_status status = text ? dnk_cli_print(err, "%s\n", text) : dnk_cli_fail_memory(err);
    free(text);
    return status;
}

json_t *dnk_cli_json_measure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

void dnk_cli_note(const char *format, ...) {
    char line[4096]; /* On the stack, so that "out of memory" can be told. */
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    put_text(stderr, line, strlen(line));
    fputc('\n', stderr);
}

bool dnk_cli_progress_update(void *user_data, uint64_t done, uint64_t total) {
    dnk_cli_progress *progress = user_data;
    const int percent = total ? (int)(100.0 * (double)done / (double)total) : 100;
    if ((progress->shown && percent == progress->percent) || !isatty(STDERR_FILENO)) return true;
    fprintf(stderr, "\r%s %3d%%", progress->label, percent);
    progress->shown = true;
    progress->percent = percent;
    return true;
}

void dnk_cli_progress_end(dnk_cli_progress *progress) {
    if (progress->shown) fprintf(stderr, "\r%*s\r", (int)(strlen(progress->label) + strlen(" 100%")), "");
    progress->shown = false;
}

void dnk_cli_print_notes(const char *notes) {
    for (const char *line = notes; line && *line; line += *line == '\n') {
        const size_t size = strcspn(line, "\n");
        if (size > 0) dnk_cli_note("note: %.*s", (int)size, line);
        line += size;
    }
}
