/* Measures the GPU back end's techniques, each on and off, on a packed model. Prints Markdown. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/size.h"
#include "graph/decoder.h"
#include "techniques.h"

static const struct {
    const char *name;
    void (*run)(const setup *given);
} parts[] = {{"cache", compare_caches}, {"fusion", compare_fusion}, {"frames", compare_responsiveness}};

_Noreturn static void usage(void) {
    fputs("usage: gpu_techniques [-p PROMPT] [-n STEPS] [-d DEPTH] [-r ROUNDS] [-v VARIANT] [-c CACHE_DIR] MODEL.dnk\n"
          "                      [cache|fusion|frames]\n"
          "The defaults are -p 256 -n 16 -d 2048 -r 3, the best variant, no cache of programs, and every part.\n",
          stderr);
    exit(2);
}

static size_t count_of(const char *text, size_t most) {
    char *end = NULL;
    const unsigned long count = strtoul(text, &end, 10);
    if (*end || count < 1 || count > most) usage();
    return count;
}

int main(int argc, char **argv) {
    setup given = {.prompt = 256, .steps = 16, .depth = 2048, .rounds = 3};
    for (int flag = 0; (flag = getopt(argc, argv, "p:n:d:r:v:c:")) != -1;) {
        switch (flag) {
        case 'p': given.prompt = count_of(optarg, DNK_MAX_CONTEXT / 2); break;
        case 'n': given.steps = count_of(optarg, DNK_MAX_CONTEXT / 2); break;
        case 'd': given.depth = count_of(optarg, DNK_MAX_CONTEXT / 2); break;
        case 'r': given.rounds = count_of(optarg, MOST_ROUNDS); break;
        case 'v': given.variant = optarg; break;
        case 'c': given.cache_dir = optarg; break;
        default: usage();
        }
    }
    if (argc - optind < 1 || argc - optind > 2) usage();
    given.path = argv[optind];
    const char *only = argv[optind + 1];
    bool ran = false;
    for (size_t i = 0; i < DNK_COUNT_OF(parts); i++) {
        if (only && strcmp(only, parts[i].name) != 0) continue;
        parts[i].run(&given);
        fflush(stdout);
        ran = true;
    }
    if (!ran) usage();
    return 0;
}
