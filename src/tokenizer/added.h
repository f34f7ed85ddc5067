/* Finding added tokens in a text. */
#ifndef DNK_TOKENIZER_ADDED_H
#define DNK_TOKENIZER_ADDED_H

#include "tokenizer/image.h"

typedef struct dnk_added_found {
    const dnk_image_added *longest; /* NULL if the text starts with none. */
    bool any_special;               /* Whether that one, or a shorter one, is special. */
    bool unfinished;                /* Whether the whole text is the start of a longer one. */
} dnk_added_found;

/* Looks only at the start of `text`. */
dnk_added_found dnk_added_match(const dnk_vocabulary *vocabulary, dnk_added_set set, dnk_str text);

#endif
