/* Usage: write_seed OUTPUT MODEL WEIGHTS    packs a model into a .dnk file
 *        write_seed OUTPUT COUNT            saves a sequence of so many tokens of the targets' own model */
#include <stdlib.h>

#include "fuzz/fuzz.h"

int main(int argc, char **argv) {
    if (argc == 4) {
        const dnk_model_options options = {.struct_size = sizeof options, .threads = 1, .weights = argv[3]};
        assert_ok(dnk_model_convert(argv[2], &options, argv[1], &test_error));
        return 0;
    }
    if (argc != 3) return 2;
    const dnk_sequence_options options = {.struct_size = sizeof options, .max_tokens = 12, .shift = true};
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(fuzz_model(), &options, &sequence, &test_error));
    const long count = strtol(argv[2], NULL, 10);
    for (int32_t token = 0; token < count; token++) assert_ok(dnk_sequence_append(sequence, &token, 1, &test_error));
    if (count % 2) assert_ok(dnk_sequence_rewind(sequence, dnk_sequence_length(sequence) - 1, &test_error));
    assert_ok(dnk_sequence_save(sequence, argv[1], "data", 4, NULL, &test_error));
    dnk_sequence_destroy(sequence);
    return 0;
}
