/* The parts are the files of a folder, and "text" is what gets encoded. */
#include <stdlib.h>

#include "fuzz/fuzz.h"

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    const dnk_path folder = fuzz_folder(&parts);
    char *text = fuzz_text(&parts, "text", NULL);
    dnk_tokenizer *tokenizer = NULL;
    const bool used =
        fuzz_passed(dnk_tokenizer_open(folder.text, &tokenizer, &test_error)) && fuzz_run_tokenizer(tokenizer, text);
    dnk_tokenizer_close(tokenizer);
    free(text);
    folder_remove(&folder);
    return used;
}
