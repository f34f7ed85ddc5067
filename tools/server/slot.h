/* A slot is a sequence that works on one request at a time, and keeps its cache for the next. */
#ifndef DNK_SERVER_SLOT_H
#define DNK_SERVER_SLOT_H

#include "server/answer.h"

typedef struct dnk_server_slot {
    dnk_sequence *sequence;
    size_t keep;       /* Leading tokens that a shift keeps. */
    size_t last_count; /* Tokens in the latest prompt. */
    double freed_at;   /* 0 if it was never used. */

    const dnk_server_request *request; /* NULL while it is free. */
    size_t prefilled;                  /* Tokens of the prompt that the sequence holds. */
    dnk_reply *reply;                  /* NULL until that is all of them. */
    double first_token_at;
    dnk_server_tally tally;
} dnk_server_slot;

dnk_status dnk_server_slot_open(dnk_server_slot *slot, const dnk_server_model *model, dnk_error *err);
void dnk_server_slot_close(dnk_server_slot *slot);

/* Gives the request to the free slot that suits it best. Returns NULL if none is free. */
dnk_server_slot *dnk_server_slot_take(dnk_server_slot *slots, size_t count, const dnk_server_request *request);
void dnk_server_slot_release(dnk_server_slot *slot);

/* Runs up to `chunk` tokens of the prompt and, after the last, creates the reply. */
dnk_status dnk_server_slot_prefill(dnk_server_slot *slot, size_t chunk, dnk_error *err);
dnk_status dnk_server_slot_next(dnk_server_slot *slot, dnk_piece *piece, dnk_error *err);

#endif
