/* Text to tokens and back.
 *
 * A tokenizer's files are parsed once, into an image: flat tables that are used where they lie, in a buffer or in a
 * mapped .dnk file. */
#ifndef DNK_TOKENIZER_VOCABULARY_H
#define DNK_TOKENIZER_VOCABULARY_H

#include "base/buffer.h"
#include "formats/gguf.h"
#include "formats/json.h"

typedef struct dnk_vocabulary dnk_vocabulary; /* Immutable; threads may share it. */

/* Writes the image of the tokenizer in a model's folder or GGUF file. DNK_NOT_FOUND if there is none. The object
 * `implied` gains what the tokenizer itself says of chats, under the keys that configuration files use for it:
 * chat_template, eos_token_id, bos_token and the like. */
dnk_status dnk_vocabulary_compile(const char *folder, dnk_buffer *image, json_t *implied, dnk_error *err);
dnk_status dnk_vocabulary_compile_gguf(const dnk_gguf *file, dnk_buffer *image, json_t *implied, dnk_error *err);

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

/* A growable list of token ids. A zeroed one is empty; release `items` with free. */
typedef struct dnk_ids {
    int32_t *items;
    size_t count;
    size_t capacity;
    size_t context; /* Unless it is 0, encoding more ids than this gives DNK_CONTEXT_FULL. */
} dnk_ids;

enum { DNK_TEXT_BYTES = 256 << 20 }; /* The longest text that is encoded. */

/* Appends the tokens of `text`. `flags` are those of dnk_tokenizer_encode. `disguised` is NULL, or a copy of the text,
 * as long as it, with some characters changed by dnk_vocabulary_disguise: no special token includes one of those. */
dnk_status dnk_vocabulary_encode(const dnk_vocabulary *vocabulary, dnk_str text, const char *disguised, uint32_t flags,
                                 dnk_ids *ids, dnk_error *err);

/* Appends the text of `ids`, special tokens included, as valid UTF-8. Unknown ids add nothing. */
dnk_status dnk_vocabulary_decode(const dnk_vocabulary *vocabulary, const int32_t *ids, size_t count, dnk_buffer *text,
                                 dnk_error *err);

/* The id of the token that the tokenizer's files spell this way, or -1. */
int32_t dnk_vocabulary_find(const dnk_vocabulary *vocabulary, dnk_str spelling);

/* Changes one byte of each special token that valid UTF-8 `text` spells, and says whether there was any. The text
 * stays valid. If it is `continued` by other text, an unfinished special token at its end counts too. */
bool dnk_vocabulary_disguise(const dnk_vocabulary *vocabulary, char *text, size_t size, bool continued);

/* What dnk_vocabulary_disguise turns a byte into. */
char dnk_disguised_byte(char byte);

#endif
