/* Usage: replay_TARGET FILE...
 *
 * Gives each file to a fuzz target, without libFuzzer. One whose name starts with "seed" must be accepted and used. */
#include <stdio.h>

#include "fuzz/fuzz.h"

int main(int argc, char **argv) {
    int status = argc < 2;
    for (int i = 1; i < argc; i++) {
        dnk_bytes input;
        assert_ok(dnk_file_map(argv[i], UINT64_MAX, &input, &test_error));
        fprintf(stderr, "%s: ", argv[i]);
        const bool used = fuzz_one(input);
        fputs(used ? "used\n" : "refused\n", stderr);
        status |= !used && strncmp(basename(argv[i]), "seed", strlen("seed")) == 0;
        dnk_file_unmap(input);
    }
    return status;
}
