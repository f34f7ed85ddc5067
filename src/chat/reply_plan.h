/* What a conversation and its template say about the reply: how to read it, and what it may say. */
#ifndef DNK_CHAT_REPLY_PLAN_H
#define DNK_CHAT_REPLY_PLAN_H

#include "base/arena.h"
#include "chat/call_formats.h"
#include "chat/settings.h"
#include "chat/tools.h"
#include "constrain/outline.h"

typedef enum dnk_reasoning_state {
    DNK_REASONING_UNOPENED,
    DNK_REASONING_OPENED,
    DNK_REASONING_CLOSED
} dnk_reasoning_state;

typedef struct dnk_reply_plan {
    dnk_tools tools;
    const dnk_call_format *calls; /* NULL without tools. */
    dnk_reasoning_format reasoning;
    dnk_reasoning_state prompt; /* As the prompt leaves it. */
    bool trims;                 /* The line breaks that start the reply are the template's. */
    dnk_buffer markers;         /* Spells every marker that the reply is searched for. */
    dnk_outline outline;        /* Has no forms if the reply is free. */
    json_t *schema;             /* Of json_schema. */
    dnk_arena arena;
} dnk_reply_plan;

/* Keeps nothing of its arguments. Free `out` after a failure too. */
dnk_status dnk_reply_plan_make(const dnk_chat *chat, const dnk_chat_settings *settings,
                               const dnk_reply_options *options, dnk_reply_plan *out, dnk_error *err);
void dnk_reply_plan_free(dnk_reply_plan *plan);

#endif
