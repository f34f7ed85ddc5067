#include "report.h"

#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"

#define CLEAR_LINE "\r\033[K"

void dnk_hub_set_error(dnk_error *err, const char *format, ...) {
    if (!err) return;
    char text[sizeof err->message + 1] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    size_t length = strnlen(text, sizeof err->message - 1);
    while (length > 0 && (text[length] & 0xC0) == 0x80) length--; /* Cut between characters. */
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)text[i] < ' ' || text[i] == 0x7F) text[i] = '?';
    }
    memcpy(err->message, text, length);
    err->message[length] = '\0';
}

bool dnk_hub_is_cancelled(const dnk_hub_reporter *reporter) {
    return reporter->options.cancel && atomic_load(reporter->options.cancel);
}

dnk_status dnk_hub_wait(const dnk_hub_reporter *reporter, double seconds, dnk_error *err) {
    const double end = dnk_now() + seconds;
    while (!dnk_hub_is_cancelled(reporter)) {
        if (dnk_now() >= end) return DNK_OK;
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    }
    return dnk_hub_fail_cancelled(err);
}

static bool on_terminal(const dnk_hub_reporter *reporter) {
    return reporter->options.progress && isatty(fileno(reporter->options.progress));
}

static void clear_bar(dnk_hub_reporter *reporter) {
    if (reporter->drawn == 0) return;
    fputs(CLEAR_LINE, reporter->options.progress);
    fflush(reporter->options.progress);
    reporter->drawn = 0;
}

void dnk_hub_note(dnk_hub_reporter *reporter, const char *format, ...) {
    FILE *stream = reporter->options.progress;
    if (!stream) return;
    clear_bar(reporter);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stream, format, arguments);
    va_end(arguments);
    fputc('\n', stream);
    fflush(stream);
}

typedef struct size_text {
    char text[32];
} size_text;

static size_text format_size(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB"};
    size_t unit = 0;
    for (; unit < 3 && bytes >= 1000; unit++) bytes /= 1000;
    size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return size;
}

void dnk_hub_progress_begin(dnk_hub_reporter *reporter, const char *name, uint64_t done, uint64_t total) {
    reporter->name = name;
    reporter->total = total;
    reporter->initial = done;
    reporter->started = dnk_now();
    if (on_terminal(reporter)) {
        dnk_hub_progress_update(reporter, done);
    } else {
        dnk_hub_note(reporter, "%s %s (%s)", done ? "Resuming" : "Downloading", name, format_size((double)total).text);
    }
}

void dnk_hub_progress_update(dnk_hub_reporter *reporter, uint64_t done) {
    static const char filled[] = "####################";
    const int bar_width = (int)sizeof filled - 1;
    const double now = dnk_now();
    if (now - reporter->drawn < 0.1 || !on_terminal(reporter)) return;
    reporter->drawn = now;

    if (done < reporter->initial) reporter->initial = 0; /* The download began again. */
    const double fraction = reporter->total ? (double)done / (double)reporter->total : 1;
    const double speed = (double)(done - reporter->initial) / (now - reporter->started + 1e-3);
    char line[512];
    snprintf(line, sizeof line, "%3d%% [%-*.*s] %s at %s/s  %s", (int)(fraction * 100), bar_width,
             (int)(fraction * bar_width), filled, format_size((double)reporter->total).text, format_size(speed).text,
             reporter->name);

    /* A line that wrapped could not be redrawn. */
    FILE *stream = reporter->options.progress;
    struct winsize window = {0};
    if (ioctl(fileno(stream), TIOCGWINSZ, &window) != 0 || window.ws_col == 0) window.ws_col = 80;
    fprintf(stream, CLEAR_LINE "%.*s", window.ws_col - 1, line);
    fflush(stream);
}

void dnk_hub_progress_end(dnk_hub_reporter *reporter, bool complete) {
    clear_bar(reporter);
    if (complete && on_terminal(reporter)) {
        dnk_hub_note(reporter, "Downloaded %s (%s)", reporter->name, format_size((double)reporter->total).text);
    }
    reporter->name = NULL;
}
