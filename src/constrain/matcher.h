/* Follows a reply's bytes through a grammar, in all the ways that they can be read. Only creation allocates. */
#ifndef DNK_CONSTRAIN_MATCHER_H
#define DNK_CONSTRAIN_MATCHER_H

#include "constrain/grammar.h"
#include "constrain/plain.h"

typedef struct dnk_matcher dnk_matcher;

/* Borrows the grammar. With `spare_space`, one space may come first. NULL when memory runs out; release it with free.
 */
dnk_matcher *dnk_matcher_create(const dnk_grammar *grammar, bool spare_space);

/* Whether a whole reply goes on with `text`. With `fixed_only`, all of it must be fixed text. */
bool dnk_matcher_accepts(dnk_matcher *matcher, dnk_str text, bool fixed_only);

/* The same, and if so moves past it. */
bool dnk_matcher_advance(dnk_matcher *matcher, dnk_str text, bool fixed_only);

bool dnk_matcher_is_complete(const dnk_matcher *matcher);

/* Holds for plain texts that lack the last byte of the aside's closing marker. */
dnk_plain_room dnk_matcher_room(const dnk_matcher *matcher);

#endif
