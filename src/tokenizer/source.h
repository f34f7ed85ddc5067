/* A BPE tokenizer as its files describe it, whatever their format. Readers fill one in, and dnk_image_build checks
 * that it is consistent. All text in it is valid UTF-8. */
#ifndef DNK_TOKENIZER_SOURCE_H
#define DNK_TOKENIZER_SOURCE_H

#include "base/arena.h"
#include "tokenizer/image.h"

typedef struct dnk_source_token {
    dnk_str spelling;
    uint32_t id;
} dnk_source_token;

typedef struct dnk_source_merge {
    dnk_str left, right;
} dnk_source_merge;

/* Matched in the text before the merges. It has the id of the token spelled like it, or else the next free one. */
typedef struct dnk_source_added {
    dnk_str spelling;
    uint32_t flags; /* DNK_ADDED_* */
} dnk_source_added;

typedef struct dnk_source_steps {
    dnk_step items[DNK_MAX_STEPS];
    size_t count;
} dnk_source_steps;

/* How a token's spelling becomes bytes, after the decoder's steps. */
typedef enum dnk_decoding {
    DNK_DECODING_VERBATIM,
    DNK_DECODING_BYTE_LEVEL,
    DNK_DECODING_BYTE_FALLBACK /* <0x41> is the byte 0x41. */
} dnk_decoding;

/* Starts zeroed. Its strings and arrays are static or lie in `arena`, which is all there is to free. */
typedef struct dnk_tokenizer_source {
    dnk_arena arena;
    uint32_t flags; /* DNK_IMAGE_* */
    dnk_source_token *tokens;
    size_t token_count;
    dnk_source_merge *merges; /* Best first. */
    size_t merge_count;
    dnk_source_added *added;
    size_t added_count;
    dnk_str unknown; /* Spells the token for unknown characters, under DNK_IMAGE_HAS_UNKNOWN. */

    dnk_source_steps steps; /* The normalizer's, which do not split, then the pre-tokenizer's. */
    size_t normalizer_count;
    dnk_source_steps decoder; /* Rewrite each token on its own. */
    dnk_decoding decoding;

    uint32_t frame[DNK_MAX_FRAME]; /* What DNK_ENCODE_ADD_SPECIAL adds: `frame_before` ids, the text, the others. */
    size_t frame_count;
    size_t frame_before;
} dnk_tokenizer_source;

/* Reads FOLDER/tokenizer.json. DNK_NOT_FOUND if it is absent. */
dnk_status dnk_source_read_json(const char *folder, dnk_tokenizer_source *source, dnk_error *err);

/* Then adds the tokens that transformers would from FOLDER/tokenizer_config.json, which may be absent. */
dnk_status dnk_source_read_config(const char *folder, dnk_tokenizer_source *source, dnk_error *err);

/* DNK_LIMIT_EXCEEDED, naming `what`, if the count is over its limit. */
dnk_status dnk_source_check_count(const char *what, uint64_t count, size_t limit, dnk_error *err);

/* Replaces the contents of `image`. */
dnk_status dnk_image_build(const dnk_tokenizer_source *source, dnk_buffer *image, dnk_error *err);

#endif
