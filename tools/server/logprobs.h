/* The log probabilities of a reply's tokens. They are kept as numbers, and written a token at a time, since as a tree
 * of JSON they would take a hundred times the memory. */
#ifndef DNK_SERVER_LOGPROBS_H
#define DNK_SERVER_LOGPROBS_H

#include <dunnock/dunnock.h>

#include "server/text.h"

typedef struct dnk_server_logprobs {
    const dnk_tokenizer *tokenizer;
    dnk_server_text records;
    size_t characters; /* Of the tokens so far. */
} dnk_server_logprobs;

/* Keeps the piece's token, unless that only ends the turn. */
void dnk_server_logprobs_add(dnk_server_logprobs *logprobs, const dnk_piece *piece);

/* Writes those that are kept, as a chat's or a completion's object, and forgets them. */
void dnk_server_logprobs_write(dnk_server_logprobs *logprobs, bool is_chat, dnk_server_text *out);

#endif
