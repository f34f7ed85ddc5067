/* How each family writes tool calls and reasoning. */
#ifndef DNK_CHAT_CALL_FORMATS_H
#define DNK_CHAT_CALL_FORMATS_H

#include "base/buffer.h"

/* Calls come in blocks: marker, open, call, and in a list any number of (between, call), then close. All but the marker
 * are patterns. White space in a pattern is written as it stands, and any amount is read between its parts.
 *
 *     %o  a JSON object with the name and the arguments      %k  a parameter's name  \
 *     %n  the tool's name                                    %v  its value            > each ends at the next literal
 *     %a  the arguments, as a JSON object                    %i  the call's id       /
 *     %( ... %)  any number of times; it starts with a literal */
typedef struct dnk_call_format {
    const char *sign, *also; /* What a chat template of this format contains. `also` may be NULL. */
    const char *marker;
    const char *open, *call, *between, *close; /* Only a list has any but `call`. */
    const char *key;                           /* Of the arguments, when %o is written. NULL: "arguments". */
    size_t gap;                                /* The line feeds that the template puts between text and a call. */
    bool bare;                                 /* At the start of an answer, the marker is left out. */
    bool single;                               /* The template takes one call in a turn. */
    bool short_ids;                            /* It takes only ids of nine characters. */
    bool in_headers; /* Each call is a turn with the name in its header line, and a result is an "observation". */
} dnk_call_format;

typedef struct dnk_reasoning_format {
    const char *open, *close;
} dnk_reasoning_format;

/* Both look at a chat template's source, and give NULL if it shows no format that we know. */
const dnk_call_format *dnk_call_format_of(dnk_str source);
const dnk_reasoning_format *dnk_reasoning_format_of(dnk_str source);

/* The nearest format whose arguments are JSON, which is all that a schema can constrain. Usually the same one. */
const dnk_call_format *dnk_call_format_in_json(const dnk_call_format *format);

/* For a format whose arguments are JSON: appends what goes before and after those of a call. A block has a `first` and
 * a `last` call, which are the same unless it is a list. */
void dnk_call_format_write(const dnk_call_format *format, const char *name, bool first, bool last, dnk_buffer *before,
                           dnk_buffer *after);

#endif
