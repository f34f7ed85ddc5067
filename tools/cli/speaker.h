/* Answers prompts with one model, and keeps count of its speed. */
#ifndef DNK_CLI_SPEAKER_H
#define DNK_CLI_SPEAKER_H

#include <jansson.h>

#include "cli/conversation.h"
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
    dnk_cli_model draft; /* Zeroed unless a draft model guesses. */
    const dnk_tokenizer *tokenizer;
    dnk_cli_conversation talk;
    dnk_reply_options sampling; /* The seed moves on with each answer. */
    bool streams;               /* Whether text goes to standard output as it comes. */
    dnk_cli_tally prefill;      /* Over all answers. Tokens that the cache held already do not count. */
    dnk_cli_tally decode;
    uint64_t guessed; /* Over all answers. */
    uint64_t accepted;
    size_t dropped; /* By shifts, as of the last answer. */
} dnk_cli_speaker;

/* If the model shifts, makes it keep what opens the chat: its system message, or what the template puts there. */
dnk_status dnk_cli_speaker_keep_system(dnk_cli_speaker *speaker, dnk_error *err);

/* Restores the sequence from the file that the conversation was read from. */
dnk_status dnk_cli_speaker_resume(dnk_cli_speaker *speaker, const char *path, dnk_error *err);

typedef struct dnk_cli_answer {
    dnk_cli_text text;
    json_t *tokens; /* The generated ids. */
    size_t prompt_tokens;
    size_t reused_tokens; /* Those of the prompt that did not run. */
    dnk_finish finish;    /* DNK_FINISH_NONE if the sequence was cancelled. */
} dnk_cli_answer;

/* One answers a message, and the conversation gains both or neither. The other adds to the sequence's text, and
 * continues it. Cancelling the sequence is no failure: it ends the answer early. Release the answer whatever the
 * status. */
dnk_status dnk_cli_speaker_answer(dnk_cli_speaker *speaker, const char *message, dnk_cli_answer *out, dnk_error *err);
dnk_status dnk_cli_speaker_continue(dnk_cli_speaker *speaker, const char *text, dnk_cli_answer *out, dnk_error *err);
void dnk_cli_answer_release(dnk_cli_answer *answer);

/* One line on standard error: the device, the weights, both speeds and how guesses fared. */
void dnk_cli_speaker_report(const dnk_cli_speaker *speaker);

#endif
