/* Puts a conversation's tools, past calls and their results into the shape that its template reads. */
#ifndef DNK_CHAT_PAST_CALLS_H
#define DNK_CHAT_PAST_CALLS_H

#include "chat/prompt.h"

/* Changes the prompt's variables, if its template has a format of calls that we know. What has no shape that we know is
 * left for the template to judge. */
dnk_status dnk_past_calls_adapt(dnk_prompt *prompt, dnk_error *err);

/* Call it after that. For a template that never reads tool_calls, writes them out as the model does, in the prompt's
 * variables and in their disguised copy. The two must not share a message that has calls. */
dnk_status dnk_past_calls_write(dnk_prompt *prompt, dnk_error *err);

#endif
