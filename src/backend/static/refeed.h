/* What others' pipelines have in common. None of them can take padding between tokens, so a step that does not fill
 * its window is completed with the tokens before it, which are run again. Padding comes only before a sequence's
 * first token or, where the flavour is left-aligned, after its last. Rows that write_cache brought have no tokens to
 * run again, so a step that would need them goes in a token at a time. */
#ifndef DNK_BACKEND_STATIC_REFEED_H
#define DNK_BACKEND_STATIC_REFEED_H

#include "backend/static/flavour.h"

typedef struct dnk_refeed_state {
    dnk_static_state base;
    size_t held; /* Positions [0, held) are in the cache. After a failure, that may be fewer than a step relies on. */
    size_t bank; /* The one that has them. */
    size_t used[DNK_PHASES]; /* Each bank is empty but for this many rows, at the end that it is aligned to. */
} dnk_refeed_state;

/* One run of a chain, whose inputs are filled. It drops what the cache holds from `start` on. */
typedef struct dnk_refeed_pass {
    dnk_chain *chain;
    dnk_phase phase;
    size_t start, end; /* The tokens' positions. */
    bool with_head;
    const atomic_bool *cancel;
} dnk_refeed_pass;

/* Leaves `held` right, after a failure too. */
typedef dnk_status dnk_refeed_fn(dnk_refeed_state *state, const dnk_refeed_pass *pass, dnk_error *err);

/* A flavour's `feed`, given how it runs a pass. */
dnk_status dnk_refeed(dnk_static_state *state, const dnk_feeding *feeding, dnk_refeed_fn *run, dnk_error *err);

/* ---- Right-aligned caches, whose last row is the last position held ---- */

/* Keeps positions [0, kept) in `bank`, followed by `room` rows that the caller fills and adds to `held`. Only rows that
 * hold tokens move, and none if they are in place. */
void dnk_refeed_slide(dnk_refeed_state *state, size_t bank, size_t kept, size_t room);

bool dnk_refeed_extend_right(dnk_static_state *state, size_t layer, size_t position, size_t end);
bool dnk_refeed_locate_right(const dnk_static_state *state, size_t layer, size_t position, size_t count,
                             size_t *out_bank, size_t *out_row);

#endif
