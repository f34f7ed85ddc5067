/* SentencePiece's normalizer: the character map, and what becomes of spaces. */
#ifndef DNK_TOKENIZER_PIECE_TEXT_H
#define DNK_TOKENIZER_PIECE_TEXT_H

#include "tokenizer/image.h"

/* Replaces the contents of `out` with the fragment as a scored vocabulary spells it, which may be nothing.
 * DNK_LIMIT_EXCEEDED if that is longer than `room`. */
dnk_status dnk_piece_text_write(const dnk_vocabulary *vocabulary, dnk_fragment fragment, size_t room, dnk_buffer *out,
                                dnk_error *err);

#endif
