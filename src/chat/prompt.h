/* A conversation to the text and tokens of a prompt. */
#ifndef DNK_CHAT_PROMPT_H
#define DNK_CHAT_PROMPT_H

#include "chat/settings.h"
#include "template/template.h"

/* A conversation and its template, ready to render. */
typedef struct dnk_prompt {
    json_t *variables;
    json_t *disguised; /* See disguise.h. NULL if nothing is. */
    dnk_str source;    /* Borrowed from the chat or the settings. */
    dnk_template *compiled;
    bool has_tools_in_message; /* The template reads them there, and not from `tools`. */
} dnk_prompt;

/* `vocabulary` is NULL if the prompt will not be encoded. Close `out` after a failure too. */
dnk_status dnk_prompt_open(const dnk_chat *chat, const dnk_chat_settings *settings, const dnk_vocabulary *vocabulary,
                           dnk_prompt *out, dnk_error *err);
void dnk_prompt_close(dnk_prompt *prompt);

/* Fills `text` and `ids`, which start empty; the caller frees them, after a failure too. The template alone decides
 * whether there is a BOS: the tokenizer adds nothing. */
dnk_status dnk_prompt_build(const dnk_chat *chat, const dnk_chat_settings *settings, const dnk_vocabulary *vocabulary,
                            dnk_buffer *text, dnk_ids *ids, dnk_error *err);

#endif
