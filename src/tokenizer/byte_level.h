/* The pre-tokenizers of byte-level vocabularies whose files only name them. Each is one row of a table. */
#ifndef DNK_TOKENIZER_BYTE_LEVEL_H
#define DNK_TOKENIZER_BYTE_LEVEL_H

#include "tokenizer/source.h"

#define DNK_GPT2_WORDS "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

enum { DNK_MAX_CUTS = 5 };

typedef struct dnk_byte_level {
    /* Each lists names, with spaces between, or is NULL. */
    const char *names;       /* GGUF's tokenizer.ggml.pre */
    const char *classes;     /* tokenizer_class, without "Fast" */
    const char *model_types; /* model_type, or GGUF's architecture */

    const char *cuts[DNK_MAX_CUTS]; /* Patterns, each of which cuts the pieces that the one before left. */
    bool whole_words;               /* A word that is a token needs no merging. */
    bool adds_bos;                  /* Unless the file says otherwise. */
    bool composes;                  /* Its class normalizes to NFC; llama.cpp does not. */
    const char *end;                /* Its class's eos_token. */
    const char *start;              /* Its class's bos_token. */
} dnk_byte_level;

/* NULL if no row has that name. */
const dnk_byte_level *dnk_byte_level_named(dnk_str name);
const dnk_byte_level *dnk_byte_level_of_class(dnk_str name);
const dnk_byte_level *dnk_byte_level_of_model(dnk_str name);

/* Appends the row's cuts and the spelling of bytes to the source's steps, and sets its decoder. */
void dnk_source_use_byte_level(dnk_tokenizer_source *source, const dnk_byte_level *row);

#endif
