#include <stdlib.h>

#include "api/sequence.h"
#include "api/sized.h"
#include "api/tokenizer.h"
#include "generate/generator.h"

struct dnk_reply {
    dnk_sequence *sequence; /* Counts this reply among its owners. */
    dnk_generator generator;
};

dnk_status dnk_reply_create(dnk_sequence *sequence, const dnk_reply_options *options, dnk_reply **out, dnk_error *err) {
    if (!out) return dnk_fail(err, DNK_INVALID_ARGUMENT, "out is NULL");
    *out = NULL;
    if (!sequence) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the sequence is NULL");
    dnk_reply_options settings;
    DNK_TRY(dnk_sized_read(options, &settings, sizeof settings, "dnk_reply_options", err));
    const dnk_tokenizer *tokenizer = NULL;
    DNK_TRY(dnk_model_tokenizer(sequence->model, &tokenizer, err));
    dnk_lexicon lexicon = {.vocabulary = dnk_text_vocabulary(tokenizer)};
    lexicon.end_ids = dnk_text_end_ids(tokenizer, &lexicon.end_count);

    dnk_reply *reply = malloc(sizeof *reply);
    if (!reply) return dnk_fail_memory(err);
    const dnk_status status = dnk_generator_init(&reply->generator, &sequence->history, lexicon, &settings, err);
    if (status != DNK_OK) {
        dnk_generator_free(&reply->generator);
        free(reply);
        return status;
    }
    reply->sequence = sequence;
    atomic_fetch_add(&sequence->owners, 1);
    *out = reply;
    return DNK_OK;
}

void dnk_reply_destroy(dnk_reply *reply) {
    if (!reply) return;
    dnk_generator_free(&reply->generator);
    atomic_store(&reply->sequence->history.cancel, false);
    dnk_sequence_destroy(reply->sequence);
    free(reply);
}

dnk_status dnk_reply_next(dnk_reply *reply, dnk_piece *piece, dnk_error *err) {
    if (!reply) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the reply is NULL");
    DNK_TRY(dnk_sized_check(piece, "dnk_piece", err));
    dnk_piece result;
    const dnk_status status = dnk_generator_next(&reply->generator, &result, err);
    dnk_sized_write(piece, &result, sizeof result);
    return status;
}
