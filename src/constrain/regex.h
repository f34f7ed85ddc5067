/* Regular expressions, as JSON Schema writes them, to a graph of steps over characters. */
#ifndef DNK_CONSTRAIN_REGEX_H
#define DNK_CONSTRAIN_REGEX_H

#include "base/buffer.h"

enum { DNK_MAX_REGEX_STEPS = 1 << 14, DNK_MAX_REGEX_GOALS = 32, DNK_CHARACTERS_END = 0x110000 };

typedef enum dnk_regex_op {
    DNK_REGEX_FORK,  /* Goes on to `next` and `other`, reading nothing. */
    DNK_REGEX_READ,  /* Reads a character in one of its ranges. */
    DNK_REGEX_START, /* Passes only at the text's start, */
    DNK_REGEX_END,   /* or at its end. */
    DNK_REGEX_GOAL   /* `other` is its number. */
} dnk_regex_op;

typedef struct dnk_regex_range {
    uint32_t first, last;
} dnk_regex_range;

typedef struct dnk_regex_step {
    dnk_regex_op op;
    uint32_t next, other; /* Step 0 leads nowhere. */
    uint32_t first_range, range_count;
} dnk_regex_step;

/* A text matches if, from all the entries, it ends at just the wanted goals. A zeroed one matches any text. */
typedef struct dnk_regex {
    dnk_regex_step *steps;
    size_t step_count, step_capacity;
    dnk_regex_range *ranges;
    size_t range_count, range_capacity;
    uint32_t entries[DNK_MAX_REGEX_GOALS];
    size_t goal_count;
    uint32_t wanted; /* A bit for each goal. */
    uint64_t reread; /* Bytes of the patterns that were read again, for the copies in repeats. */
} dnk_regex;

/* From now on a text must also contain a match of `pattern`, which is UTF-8. Where dialects disagree on a character,
 * as they do on whether \w has letters beyond ASCII, it does not match. */
dnk_status dnk_regex_add(dnk_regex *regex, dnk_str pattern, dnk_error *err);
void dnk_regex_free(dnk_regex *regex);

/* A pattern that only strings of this `format` match: "" if any string does, and NULL if the format is unknown. */
const char *dnk_format_pattern(const char *format);

#endif
