#include "cli/chat.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cli/console.h"
#include "cli/editor.h"

/* What Ctrl-C cancels. It is a global because a signal handler takes no user data. */
static _Atomic(dnk_sequence *) interruptible;

static void interrupt(int signal_number) {
    (void)signal_number;
    dnk_sequence *sequence = atomic_load(&interruptible);
    if (sequence) dnk_sequence_cancel(sequence);
}

/* Whether another message could succeed where this one failed. */
static bool blames_message(dnk_status status) {
    return status == DNK_CONTEXT_FULL || status == DNK_TEMPLATE_ERROR || status == DNK_INVALID_ARGUMENT ||
           status == DNK_LIMIT_EXCEEDED;
}

typedef struct session {
    dnk_cli_speaker *speaker;
    const char *path; /* Of the file that follows the conversation, or NULL. */
    bool unsaved;
} session;

/* A full disk must not end the chat, which may yet be saved later. */
static void save(session *chat) {
    dnk_error cause;
    const dnk_cli_speaker *speaker = chat->speaker;
    chat->unsaved =
        chat->path && dnk_cli_conversation_save(&speaker->talk, speaker->model.sequence, chat->path, &cause) != DNK_OK;
    if (chat->unsaved) dnk_cli_note("dunnock: %s\nThe conversation is not saved.", cause.message);
}

static dnk_status take_turn(session *chat, const char *message, dnk_error *err) {
    /* Withdraws a Ctrl-C that came too late for the last answer. */
    dnk_sequence *sequence = chat->speaker->model.sequence;
    DNK_CLI_TRY(dnk_sequence_rewind(sequence, dnk_sequence_length(sequence), err));

    dnk_cli_answer answer;
    const dnk_status status = dnk_cli_speaker_answer(chat->speaker, message, &answer, err);
    dnk_cli_answer_release(&answer);
    if (status == DNK_OK) save(chat);
    if (!blames_message(status)) return status;
    dnk_cli_note("dunnock: %s\nThat message was left out. The conversation goes on; /clear starts a new one.",
                 err->message);
    return DNK_OK;
}

static dnk_status forget(session *chat, dnk_error *err) {
    dnk_cli_conversation *talk = &chat->speaker->talk;
    dnk_cli_conversation_keep_first(talk, dnk_cli_conversation_system(talk) ? 1 : 0);
    talk->has_next = false;
    if (chat->path) DNK_CLI_TRY(dnk_sequence_rewind(chat->speaker->model.sequence, 0, err));
    save(chat);
    dnk_cli_note("The conversation is forgotten.");
    return DNK_OK;
}

static dnk_status converse(session *chat, dnk_cli_editor *editor, dnk_error *err) {
    dnk_status status = DNK_OK;
    for (bool leaving = false; status == DNK_OK && !leaving;) {
        dnk_cli_text message;
        DNK_CLI_TRY(dnk_cli_editor_read(editor, &message, err));
        if (!message.data || strcmp(message.data, "/exit") == 0) {
            leaving = true;
        } else if (strcmp(message.data, "/clear") == 0) {
            status = forget(chat, err);
        } else if (message.size > 0) {
            status = take_turn(chat, message.data, err);
        }
        free(message.data);
    }
    if (status != DNK_OK || !chat->unsaved) return status;
    return dnk_cli_conversation_save(&chat->speaker->talk, chat->speaker->model.sequence, chat->path, err);
}

dnk_status dnk_cli_chat(dnk_cli_speaker *speaker, const char *save_path, dnk_error *err) {
    /* SA_RESTART keeps Ctrl-C from failing a write. libedit has its own handler in place while it reads. */
    const struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART};
    struct sigaction previous;
    atomic_store(&interruptible, speaker->model.sequence);
    sigaction(SIGINT, &action, &previous);

    session chat = {.speaker = speaker, .path = save_path};
    dnk_cli_editor *editor = NULL;
    dnk_status status = dnk_cli_editor_create(&editor, err);
    if (status == DNK_OK) {
        dnk_cli_note("Ctrl-C stops an answer, Ctrl-D leaves, /clear starts anew. End a line with \\ to add another.");
        status = converse(&chat, editor, err);
    }
    dnk_cli_editor_destroy(editor);

    sigaction(SIGINT, &previous, NULL);
    atomic_store(&interruptible, NULL);
    return status;
}
