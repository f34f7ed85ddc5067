/* Finding added tokens and pieces in a text. */
#ifndef DNK_TOKENIZER_ADDED_H
#define DNK_TOKENIZER_ADDED_H

#include "tokenizer/image.h"

/* entries[low..high) are those of a sorted table that start with the `depth` bytes walked so far. */
typedef struct dnk_added_walk {
    const char *text; /* The image's. */
    const dnk_image_added *entries;
    size_t low, high, depth;
} dnk_added_walk;

/* Returns the entry that ends with this byte, or NULL. */
const dnk_image_added *dnk_added_walk_on(dnk_added_walk *walk, char byte);

typedef struct dnk_added_found {
    const dnk_image_added *longest; /* NULL if the text starts with none. */
    bool any_special;               /* Whether that one, or a shorter one, is special. */
    bool unfinished;                /* Whether the whole text is the start of a longer one. */
} dnk_added_found;

/* Looks only at the start of `text`. */
dnk_added_found dnk_added_match(const dnk_vocabulary *vocabulary, dnk_added_set set, dnk_str text);

/* The longest user-defined piece that starts `text`, which is not empty, or NULL. */
const dnk_image_added *dnk_defined_match(const dnk_vocabulary *vocabulary, dnk_str text);

#endif
