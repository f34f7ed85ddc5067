/* JSON strings of some lengths and patterns, read a byte at a time from after the opening quote. */
#ifndef DNK_CONSTRAIN_QUOTED_H
#define DNK_CONSTRAIN_QUOTED_H

#include "constrain/automaton.h"

typedef struct dnk_strings {
    uint32_t least, most;           /* In characters. `most` is below DNK_NEVER. */
    const dnk_automaton *automaton; /* NULL: any characters. */
    const uint32_t *shortest;       /* [least + 1][states], the shortest way to a match that is at least so long. */
} dnk_strings;

extern const dnk_strings dnk_any_string;

/* Fills `shortest`, and says whether there is any such string. */
dnk_status dnk_strings_prepare(dnk_strings *strings, dnk_arena *arena, uint64_t *spent, bool *out_any, dnk_error *err);

/* Whether valid UTF-8 `text`, with no quotes or escapes, is one of them. Needs no preparing. */
bool dnk_strings_hold(const dnk_strings *strings, dnk_str text);

/* Whether one of them has so many characters that lead to this state, with `length` at most `most`. */
bool dnk_strings_can_finish(const dnk_strings *strings, size_t state, uint32_t length);

/* Starts zeroed. */
typedef struct dnk_quoted_cursor {
    uint32_t length;
    uint32_t code; /* What is known of the current character, or the last whole one. */
    uint16_t state;
    uint8_t phase; /* 0 between characters. */
    uint8_t left;  /* Bytes or digits that the character lacks. */
} dnk_quoted_cursor;

typedef enum dnk_quoted_result { DNK_QUOTED_REFUSED, DNK_QUOTED_OPEN, DNK_QUOTED_CLOSED } dnk_quoted_result;

/* Refuses a byte, even in the middle of a character, if none of the strings goes on with it. No string holds U+0000
 * or a lone surrogate. */
dnk_quoted_result dnk_quoted_step(const dnk_strings *strings, dnk_quoted_cursor *cursor, uint8_t byte);

#endif
