/* A conversation on the terminal. */
#ifndef DNK_CLI_CHAT_H
#define DNK_CLI_CHAT_H

#include "cli/speaker.h"

/* Returns when the user leaves. Handles SIGINT meanwhile. `system` may be NULL. */
dnk_status dnk_cli_chat(dnk_cli_speaker *speaker, const char *system, dnk_error *err);

#endif
