/* A caller's conversation, as the variables that transformers' apply_chat_template gives a template. */
#ifndef DNK_CHAT_CONVERSATION_H
#define DNK_CHAT_CONVERSATION_H

#include "chat/settings.h"

enum { DNK_MAX_MESSAGES = 65536, DNK_MAX_TOOLS = 512, DNK_CHAT_JSON_BYTES = 64 << 20 };

/* Gives an object that shares nothing with `settings`, and holds at least `messages`, `tools`, `documents` and
 * `add_generation_prompt`. Release it with json_decref, after a failure too. */
dnk_status dnk_conversation_read(const dnk_chat *chat, const dnk_chat_settings *settings, json_t **out, dnk_error *err);

#endif
