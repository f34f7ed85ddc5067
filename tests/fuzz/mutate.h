/* Changes that keep an input well formed, so that most of them get past Jansson and the lengths of protobuf. */
#ifndef DNK_TESTS_FUZZ_MUTATE_H
#define DNK_TESTS_FUZZ_MUTATE_H

#include "base/random.h"
#include "fuzz/fuzz.h"

/* Each appends a changed copy of `part` to `out`. False if the part is not of its format. */
bool fuzz_mutate_json(dnk_bytes part, dnk_random *random, dnk_buffer *out);
bool fuzz_mutate_protobuf(dnk_bytes part, dnk_random *random, dnk_buffer *out);

/* Appends a copy that libFuzzer has changed. */
void fuzz_mutate_bytes(dnk_bytes part, dnk_buffer *out);

/* A word of the dictionary, or a number that is near `number` or at some limit. */
const char *fuzz_word(dnk_random *random);
int64_t fuzz_number(int64_t number, dnk_random *random);

static inline size_t fuzz_below(dnk_random *random, size_t count) {
    return (size_t)(dnk_random_next(random) % count);
}

#endif
