/* The parts are the files of a folder: config.json, the weights, and perhaps an index of shards. */
#include "fuzz/fuzz.h"

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    const dnk_path folder = fuzz_folder(&parts);
    const bool used = fuzz_run_model(folder.text, input);
    folder_remove(&folder);
    return used;
}
