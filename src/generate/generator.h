/* The loop of a reply: append the previous token, sample the next, turn it into text and decide whether to stop. */
#ifndef DNK_GENERATE_GENERATOR_H
#define DNK_GENERATE_GENERATOR_H

#include "generate/picker.h"
#include "generate/speculator.h"
#include "generate/text_stream.h"

typedef struct dnk_generator {
    dnk_history *history;
    dnk_lexicon lexicon;
    dnk_picker picker;
    dnk_speculator speculator;
    dnk_text_stream *stream;
    uint64_t revision; /* The history's, as this generator left it. */
    size_t max_tokens;
    size_t generated;
    int32_t pending; /* Generated but not yet in the history, or -1. */
    bool drops_space;
    const char *markers; /* Borrowed, or NULL. A special token that is spelled somewhere in this stays in the text. */
    dnk_finish finish;
} dnk_generator;

/* Borrows both histories. `outline` may be NULL. Call dnk_generator_free after a failure too. */
dnk_status dnk_generator_init(dnk_generator *generator, dnk_history *history, dnk_draft draft, dnk_lexicon lexicon,
                              const dnk_outline *outline, const dnk_reply_options *options, dnk_error *err);
void dnk_generator_free(dnk_generator *generator);

/* As dnk_reply_next. After a failure, and once the reply has ended, the piece has no token and no text. */
dnk_status dnk_generator_next(dnk_generator *generator, dnk_piece *piece, dnk_error *err);

#endif
