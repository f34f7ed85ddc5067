/* A tokenizer as its files describe it, whatever their format. Readers fill one in, and dnk_image_build checks
 * that it is consistent. All text in it is valid UTF-8. */
#ifndef DNK_TOKENIZER_SOURCE_H
#define DNK_TOKENIZER_SOURCE_H

#include "base/arena.h"
#include "formats/gguf.h"
#include "formats/json.h"
#include "tokenizer/image.h"

enum { DNK_TOKENIZER_FILE_BYTES = 256 << 20 }; /* The limit for a file that lists tokens or merges. */

typedef struct dnk_source_token {
    dnk_str spelling;
    uint32_t id;
    /* In a scored vocabulary: */
    uint32_t flags; /* DNK_TOKEN_SCORED, DNK_TOKEN_DEFINED and DNK_TOKEN_UNUSED */
    float score;
} dnk_source_token;

/* The types of SentencePiece's pieces, which GGUF numbers alike. */
enum {
    DNK_PIECE_NORMAL = 1,
    DNK_PIECE_UNKNOWN,
    DNK_PIECE_CONTROL,
    DNK_PIECE_DEFINED,
    DNK_PIECE_UNUSED,
    DNK_PIECE_BYTE
};

typedef struct dnk_source_merge {
    dnk_str left, right;
} dnk_source_merge;

/* Matched in the text before the merges. Unless it is `numbered`, it has the id of the token spelled like it, or else
 * the next free one. */
typedef struct dnk_source_added {
    dnk_str spelling;
    uint32_t flags; /* DNK_ADDED_* */
    bool numbered;
    uint32_t id;
} dnk_source_added;

typedef struct dnk_source_steps {
    dnk_text_step items[DNK_MAX_STEPS];
    size_t count;
} dnk_source_steps;

/* How a token's spelling becomes bytes, after the decoder's steps. */
typedef enum dnk_decoding {
    DNK_DECODING_VERBATIM,
    DNK_DECODING_BYTE_LEVEL,
    DNK_DECODING_BYTE_FALLBACK /* <0x41> is the byte 0x41. */
} dnk_decoding;

/* Starts zeroed. Its strings and arrays are static, lie in `arena`, which is all there is to free, or are borrowed from
 * a GGUF file. */
typedef struct dnk_tokenizer_source {
    dnk_arena arena;
    uint32_t flags; /* DNK_IMAGE_* */
    dnk_source_token *tokens;
    size_t token_count;
    dnk_source_merge *merges; /* Best first. */
    size_t merge_count;
    bool first_merge_counts; /* Of one that is listed twice; otherwise the last does. */
    bool scored;             /* It has no merges. */
    uint32_t scoring;        /* DNK_SCORING_* */
    dnk_character_map map;
    dnk_source_added *added;
    size_t added_count;
    dnk_str unknown; /* Spells the token for unknown characters, under DNK_IMAGE_HAS_UNKNOWN. */

    dnk_source_steps steps; /* The normalizer's, which do not split, then the pre-tokenizer's. */
    size_t normalizer_count;
    dnk_source_steps decoder; /* Rewrite each token on its own. */
    dnk_decoding decoding;

    uint32_t frame[DNK_MAX_FRAME]; /* What DNK_ENCODE_ADD_SPECIAL adds: `frame_before` ids, the text, the others. */
    dnk_str frame_spellings[DNK_MAX_FRAME]; /* Each that is not empty stands for its id. */
    size_t frame_count;
    size_t frame_before;
} dnk_tokenizer_source;

/* Reads FOLDER/tokenizer.json. DNK_NOT_FOUND if it is absent. */
dnk_status dnk_source_read_json(const char *folder, dnk_tokenizer_source *source, dnk_error *err);

/* Reads the tokens of FOLDER/vocab.json, and nothing else. */
dnk_status dnk_source_read_vocab(const char *folder, dnk_tokenizer_source *source, dnk_error *err);

/* Reads the merges of merges.txt, or the tokens of a tiktoken file. The source borrows from `text`. */
dnk_status dnk_source_read_merges(dnk_str text, dnk_tokenizer_source *source, dnk_error *err);
bool dnk_is_tiktoken(dnk_str text);
dnk_status dnk_source_read_tiktoken(dnk_str text, dnk_tokenizer_source *source, dnk_error *err);

/* False unless the line is two tokens with one space between. */
bool dnk_source_split_merge(dnk_str line, dnk_source_merge *out);

/* The next three add to `implied`, which dnk_vocabulary_compile describes. The first two borrow from their file. */
dnk_status dnk_source_read_sentencepiece(dnk_bytes file, dnk_tokenizer_source *source, json_t *implied, dnk_error *err);
dnk_status dnk_source_read_gguf(const dnk_gguf *file, dnk_tokenizer_source *source, json_t *implied, dnk_error *err);

/* Reads whichever tokenizer a model's folder has, with its configuration. *out_name is that of its main file. */
dnk_status dnk_source_read_folder(const char *path, dnk_tokenizer_source *source, json_t *implied,
                                  const char **out_name, dnk_error *err);

/* Adds the tokens that transformers would from `config`, which is tokenizer_config.json. `listed` is NULL beside a
 * tokenizer.json, where the stated ids only give an order. Otherwise they count, and it is added_tokens.json. */
dnk_status dnk_source_add_configured(json_t *config, json_t *listed, dnk_tokenizer_source *source, dnk_error *err);

/* Sets the options of a scored vocabulary that SentencePiece made, and the decoder that goes with them. */
void dnk_source_use_pieces(dnk_tokenizer_source *source, uint32_t scoring);

/* Appends a token to the frame, before the text or after it. Those before come first. */
void dnk_source_frame(dnk_tokenizer_source *source, dnk_str spelling, bool before);

/* Makes room for `more` added tokens. */
dnk_status dnk_source_reserve_added(dnk_tokenizer_source *source, size_t more, dnk_error *err);

/* Sets a string in `implied`. */
dnk_status dnk_imply(json_t *implied, const char *key, dnk_str text, dnk_error *err);

/* DNK_LIMIT_EXCEEDED, naming `what`, if the count is over its limit. */
dnk_status dnk_source_check_count(const char *what, uint64_t count, size_t limit, dnk_error *err);

/* Replaces the contents of `image`. */
dnk_status dnk_image_build(const dnk_tokenizer_source *source, dnk_buffer *image, dnk_error *err);

#endif
