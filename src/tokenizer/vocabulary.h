/* Text to tokens and back.
 *
 * A tokenizer's files are parsed once, into an image: flat tables that are used where they lie, in a buffer or in a
 * mapped .dnk file. */
#ifndef DNK_TOKENIZER_VOCABULARY_H
#define DNK_TOKENIZER_VOCABULARY_H

#include "base/buffer.h"

typedef struct dnk_vocabulary dnk_vocabulary; /* Immutable; threads may share it. */

/* Writes the image of the tokenizer in a model's folder. DNK_NOT_FOUND if the folder has none. */
dnk_status dnk_vocabulary_compile(const char *folder, dnk_buffer *image, dnk_error *err);

/* Validates `image`, which is aligned to 8 bytes and must outlive the vocabulary. */
dnk_status dnk_vocabulary_open(dnk_bytes image, dnk_vocabulary **out, dnk_error *err);
void dnk_vocabulary_close(dnk_vocabulary *vocabulary);

/* One more than the largest id. A model may have more logits than this. */
size_t dnk_vocabulary_size(const dnk_vocabulary *vocabulary);

/* The bytes that a token adds in the middle of a text: perhaps part of a character, and none for an unknown id. */
dnk_str dnk_vocabulary_piece(const dnk_vocabulary *vocabulary, int32_t id);
size_t dnk_vocabulary_longest_piece(const dnk_vocabulary *vocabulary);

/* Whether the token is a control token, such as BOS, which a reply's text leaves out. */
bool dnk_vocabulary_is_special(const dnk_vocabulary *vocabulary, int32_t id);

/* Whether decoding drops one space from the start of a text, as SentencePiece-style tokenizers do. */
bool dnk_vocabulary_strips_first_space(const dnk_vocabulary *vocabulary);

#endif
