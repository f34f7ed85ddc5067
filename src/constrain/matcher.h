/* Follows a reply's bytes through a grammar, in all the ways that they can be read. Only creation allocates. */
#ifndef DNK_CONSTRAIN_MATCHER_H
#define DNK_CONSTRAIN_MATCHER_H

#include "constrain/grammar.h"

typedef struct dnk_matcher dnk_matcher;

/* Borrows the grammar. With `spare_space`, one space may come first. NULL when memory runs out; release it with free.
 */
dnk_matcher *dnk_matcher_create(const dnk_grammar *grammar, bool spare_space);

/* Whether a whole reply goes on with `text`. With `fixed_only`, all of it must be fixed text. */
bool dnk_matcher_accepts(dnk_matcher *matcher, dnk_str text, bool fixed_only);

/* The same, and if so moves past it. */
bool dnk_matcher_advance(dnk_matcher *matcher, dnk_str text, bool fixed_only);

bool dnk_matcher_is_complete(const dnk_matcher *matcher);

/* Plain text is whole characters that need no escape, other than the last byte of the aside's closing marker.
 * Gives its length in characters, or 0 for any other text. */
size_t dnk_plain_length(const dnk_grammar *grammar, dnk_str text);

/* How long a plain text is certain to be accepted. Sets *out_exact if a longer one is certain not to be. */
size_t dnk_matcher_room(const dnk_matcher *matcher, bool *out_exact);

#endif
