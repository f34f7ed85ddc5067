/* What `run` has said so far, beyond its tokens, and the file in which --save keeps both. */
#ifndef DNK_CLI_CONVERSATION_H
#define DNK_CLI_CONVERSATION_H

#include "cli/error.h"

/* A zeroed one is empty. It owns the contents of its messages; a raw text has none. */
typedef struct dnk_cli_conversation {
    dnk_message *messages;
    size_t count;
    bool has_next; /* The last token of an answer is not in the sequence. A raw text goes on from it. */
    int32_t next;
} dnk_cli_conversation;

void dnk_cli_conversation_free(dnk_cli_conversation *talk);

/* `role` is not copied. */
dnk_status dnk_cli_conversation_add(dnk_cli_conversation *talk, const char *role, const char *content, dnk_error *err);
void dnk_cli_conversation_keep_first(dnk_cli_conversation *talk, size_t count);

/* The system message that opens it, or NULL. */
const char *dnk_cli_conversation_system(const dnk_cli_conversation *talk);

dnk_status dnk_cli_conversation_save(const dnk_cli_conversation *talk, const dnk_sequence *sequence, const char *path,
                                     dnk_error *err);

/* Fills an empty conversation from a saved sequence. Unless `raw`, that must have been a chat. Needs no model. */
dnk_status dnk_cli_conversation_read(dnk_cli_conversation *talk, const char *path, bool raw, dnk_error *err);

/* Refuses to save a raw text over the file that it resumes, if that would drop a chat's messages or an app's data. */
dnk_status dnk_cli_conversation_check_raw_save(const char *resume, const char *save, dnk_error *err);

#endif
