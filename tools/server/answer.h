/* Turns a reply's pieces into what its client gets: events as they come, or one object at the end. */
#ifndef DNK_SERVER_ANSWER_H
#define DNK_SERVER_ANSWER_H

#include "server/logprobs.h"
#include "server/request.h"

typedef struct dnk_server_tally {
    size_t cached; /* Tokens of the prompt that did not run. */
    size_t generated;
    double prefill_seconds; /* Of this request's own steps. */
    double decode_seconds;  /* On the clock, from the first token to the last. */
} dnk_server_tally;

typedef struct dnk_server_answer {
    const dnk_server_request *request;
    dnk_server_text head; /* The members that every object of this answer starts with. */
    uint64_t random;      /* For the ids of calls. */
    size_t call_count;
    bool has_content;
    dnk_server_logprobs logprobs;
    dnk_server_text content, reasoning, calls; /* So far, unless it streams. The calls are JSON, joined by commas. */
} dnk_server_answer;

/* Each writes to `out`, and marks that if memory runs out. Free the answer in either case. */
void dnk_server_answer_start(dnk_server_answer *answer, const dnk_server_model *model,
                             const dnk_server_request *request, dnk_server_text *out);
void dnk_server_answer_add(dnk_server_answer *answer, const dnk_piece *piece, const dnk_server_tally *tally,
                           dnk_server_text *out);
void dnk_server_answer_free(dnk_server_answer *answer);

#endif
