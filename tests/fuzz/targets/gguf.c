/* The parts are files, of which the first is opened: as a model or, failing that, for its vocabulary. */
#include "fuzz/fuzz.h"

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    if (!parts.count) return false;
    const dnk_path folder = fuzz_folder(&parts), path = folder_path(&folder, parts.items[0].name);
    bool used = fuzz_run_model(path.text, input);
    dnk_tokenizer *tokenizer = NULL;
    if (!used && fuzz_passed(dnk_tokenizer_open(path.text, &tokenizer, &test_error))) {
        used = fuzz_run_tokenizer(tokenizer, NULL);
    }
    dnk_tokenizer_close(tokenizer);
    folder_remove(&folder);
    return used;
}
