#include "generate/generator.h"

/* Whether what follows `token` starts a new text, rather than continuing a line of it. */
static bool ends_text(const dnk_vocabulary *vocabulary, int32_t token) {
    if (dnk_vocabulary_is_special(vocabulary, token)) return true;
    const dnk_str piece = dnk_vocabulary_piece(vocabulary, token);
    if (piece.size == 0) return false;
    const char last = piece.data[piece.size - 1];
    return last == ' ' || (last >= '\t' && last <= '\r');
}

dnk_status dnk_generator_init(dnk_generator *generator, dnk_history *history, dnk_draft draft, dnk_lexicon lexicon,
                              const dnk_outline *outline, const dnk_reply_options *options, dnk_error *err) {
    *generator = (dnk_generator){.history = history,
                                 .lexicon = lexicon,
                                 .revision = history->revision,
                                 .max_tokens = options->max_tokens,
                                 .pending = -1};
    if (history->length == 0) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the prompt is empty: a reply needs at least one token to continue");
    }
    generator->drops_space = dnk_vocabulary_strips_first_space(lexicon.vocabulary) &&
                             ends_text(lexicon.vocabulary, history->tokens[history->length - 1]);
    DNK_TRY(dnk_picker_init(&generator->picker, history->program->vocabulary, lexicon, outline, options, err));
    DNK_TRY(dnk_speculator_init(&generator->speculator, history, draft, options, err));
    return dnk_text_stream_create(options->stop, options->stop_count, dnk_vocabulary_longest_piece(lexicon.vocabulary),
                                  &generator->stream, err);
}

void dnk_generator_free(dnk_generator *generator) {
    dnk_picker_free(&generator->picker);
    dnk_speculator_free(&generator->speculator);
    dnk_text_stream_destroy(generator->stream);
    *generator = (dnk_generator){0};
}

/* A failure leaves the generator ready to try again. */
static dnk_status sample(dnk_generator *generator, int32_t *out_token, dnk_error *err) {
    dnk_history *history = generator->history;
    if (history->revision != generator->revision) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the sequence was changed during the reply; create a new reply");
    }
    DNK_TRY(dnk_history_poll_cancel(history, err));
    if (generator->pending >= 0) {
        const size_t later = generator->max_tokens ? generator->max_tokens - generator->generated - 1 : SIZE_MAX;
        const dnk_status status =
            dnk_speculator_append(&generator->speculator, generator->pending, later, generator->picker.sampler, err);
        generator->revision = history->revision; /* An append that fails may still have shifted. */
        DNK_TRY(status);
        generator->pending = -1;
    }
    const float *logits = NULL;
    DNK_TRY(dnk_history_logits(history, &logits, err));
    DNK_TRY(dnk_picker_pick(&generator->picker, logits, out_token, err));
    dnk_speculator_observe(&generator->speculator, *out_token);
    return DNK_OK;
}

/* Why the reply ends with `token`, stop strings aside. */
static dnk_finish finish_at(const dnk_generator *generator, int32_t token) {
    for (size_t i = 0; i < generator->lexicon.end_count; i++) {
        if (generator->lexicon.end_ids[i] == token) return DNK_FINISH_STOP;
    }
    if (generator->generated == generator->max_tokens) return DNK_FINISH_LENGTH;
    const dnk_history *history = generator->history;
    return history->length == history->capacity && !history->shifting.stride ? DNK_FINISH_CONTEXT : DNK_FINISH_NONE;
}

static bool is_marker(const dnk_generator *generator, dnk_str spelling) {
    for (const char *at = generator->markers; at && *at && spelling.size; at++) {
        if (strnlen(at, spelling.size) == spelling.size && memcmp(at, spelling.data, spelling.size) == 0) return true;
    }
    return false;
}

static dnk_str take_bytes(dnk_generator *generator, int32_t token) {
    const dnk_str piece = dnk_vocabulary_piece(generator->lexicon.vocabulary, token);
    if (dnk_vocabulary_is_special(generator->lexicon.vocabulary, token)) {
        return is_marker(generator, piece) ? piece : dnk_str_of("");
    }
    if (!generator->drops_space || piece.size == 0) return piece;
    generator->drops_space = false;
    return piece.data[0] == ' ' ? (dnk_str){piece.data + 1, piece.size - 1} : piece;
}

dnk_status dnk_generator_next(dnk_generator *generator, dnk_piece *piece, dnk_error *err) {
    *piece = (dnk_piece){
        .struct_size = sizeof *piece, .token = -1, .finish = generator->finish, .text = "", .reasoning = ""};
    if (generator->finish != DNK_FINISH_NONE) return DNK_OK;
    DNK_TRY(sample(generator, &piece->token, err));
    generator->pending = piece->token;
    generator->generated++;
    const dnk_logprobs *logprobs = &generator->picker.logprobs;
    piece->logprob = logprobs->picked;
    piece->top = logprobs->top;
    piece->top_count = logprobs->top_count;

    const dnk_finish finish = finish_at(generator, piece->token);
    const dnk_str bytes = finish == DNK_FINISH_STOP ? dnk_str_of("") : take_bytes(generator, piece->token);
    dnk_str text;
    const bool stopped = dnk_text_stream_push(generator->stream, bytes, finish != DNK_FINISH_NONE, &text);
    piece->finish = generator->finish = stopped ? DNK_FINISH_STOP : finish;
    piece->text = text.data;
    piece->size = text.size;
    return DNK_OK;
}
