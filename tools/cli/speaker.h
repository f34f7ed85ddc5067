/* Answers prompts with one model, and keeps count of its speed. */
#ifndef DNK_CLI_SPEAKER_H
#define DNK_CLI_SPEAKER_H

#include <jansson.h>

#include "cli/input.h"
#include "cli/model.h"

typedef struct dnk_cli_tally {
    size_t tokens;
    double seconds;
} dnk_cli_tally;

/* Tokens a second; NaN if there were none. */
double dnk_cli_tally_rate(dnk_cli_tally tally);

typedef struct dnk_cli_speaker {
    dnk_cli_model model;
    const dnk_tokenizer *tokenizer;
    dnk_reply_options sampling; /* The seed moves on with each answer. */
    bool streams;               /* Whether text goes to standard output as it comes. */
    dnk_cli_tally prefill;      /* Over all answers. Tokens that the cache held already do not count. */
    dnk_cli_tally decode;
    size_t dropped; /* By shifts, as of the last answer. */
} dnk_cli_speaker;

/* If the model shifts, makes it keep what opens a chat: `system` or, if that is NULL, what the template puts there. */
dnk_status dnk_cli_speaker_keep_system(dnk_cli_speaker *speaker, const char *system, dnk_error *err);

typedef struct dnk_cli_answer {
    dnk_cli_text text;
    json_t *tokens; /* The generated ids. */
    size_t prompt_tokens;
    dnk_finish finish; /* DNK_FINISH_NONE if the sequence was cancelled. */
} dnk_cli_answer;

/* Each answers a conversation, or continues a text. Cancelling the sequence is no failure: it ends the answer early.
 * Release the answer whatever the status. */
dnk_status dnk_cli_speaker_answer(dnk_cli_speaker *speaker, const dnk_message *messages, size_t count,
                                  dnk_cli_answer *out, dnk_error *err);
dnk_status dnk_cli_speaker_continue(dnk_cli_speaker *speaker, const char *text, dnk_cli_answer *out, dnk_error *err);
void dnk_cli_answer_release(dnk_cli_answer *answer);

/* One line on standard error: the device, the weights and both speeds. */
void dnk_cli_speaker_report(const dnk_cli_speaker *speaker);

#endif
