/* Plain text is whole characters that a JSON string holds without an escape. Most tokens are plain, and inside a
 * string their length and their kinds of character nearly always settle whether they may come next. */
#ifndef DNK_CONSTRAIN_PLAIN_H
#define DNK_CONSTRAIN_PLAIN_H

#include "constrain/quoted.h"

enum { DNK_MAX_PLAIN = 32 }; /* In characters. */

/* The length of a plain text, and a bit for each kind of character in it. 0 for any other text, or a longer one. */
size_t dnk_plain_measure(dnk_str text, uint32_t *out_kinds);

/* By length: a plain text is certain to be accepted if it has only `safe` kinds, and to be refused unless it has only
 * `possible` ones. */
typedef struct dnk_plain_room {
    uint32_t safe[DNK_MAX_PLAIN + 1];
    uint32_t possible[DNK_MAX_PLAIN + 1];
} dnk_plain_room;

/* Widens the room by what may follow a cursor that is between characters. */
void dnk_plain_room_add(dnk_plain_room *room, const dnk_strings *strings, const dnk_quoted_cursor *cursor);

#endif
