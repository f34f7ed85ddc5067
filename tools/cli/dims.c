#include "cli/dims.h"

#include <stdlib.h>

/* The value follows the last =, as a name may hold one. */
static bool read_dim(const char *text, size_t *out_length, int64_t *out_value) {
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text) return false;
    char *end = NULL;
    errno = 0;
    *out_value = strtoll(equals + 1, &end, 10);
    *out_length = (size_t)(equals - text);
    return errno == 0 && end > equals + 1 && !*end;
}

static dnk_status check_dim(const char *text, dnk_error *err) {
    size_t length = 0;
    int64_t value = 0;
    return read_dim(text, &length, &value) ? DNK_OK
                                           : dnk_cli_fail_call(err, "--dim takes NAME=INTEGER, not '%s'", text);
}

const dnk_cli_flag dnk_cli_dim_flag[] = {
    {.name = "--dim",
     .type = DNK_CLI_LIST,
     .value = "NAME=VALUE",
     .max = 256,
     .check = check_dim,
     .help = "Fix a symbol of an ONNX file, which is then taken as a plain graph"},
    {0},
};

dnk_status dnk_cli_dims_check(const dnk_cli_list *dims, dnk_error *err) {
    for (size_t i = 0; i < dims->count; i++) {
        size_t length = 0;
        size_t other = 0;
        int64_t value = 0;
        read_dim(dims->items[i], &length, &value);
        for (size_t j = 0; j < i; j++) {
            read_dim(dims->items[j], &other, &value);
            if (other != length || strncmp(dims->items[i], dims->items[j], length) != 0) continue;
            return dnk_cli_fail_call(err, "--dim gives '%.*s' twice", (int)length, dims->items[i]);
        }
    }
    return DNK_OK;
}

dnk_status dnk_cli_dims_read(const dnk_cli_list *dims, dnk_tool_size **out, dnk_error *err) {
    dnk_tool_size *sizes = *out = calloc(dims->count + 1, sizeof *sizes);
    if (!sizes) return dnk_cli_fail_memory(err);
    for (size_t i = 0; i < dims->count; i++) {
        size_t length = 0;
        read_dim(dims->items[i], &length, &sizes[i].value);
        sizes[i].symbol = strndup(dims->items[i], length);
        if (!sizes[i].symbol) return dnk_cli_fail_memory(err);
    }
    return DNK_OK;
}

void dnk_cli_dims_free(dnk_tool_size *sizes) {
    for (const dnk_tool_size *size = sizes; size && size->symbol; size++) free((void *)size->symbol);
    free(sizes);
}
