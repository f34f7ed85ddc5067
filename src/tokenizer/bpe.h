/* Byte-pair encoding of one word, in n log n time. A pair merges if the merges list it or, in a scored vocabulary, if
 * it spells a token. */
#ifndef DNK_TOKENIZER_BPE_H
#define DNK_TOKENIZER_BPE_H

#include "tokenizer/image.h"

/* Working memory that is kept from word to word. Starts zeroed. */
typedef struct dnk_bpe {
    struct dnk_bpe_symbol *symbols;
    size_t symbol_count, symbol_capacity;
    uint64_t *queue; /* A min-heap of rank << 32 | position. */
    size_t queue_count, queue_capacity;
    dnk_str word;
} dnk_bpe;

/* Appends the tokens of `word`, which is valid UTF-8 and shorter than 2 GiB. */
dnk_status dnk_bpe_encode(dnk_bpe *bpe, const dnk_vocabulary *vocabulary, dnk_str word, dnk_ids *ids, dnk_error *err);
void dnk_bpe_free(dnk_bpe *bpe);

/* A count of tokens that the word is sure to reach, under BPE or Unigram. The search ends once it is `enough`. */
size_t dnk_word_least_tokens(const dnk_vocabulary *vocabulary, dnk_str word, size_t enough);

dnk_status dnk_ids_append(dnk_ids *ids, int32_t id, dnk_error *err);

/* For a scored vocabulary: appends the byte tokens of a character that has no token, or else the unknown token, which
 * stands for a whole run of such characters. `start` is the count of ids when the word began. */
dnk_status dnk_ids_append_unknown(dnk_ids *ids, size_t start, const dnk_vocabulary *vocabulary, dnk_str character,
                                  dnk_error *err);

#endif
