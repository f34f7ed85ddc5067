/* Keeps special-token text in a conversation from becoming special tokens.
 *
 * A template may move, trim or quote a message, so nothing says where it ends up in the prompt. The conversation is
 * therefore rendered a second time, with one character of each such token changed. Where the renderings differ, the
 * text was a user's. */
#ifndef DNK_CHAT_DISGUISE_H
#define DNK_CHAT_DISGUISE_H

#include "chat/settings.h"

/* Copies template variables, with special tokens disguised in the tools, the documents and every message but the
 * assistant's, and with `in_calls` in the assistant's tool_calls. *out is NULL if there are none. Release it with
 * json_decref. */
dnk_status dnk_disguise_variables(const dnk_vocabulary *vocabulary, json_t *variables, bool in_calls, json_t **out,
                                  dnk_error *err);

/* Whether two renderings differ by nothing but disguised characters. */
bool dnk_disguise_lines_up(dnk_str text, dnk_str disguised);

#endif
