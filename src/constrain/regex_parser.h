/* What the two halves of the pattern parser share. */
#ifndef DNK_CONSTRAIN_REGEX_PARSER_H
#define DNK_CONSTRAIN_REGEX_PARSER_H

#include "constrain/regex.h"

typedef struct dnk_regex_parser {
    dnk_regex *regex;
    dnk_str text;
    size_t at;
    size_t depth;
    bool wide; /* Whether a doubtful character counts as matching, which is the safe side under a negation. */
    dnk_error *err;
} dnk_regex_parser;

/* Moves past `text` if it comes next. */
bool dnk_regex_take(dnk_regex_parser *parser, const char *text);

/* Reads a character, an escape, a dot or a class in brackets, and appends its ranges to the regex's. */
dnk_status dnk_regex_read_set(dnk_regex_parser *parser);
dnk_status dnk_regex_add_range(dnk_regex_parser *parser, uint32_t first, uint32_t last);

#endif
