/* The part "file" is a saved sequence, less the checksum that it gets here. A sequence that refuses it must be as it
 * was, and one that takes it must go on. */
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fuzz/fuzz.h"

static bool restores(const char *path, dnk_sequence_options options) {
    static const int32_t tokens[] = {5, 6, 7};
    options.struct_size = sizeof options;
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(fuzz_model(), &options, &sequence, &test_error));
    assert_ok(dnk_sequence_append(sequence, tokens, 1, &test_error));
    const bool restored = fuzz_passed(dnk_sequence_restore(sequence, path, NULL, &test_error));
    if (restored) {
        const float *logits = NULL;
        fuzz_passed(dnk_sequence_logits(sequence, &logits, &test_error));
        fuzz_passed(dnk_sequence_append(sequence, tokens, 3, &test_error));
        assert_ok(dnk_sequence_rewind(sequence, dnk_sequence_length(sequence) / 2, &test_error));
        assert_ok(dnk_sequence_assign(sequence, tokens, 3, NULL, &test_error));
    } else {
        require(dnk_sequence_length(sequence) == 1 && dnk_sequence_tokens(sequence)[0] == tokens[0]);
    }
    dnk_sequence_destroy(sequence);
    return restored;
}

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    if (!parts.count) return false;
    dnk_buffer file = {0};
    fuzz_expand(&parts.items[0], &file);
    const uint64_t checksum = XXH3_64bits(dnk_buffer_str(&file).data, file.size);
    require(dnk_buffer_append(&file, &checksum, sizeof checksum));
    const dnk_path folder = folder_create(), path = folder_write(&folder, "saved", file.data, file.size);
    dnk_buffer_free(&file);

    char *data = NULL;
    size_t size = 0;
    bool used = false;
    if (fuzz_passed(dnk_saved_data(path.text, &data, &size, &test_error))) {
        used = restores(path.text, (dnk_sequence_options){.max_tokens = 12, .shift = true});
        restores(path.text, (dnk_sequence_options){.max_tokens = 8, .shift = size % 2 == 0});
    }
    dnk_free(data);
    folder_remove(&folder);
    return used;
}
