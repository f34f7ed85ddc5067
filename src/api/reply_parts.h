/* Turns the pieces of a reply to a chat into reasoning, text and calls, and ends it at a stop string or a call. */
#ifndef DNK_API_REPLY_PARTS_H
#define DNK_API_REPLY_PARTS_H

#include "chat/reply_plan.h"

typedef struct dnk_reply_parts dnk_reply_parts;

/* `options` has a chat. Keeps nothing of it. */
dnk_status dnk_reply_parts_create(const dnk_reply_options *options, const dnk_chat_settings *settings,
                                  dnk_reply_parts **out, dnk_error *err);
void dnk_reply_parts_destroy(dnk_reply_parts *parts);

const dnk_reply_plan *dnk_reply_parts_plan(const dnk_reply_parts *parts);

/* Reads the piece's text and finish, and replaces them and its reasoning and calls, which are lent until the next call.
 * Once memory has run out, every call fails. */
dnk_status dnk_reply_parts_split(dnk_reply_parts *parts, dnk_piece *piece, dnk_error *err);

#endif
