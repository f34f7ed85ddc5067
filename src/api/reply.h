/* A reply, as the files that implement its functions share it. */
#ifndef DNK_API_REPLY_H
#define DNK_API_REPLY_H

#include "api/reply_parts.h"
#include "api/sequence.h"
#include "generate/generator.h"

struct dnk_reply {
    dnk_sequence *sequence; /* Counts this reply among its owners. */
    dnk_sequence *draft;    /* Likewise, or NULL. */
    dnk_generator generator;
    dnk_reply_parts *parts;  /* NULL without a chat. */
    dnk_region batch_logits; /* For the batches in which it comes first. */
};

#endif
