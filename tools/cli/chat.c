#include "cli/chat.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cli/console.h"
#include "cli/editor.h"

/* What Ctrl-C cancels. A signal handler takes no user data, so this is the program's one mutable global. */
static _Atomic(dnk_sequence *) interruptible;

static void interrupt(int signal_number) {
    (void)signal_number;
    dnk_sequence *sequence = atomic_load(&interruptible);
    if (sequence) dnk_sequence_cancel(sequence);
}

/* Owns the contents of its messages. */
typedef struct conversation {
    dnk_message *messages;
    size_t count;
} conversation;

static dnk_status add_message(conversation *talk, const char *role, const char *content, dnk_error *err) {
    dnk_message *grown = realloc(talk->messages, (talk->count + 1) * sizeof *grown);
    if (!grown) return dnk_cli_fail_memory(err);
    talk->messages = grown;
    const char *copy = strdup(content);
    if (!copy) return dnk_cli_fail_memory(err);
    talk->messages[talk->count++] = (dnk_message){.role = role, .content = copy};
    return DNK_OK;
}

static void keep_first(conversation *talk, size_t count) {
    while (talk->count > count) free((char *)talk->messages[--talk->count].content);
}

/* Whether another message could succeed where this one failed. */
static bool blames_message(dnk_status status) {
    return status == DNK_CONTEXT_FULL || status == DNK_TEMPLATE_ERROR || status == DNK_INVALID_ARGUMENT ||
           status == DNK_LIMIT_EXCEEDED;
}

/* The conversation gains the message and its answer, or neither. */
static dnk_status take_turn(dnk_cli_speaker *speaker, conversation *talk, const char *message, dnk_error *err) {
    /* Withdraws a Ctrl-C that came too late for the last answer. */
    dnk_sequence *sequence = speaker->model.sequence;
    DNK_CLI_TRY(dnk_sequence_rewind(sequence, dnk_sequence_length(sequence), err));
    DNK_CLI_TRY(add_message(talk, "user", message, err));

    dnk_cli_answer answer;
    dnk_status status = dnk_cli_speaker_answer(speaker, talk->messages, talk->count, &answer, err);
    if (status == DNK_OK && (answer.text.size > 0 || answer.finish != DNK_FINISH_NONE)) {
        status = add_message(talk, "assistant", answer.text.data, err);
    } else {
        keep_first(talk, talk->count - 1);
    }
    dnk_cli_answer_release(&answer);
    if (!blames_message(status)) return status;
    dnk_cli_note("dunnock: %s\nThat message was left out. The conversation goes on; /clear starts a new one.",
                 err->message);
    return DNK_OK;
}

static dnk_status converse(dnk_cli_speaker *speaker, dnk_cli_editor *editor, conversation *talk, dnk_error *err) {
    const size_t opening = talk->count;
    dnk_status status = DNK_OK;
    for (bool leaving = false; status == DNK_OK && !leaving;) {
        dnk_cli_text message;
        DNK_CLI_TRY(dnk_cli_editor_read(editor, &message, err));
        if (!message.data || strcmp(message.data, "/exit") == 0) {
            leaving = true;
        } else if (strcmp(message.data, "/clear") == 0) {
            keep_first(talk, opening);
            dnk_cli_note("The conversation is forgotten.");
        } else if (message.size > 0) {
            status = take_turn(speaker, talk, message.data, err);
        }
        free(message.data);
    }
    return status;
}

dnk_status dnk_cli_chat(dnk_cli_speaker *speaker, const char *system, dnk_error *err) {
    /* SA_RESTART keeps Ctrl-C from failing a write. libedit has its own handler in place while it reads. */
    const struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART};
    struct sigaction previous;
    atomic_store(&interruptible, speaker->model.sequence);
    sigaction(SIGINT, &action, &previous);

    conversation talk = {0};
    dnk_cli_editor *editor = NULL;
    dnk_status status = dnk_cli_editor_create(&editor, err);
    if (status == DNK_OK && system) status = add_message(&talk, "system", system, err);
    if (status == DNK_OK) {
        dnk_cli_note("Ctrl-C stops an answer, Ctrl-D leaves, /clear starts anew. End a line with \\ to add another.");
        status = converse(speaker, editor, &talk, err);
    }
    keep_first(&talk, 0);
    free(talk.messages);
    dnk_cli_editor_destroy(editor);

    sigaction(SIGINT, &previous, NULL);
    atomic_store(&interruptible, NULL);
    return status;
}
