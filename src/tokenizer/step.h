/* Text reaches the merges through a list of steps. Each normalizer and pre-tokenizer of a tokenizer's files becomes
 * one or more of these few kinds. The values are stored in images. */
#ifndef DNK_TOKENIZER_STEP_H
#define DNK_TOKENIZER_STEP_H

#include "tokenizer/pattern.h"

typedef enum dnk_text_step_kind {
    DNK_STEP_SPLIT,     /* Cuts at matches of `pattern`. All other kinds rewrite. */
    DNK_STEP_REPLACE,   /* Puts `content` in place of each match of `pattern`. */
    DNK_STEP_PREPEND,   /* Puts `content` before the text. */
    DNK_STEP_NORMALIZE, /* NFD, unless the options say more. */
    DNK_STEP_LOWERCASE,
    DNK_STEP_SPELL_BYTES, /* Writes each byte as its byte-level character. */
    DNK_STEP_KINDS
} dnk_text_step_kind;

enum {
    DNK_STEP_LITERAL = 1 << 0, /* `pattern` is plain text. */
    /* SPLIT: with none of these, each match and each gap is a piece. */
    DNK_STEP_INVERT = 1 << 1, /* Matches and gaps change roles. */
    DNK_STEP_REMOVE = 1 << 2,
    DNK_STEP_JOIN_PREVIOUS = 1 << 3,
    DNK_STEP_JOIN_NEXT = 1 << 4,
    DNK_STEP_JOIN_ALIKE = 1 << 5,
    /* PREPEND */
    DNK_STEP_IF_ABSENT = 1 << 6,
    DNK_STEP_IF_FIRST = 1 << 7, /* Only to the piece that starts the whole text. */
    /* NORMALIZE */
    DNK_STEP_COMPATIBILITY = 1 << 8,
    DNK_STEP_COMPOSE = 1 << 9
};

enum { DNK_MAX_STEPS = 64 };

typedef struct dnk_text_step {
    dnk_text_step_kind kind;
    uint32_t options;
    dnk_str pattern;
    dnk_str content;
    pcre2_code *compiled; /* NULL until dnk_steps_compile. */
} dnk_text_step;

/* Release them after a failure too. */
dnk_status dnk_steps_compile(dnk_text_step *steps, size_t count, dnk_error *err);
void dnk_steps_release(dnk_text_step *steps, size_t count);

/* Part of a text on its way through the steps. */
typedef struct dnk_fragment {
    dnk_str text;
    bool first; /* It starts where the whole text did. */
} dnk_fragment;

/* Applies a step other than SPLIT. The fragment may then point into `scratch`, whose old contents are lost.
 * DNK_LIMIT_EXCEEDED if it would be longer than `room`. */
dnk_status dnk_text_step_rewrite(const dnk_text_step *step, dnk_fragment *fragment, size_t room, dnk_buffer *scratch,
                                 dnk_searcher *searcher, dnk_error *err);

/* That error. */
dnk_status dnk_refuse_growth(dnk_error *err);

#endif
