/* A conversation on the terminal. */
#ifndef DNK_CLI_CHAT_H
#define DNK_CLI_CHAT_H

#include "cli/speaker.h"

/* Goes on with the speaker's conversation until the user leaves. It is saved after each change, unless `save_path` is
 * NULL. */
dnk_status dnk_cli_chat(dnk_cli_speaker *speaker, const char *save_path, dnk_error *err);

#endif
