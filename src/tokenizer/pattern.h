/* The regular expressions of tokenizer files. They are written for Oniguruma, and run here on PCRE2. */
#ifndef DNK_TOKENIZER_PATTERN_H
#define DNK_TOKENIZER_PATTERN_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/buffer.h"

/* Appends the PCRE2 pattern that means the same, or refuses a construct by name. `source` is valid UTF-8. */
dnk_status dnk_pattern_translate(dnk_str source, dnk_buffer *out, dnk_error *err);

/* A `literal` source matches only itself. Release *out with pcre2_code_free. */
dnk_status dnk_pattern_compile(dnk_str source, bool literal, pcre2_code **out, dnk_error *err);

/* One thread's working memory. Searches may nest on it. */
typedef struct dnk_searcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
} dnk_searcher;

/* Free it after a failure too. */
dnk_status dnk_searcher_init(dnk_searcher *searcher, dnk_error *err);
void dnk_searcher_free(dnk_searcher *searcher);

/* A walk over the matches in a text of valid UTF-8. Set the first two fields, and zero the others. */
typedef struct dnk_search {
    const pcre2_code *pattern;
    dnk_str text;
    size_t start, end; /* The latest match, which may be empty. */
    bool found;        /* False after the last match; `start` and `end` are then the text's size. */
} dnk_search;

dnk_status dnk_search_next(dnk_search *search, dnk_searcher *searcher, dnk_error *err);

#endif
