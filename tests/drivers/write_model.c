/* Usage: write_model [PIECE...]
 *
 * Writes a tiny model under $TMPDIR, and prints its folder. It says the pieces in a loop, as scripted_model.h tells.
 * With none it has seeded weights, and its greedy replies do not end. */
#include <stdio.h>

#include "support/scripted_model.h"
#include "support/tiny_model.h"

int main(int argc, char **argv) {
    const dnk_path folder = argc > 1 ? scripted_model_create((tiny_tokenizer){.pieces = (const char **)argv + 1})
                                     : tiny_model_create((tiny_model){.endless = true});
    fputs(folder.text, stdout);
    return 0;
}
