/* The Unigram model: of all ways to cut a text into pieces, the one with the highest sum of scores. */
#ifndef DNK_TOKENIZER_UNIGRAM_H
#define DNK_TOKENIZER_UNIGRAM_H

#include "tokenizer/image.h"

/* Working memory that is kept from word to word. Starts zeroed. */
typedef struct dnk_unigram {
    struct dnk_unigram_path *paths;
    size_t capacity;
} dnk_unigram;

/* Appends the tokens of `word`, which is valid UTF-8 and shorter than 2 GiB. */
dnk_status dnk_unigram_encode(dnk_unigram *unigram, const dnk_vocabulary *vocabulary, dnk_str word, dnk_ids *ids,
                              dnk_error *err);
void dnk_unigram_free(dnk_unigram *unigram);

#endif
