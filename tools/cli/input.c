#include "cli/input.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { MAX_INPUT_MIB = 256, MAX_INPUT_BYTES = MAX_INPUT_MIB << 20, FIRST_READ_BYTES = 1 << 16 };

static bool is_standard_input(const char *path) {
    return strcmp(path, "-") == 0;
}

const char *dnk_cli_input_name(const char *path) {
    return is_standard_input(path) ? "standard input" : path;
}

static bool starts_with(const dnk_cli_text *text, const char *mark) {
    return strncmp(text->data, mark, strlen(mark)) == 0;
}

static dnk_status fail_size(const char *name, dnk_error *err) {
    return dnk_cli_fail(err, DNK_LIMIT_EXCEEDED, "%s is over the input limit of %d MiB", name, MAX_INPUT_MIB);
}

static dnk_status read_stream(FILE *stream, const char *name, dnk_cli_text *text, dnk_error *err) {
    struct stat file;
    if (stream != stdin && fstat(fileno(stream), &file) == 0 && file.st_size > MAX_INPUT_BYTES) {
        return fail_size(name, err);
    }
    /* Asks for one byte more than `capacity`: if it comes, there is more to read; if not, the NUL has its place. */
    for (size_t capacity = FIRST_READ_BYTES; capacity <= MAX_INPUT_BYTES; capacity *= 2) {
        char *grown = realloc(text->data, capacity + 1);
        if (!grown) return dnk_cli_fail_memory(err);
        text->data = grown;
        text->size += fread(text->data + text->size, 1, capacity + 1 - text->size, stream);
        if (ferror(stream)) return dnk_cli_fail_errno(err, "read", name);
        if (text->size > capacity) continue;
        text->data[text->size] = '\0';
        if (starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF")) {
            return dnk_cli_fail(err, DNK_UNSUPPORTED, "%s is UTF-16; save it as UTF-8", name);
        }
        return DNK_OK;
    }
    return fail_size(name, err);
}

static dnk_status discard(dnk_cli_text *text, dnk_status status) {
    free(text->data);
    *text = (dnk_cli_text){0};
    return status;
}

dnk_status dnk_cli_read_bytes(const char *path, dnk_cli_text *out, dnk_error *err) {
    *out = (dnk_cli_text){0};
    FILE *stream = is_standard_input(path) ? stdin : fopen(path, "rbe");
    if (!stream) return dnk_cli_fail_errno(err, "open", path);
    const dnk_status status = read_stream(stream, dnk_cli_input_name(path), out, err);
    if (stream != stdin) fclose(stream);
    return status == DNK_OK ? DNK_OK : discard(out, status);
}

dnk_status dnk_cli_read_text(const char *path, dnk_cli_text *out, dnk_error *err) {
    DNK_CLI_TRY(dnk_cli_read_bytes(path, out, err));
    if (strlen(out->data) < out->size) {
        dnk_cli_error_set(err, "%s has a NUL at byte %zu, so it is binary or UTF-16; it must be UTF-8 text",
                          dnk_cli_input_name(path), strlen(out->data));
        return discard(out, DNK_UNSUPPORTED);
    }
    size_t size = 0;
    for (const char *next = out->data + (starts_with(out, "\xEF\xBB\xBF") ? 3 : 0); *next; next++) {
        if (*next != '\r') {
            out->data[size++] = *next;
        } else if (next[1] != '\n') {
            out->data[size++] = '\n';
        }
    }
    out->data[size] = '\0';
    out->size = size;
    return DNK_OK;
}

dnk_status dnk_cli_read_calibration(const char *name, dnk_cli_text *out, dnk_error *err) {
    *out = (dnk_cli_text){0};
    if (!name) return DNK_OK;
    if (strcmp(name, "self") != 0) return dnk_cli_read_text(name, out, err);
    *out = (dnk_cli_text){.data = strdup(name), .size = strlen(name)};
    return out->data ? DNK_OK : dnk_cli_fail_memory(err);
}

void dnk_cli_text_drop_final_newline(dnk_cli_text *text) {
    if (text->size > 0 && text->data[text->size - 1] == '\n') text->data[--text->size] = '\0';
}
