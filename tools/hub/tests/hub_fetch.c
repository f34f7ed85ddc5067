/* Usage: hub_fetch id|model|tokenizer ID
 * Prints whether ID is an id, or the path of its model. SIGINT cancels. */
#include "hub.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static atomic_bool interrupted;

static void on_interrupt(int number) {
    (void)number;
    interrupted = true;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    if (strcmp(argv[1], "id") == 0) return puts(dnk_hub_is_id(argv[2]) ? "yes" : "no") < 0;

    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    const dnk_hub_options options = {
        .files = strcmp(argv[1], "tokenizer") == 0 ? DNK_HUB_TOKENIZER : DNK_HUB_MODEL,
        .progress = stderr,
        .cancel = &interrupted,
    };
    char *folder = NULL;
    dnk_error err;
    if (dnk_hub_fetch(argv[2], &options, &folder, &err) != DNK_OK) {
        fprintf(stderr, "error: %s\n", err.message);
        return 1;
    }
    puts(folder);
    free(folder);
    return 0;
}
