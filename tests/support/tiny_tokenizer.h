/* Writes a tokenizer without merges, so that each byte of a text is one token, and a small chat template. */
#ifndef DNK_TESTS_TINY_TOKENIZER_H
#define DNK_TESTS_TINY_TOKENIZER_H

#include "platform/file.h"

enum {
    /* The special tokens <unk> <s> </s> <|system|> <|user|> <|assistant|> <|end|> <|tool|> <|spare|> <|eot|> */
    TINY_BOS = 1,
    TINY_EOS = 2,
    TINY_FIRST_BYTE = 10, /* Byte b has the id TINY_FIRST_BYTE + b. */
    TINY_FIRST_PIECE = TINY_FIRST_BYTE + 256
};

typedef struct tiny_tokenizer {
    bool sentencepiece;        /* Byte fallback and a space before the text, instead of byte-level. */
    bool no_bos;               /* Neither the tokenizer nor the template adds <s>. */
    const char *eos;           /* NULL: </s>. */
    const char *const *pieces; /* Each gets a token, which encoding never yields, if it has none. NULL ends the list. */
} tiny_tokenizer;

/* Writes tokenizer.json and tokenizer_config.json. A chat is <s>, then <|ROLE|>CONTENT</s> for each message. */
void tiny_tokenizer_write(const dnk_path *folder, const tiny_tokenizer *options);

/* The id of a special token's name, of one byte or of one of `pieces`. */
int32_t tiny_tokenizer_id(const tiny_tokenizer *options, const char *piece);

/* One more than the largest id. */
size_t tiny_tokenizer_size(const tiny_tokenizer *options);

#endif
