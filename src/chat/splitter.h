/* Splits a reply into reasoning, text and tool calls, as it arrives. The parts join to the same result however the
 * reply is cut into pushes, and time is linear in its length. */
#ifndef DNK_CHAT_SPLITTER_H
#define DNK_CHAT_SPLITTER_H

#include "chat/call_reader.h"
#include "chat/reply_plan.h"

/* Zero it, then call dnk_splitter_init. Its user may empty `reasoning` and `text` at any time. */
typedef struct dnk_splitter {
    const dnk_reply_plan *plan;
    dnk_buffer reasoning;
    dnk_buffer text;
    dnk_call_reader reader;

    dnk_buffer input;
    size_t at;         /* How much of the input has been dealt with. */
    dnk_buffer blanks; /* White space that is held back, since a marker after it would remove some. */
    int state;
    bool trims;      /* Line breaks that come now are dropped. */
    bool has_text;   /* Other than white space. */
    bool after_call; /* No such text has come since one. */
} dnk_splitter;

/* Borrows the plan. */
void dnk_splitter_init(dnk_splitter *splitter, const dnk_reply_plan *plan);
void dnk_splitter_free(dnk_splitter *splitter);

/* Adds whole UTF-8 characters. */
void dnk_splitter_push(dnk_splitter *splitter, dnk_str text);

/* Appends what is certain to `reasoning` and `text`, up to the next whole call. Returns true if there is one, which
 * `reader` then holds: call this again for the rest. With `last`, nothing is held back. */
bool dnk_splitter_next(dnk_splitter *splitter, bool last);

/* Whether memory has run out. */
bool dnk_splitter_failed(const dnk_splitter *splitter);

#endif
