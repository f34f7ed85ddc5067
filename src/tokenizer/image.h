/* The layout of a vocabulary image, and an open vocabulary's view of it.
 *
 *     header | tokens | slots | merges | three sets of added tokens | steps | frame | text | scoring
 *
 * Tables follow each other without gaps, and all but the text are made of little-endian 32-bit words. Only a
 * vocabulary that is scored, in place of having merges, has the last one; its text is then padded to whole words.
 *
 *     scoring: dnk_image_scoring | a score for each token | pieces | the character map's trie | its replacements */
#ifndef DNK_TOKENIZER_IMAGE_H
#define DNK_TOKENIZER_IMAGE_H

#include "tokenizer/step.h"
#include "tokenizer/vocabulary.h"

enum {
    DNK_IMAGE_MAGIC = 0x564B4E44, /* "DNKV" */
    DNK_IMAGE_VERSION = 1,
    DNK_IMAGE_SCORED_VERSION = 2, /* Of an image that has the scoring table. */
    DNK_MAX_TOKENS = 1 << 21,
    DNK_MAX_MERGES = 1 << 23,
    DNK_MAX_ADDED = 1 << 17,
    DNK_MAX_TOKEN_BYTES = 64 << 10,
    DNK_MAX_FRAME = 64
};

enum {
    DNK_IMAGE_BYTE_FALLBACK = 1 << 0, /* A character without a token becomes <0xNN> tokens. */
    DNK_IMAGE_HAS_UNKNOWN = 1 << 1,   /* Failing that, the unknown token; without one it is dropped. */
    DNK_IMAGE_FUSE_UNKNOWN = 1 << 2,
    DNK_IMAGE_IGNORE_MERGES = 1 << 3,     /* A word that is a token needs no merging. */
    DNK_IMAGE_STRIP_FIRST_SPACE = 1 << 4, /* Decoding drops one space from the start of the text. */
    DNK_IMAGE_STRIP_FIRST_TOKEN = 1 << 5  /* Decoding drops each space that a step put in the first token. */
};

typedef enum dnk_table {
    DNK_TABLE_TOKENS,
    DNK_TABLE_SLOTS,
    DNK_TABLE_MERGES,
    DNK_TABLE_ADDED, /* The first of DNK_ADDED_SETS. */
    DNK_TABLE_STEPS = DNK_TABLE_ADDED + 3,
    DNK_TABLE_FRAME,
    DNK_TABLE_TEXT,
    DNK_TABLE_SCORING,
    DNK_TABLES
} dnk_table;

typedef struct dnk_image_header {
    uint32_t magic;
    uint32_t version;
    uint64_t checksum; /* Of all that follows it. */
    uint32_t flags;
    int32_t unknown; /* -1 if the vocabulary lacks it. */
    uint32_t normalizer_count;
    uint32_t frame_before;
    uint32_t counts[DNK_TABLES];
} dnk_image_header;

typedef struct dnk_image_span {
    uint32_t offset, size; /* In the text table. */
} dnk_image_span;

enum {
    DNK_TOKEN_KNOWN = 1 << 0, /* Ids may have gaps. */
    DNK_TOKEN_SPECIAL = 1 << 1,
    DNK_TOKEN_BYTE = 1 << 2,
    DNK_TOKEN_SPELLS_SPACE = 1 << 3, /* Its piece had a space before the decoder's steps. */
    /* In a scored vocabulary: */
    DNK_TOKEN_SCORED = 1 << 4,  /* Text may become this token by its score. Never a special token. */
    DNK_TOKEN_DEFINED = 1 << 5, /* User-defined: it is not normalized, and merges with nothing. */
    DNK_TOKEN_UNUSED = 1 << 6   /* Merges may pass through it, but not end there. */
};

typedef struct dnk_image_token {
    dnk_image_span spelling; /* What the merges see. */
    dnk_image_span piece;    /* What it decodes to. */
    uint32_t flags;
    uint32_t merges_end; /* Merges with this token on the left start where the previous token's end. */
} dnk_image_token;

/* Sorted by left token, then by right. */
typedef struct dnk_image_merge {
    uint32_t right, rank, result;
} dnk_image_merge;

enum {
    DNK_ADDED_SPECIAL = 1 << 0,
    DNK_ADDED_NORMALIZED = 1 << 1,
    DNK_ADDED_STRIP_LEFT = 1 << 2, /* Takes the white space before it along. */
    DNK_ADDED_STRIP_RIGHT = 1 << 3,
    DNK_ADDED_SINGLE_WORD = 1 << 4,
    DNK_ADDED_STRIP_ASCII = 1 << 5, /* What it takes on the right is only ASCII's white space. */
    DNK_ADDED_FOLLOWS = 1 << 6      /* Counts only straight after the first token of the frame. */
};

typedef enum dnk_added_set {
    DNK_ADDED_BEFORE,  /* Matched before the normalizer. */
    DNK_ADDED_AFTER,   /* Matched after it, and spelled as it leaves them. */
    DNK_ADDED_WRITTEN, /* All of them, as the files spell them. */
    DNK_ADDED_SETS
} dnk_added_set;

/* Sorted by spelling, which is never empty. Among the pieces, the flags are the token's. */
typedef struct dnk_image_added {
    dnk_image_span spelling;
    uint32_t id, flags;
} dnk_image_added;

typedef struct dnk_image_step {
    uint32_t kind, options;
    dnk_image_span pattern, content;
} dnk_image_step;

enum {
    DNK_SCORING_UNIGRAM = 1 << 0,     /* The best sum of scores wins. Otherwise the best pair is merged first. */
    DNK_SCORING_ADD_SPACE = 1 << 1,   /* Before each stretch of text between added tokens. */
    DNK_SCORING_FIRST_ONLY = 1 << 2,  /* Only to the stretch that starts the text. */
    DNK_SCORING_SPACE_AFTER = 1 << 3, /* After the stretch instead. */
    DNK_SCORING_SQUEEZE = 1 << 4,     /* Spaces at either end go, and a run of them becomes one. */
    DNK_SCORING_MARK_SPACES = 1 << 5  /* A space is spelled DNK_SPACE_MARK. */
};

#define DNK_SPACE_MARK "\xE2\x96\x81" /* U+2581 */

typedef struct dnk_image_scoring {
    uint32_t options;
    float unknown_score;
    uint32_t piece_count, trie_count, replacements_size;
} dnk_image_scoring;

/* SentencePiece's normalization rules. The trie is a Darts-clone double array from the bytes of some characters to an
 * offset in `replacements`, where each text ends in a NUL. Its indices are checked as they are used. */
typedef struct dnk_character_map {
    const uint32_t *trie;
    size_t trie_count;
    dnk_str replacements;
} dnk_character_map;

/* The validated tables. */
typedef struct dnk_image {
    dnk_image_header header;
    const dnk_image_token *tokens;
    const int32_t *slots; /* Ids by the hash of their spelling, or -1. A power of two of them, probed linearly. */
    const dnk_image_merge *merges;
    const dnk_image_added *added[DNK_ADDED_SETS];
    const dnk_image_step *steps;
    const uint32_t *frame;
    const char *text;
    /* If the vocabulary is scored: */
    dnk_image_scoring scoring;
    const float *scores;           /* NULL if it is not. */
    const dnk_image_added *pieces; /* The user-defined tokens and, for Unigram, all others that text may become. */
    dnk_character_map map;
} dnk_image;

enum { DNK_DIRECT_CHARACTERS = 0x144 }; /* Covers the byte-level alphabet. */

struct dnk_vocabulary {
    dnk_image image;
    dnk_text_step steps[DNK_MAX_STEPS];
    size_t longest_piece, longest_spelling;
    int32_t character_ids[DNK_DIRECT_CHARACTERS]; /* -1 where there is no token, here and below. */
    int32_t byte_ids[256];
    bool starts_added[DNK_ADDED_SETS][256]; /* By first byte. */
    bool starts_defined[256];
};

static inline dnk_str dnk_image_text(const dnk_image *image, dnk_image_span span) {
    return (dnk_str){image->text + span.offset, span.size};
}

size_t dnk_table_item_size(dnk_table table);
uint64_t dnk_image_checksum(dnk_bytes image);

/* The order of added tokens: by bytes, and a prefix first. */
int dnk_spelling_compare(dnk_str a, dnk_str b);

/* Whether the replacements are UTF-8 and the last one ends. */
bool dnk_character_map_is_sound(const dnk_character_map *map);

/* Checks every size and index, so that nothing that uses the tables has to. */
dnk_status dnk_image_read(dnk_bytes bytes, dnk_image *out, dnk_error *err);

/* The slot that holds the token with this spelling, or the free one where it belongs. */
size_t dnk_image_slot(const dnk_image *image, dnk_str spelling);

/* Like dnk_vocabulary_find, but blind to added tokens. */
int32_t dnk_image_find(const dnk_image *image, dnk_str spelling);

#endif
