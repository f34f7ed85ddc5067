#ifndef DNK_TOKENIZER_BOUND_H
#define DNK_TOKENIZER_BOUND_H

#include "tokenizer/image.h"

/* A count of tokens that every text of this size reaches. It is 0 unless the vocabulary is byte-level BPE, with no
 * rule that can drop text. */
size_t dnk_text_least_tokens(const dnk_vocabulary *vocabulary, size_t size);

#endif
