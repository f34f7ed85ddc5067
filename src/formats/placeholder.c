#include "formats/placeholder.h"

#include <strings.h>

enum { MAX_BLANKS = 1024 }; /* Before a page's first tag. */

static bool starts_with(dnk_str text, const char *prefix) {
    return text.size >= strlen(prefix) && strncasecmp(text.data, prefix, strlen(prefix)) == 0;
}

dnk_status dnk_refuse_placeholder(dnk_bytes file, dnk_error *err) {
    dnk_str text = dnk_text_of(file);
    if (text.size == 0) return dnk_fail(err, DNK_INVALID_MODEL, "the file is empty");
    if (starts_with(text, "version https://git-lfs")) {
        return dnk_fail(err, DNK_INVALID_MODEL, "this is a Git LFS pointer, not the file itself; run 'git lfs pull'");
    }
    for (int i = 0; i < MAX_BLANKS && text.size && text.data[0] && strchr(" \t\r\n", text.data[0]); i++) {
        text = (dnk_str){text.data + 1, text.size - 1};
    }
    if (starts_with(text, "<!doctype html") || starts_with(text, "<html")) {
        return dnk_fail(err, DNK_INVALID_MODEL, "this is an HTML page, not the file itself; download it again");
    }
    return DNK_OK;
}
