/* What differs between pipelines: how the cache lies, who moves it, and where the padding goes. A flavour is one file,
 * and one row of the table in flavours.c. */
#ifndef DNK_BACKEND_STATIC_FLAVOUR_H
#define DNK_BACKEND_STATIC_FLAVOUR_H

#include "backend/backend.h"
#include "backend/static/chain.h"

/* One sequence. A flavour's own struct starts with this one, and the rest of it starts zeroed. */
typedef struct dnk_static_state {
    const dnk_pipeline *pipeline;
    dnk_chain *chains; /* [DNK_PHASES], of the context that the state is in. */

    /* Copies of the cache, each [layers][DNK_SIDES], which start full of the pipeline's pad_byte. Bank number P has the
     * shape of the past in phase P. */
    dnk_strip *banks[DNK_PHASES];
    int32_t *tokens;    /* By position, from `first_token` up to the end of the segment that is being fed. */
    size_t first_token; /* The positions before it came through write_cache. */

    /* The runner's own. */
    struct dnk_static_program *program;
    struct dnk_rung *rung;
} dnk_static_state;

/* Fills rows [from, to) of a bank with the pad byte. There may be none. */
void dnk_static_empty_rows(dnk_static_state *state, size_t bank, size_t from, size_t to);

/* One segment of a step. Whatever the state holds from `position` on is to be dropped, even if the feed fails. */
typedef struct dnk_feeding {
    size_t position;
    size_t count;  /* From 1 to W. With `position`, it is within the context. */
    size_t wanted; /* At most 1 if the prompt's chain gives one row of logits. */
    float *logits; /* [wanted][vocabulary], for the last tokens. */
    const atomic_bool *cancel;
} dnk_feeding;

typedef struct dnk_flavour_rules {
    size_t state_size;
    size_t layer_size; /* More bytes of the state, for each layer. */
    size_t bank_count; /* 1 or 2. */
    bool short_first;  /* See dnk_program. */

    /* The graphs' cache tensors. With none of these set, past and present are all [1,H,C,D]. */
    bool heads_first;      /* [H,1,...] */
    bool keys_transposed;  /* [...,D,length] */
    bool past_leaves_room; /* The past's length is C - S. */
    bool returns_rows;     /* The present's length is S. */

    /* Refuses what the flavour cannot feed, such as a chain without a role that it needs. The chain is planned, but
     * has no memory. May be NULL. */
    dnk_status (*check)(const dnk_pipeline *pipeline, const dnk_chain *chain, dnk_error *err);

    /* Drops the positions from this one on, before the cache moves to another context and is fed. May be NULL. */
    void (*drop)(dnk_static_state *state, size_t position);

    /* The token's chain is ready if `count` is 1, or else the prompt's. dnk_chain_ready gives the other. */
    dnk_status (*feed)(dnk_static_state *state, const dnk_feeding *feeding, dnk_error *err);

    /* Makes the state hold positions [position, end) of a layer, which the caller then writes. They are within the
     * context. False if this flavour has no place for them. */
    bool (*extend)(dnk_static_state *state, size_t layer, size_t position, size_t end);

    /* Where positions [position, position + count) of a layer lie: one after another, going on from a strip's last row
     * to its first. False if the cache does not hold them all. */
    bool (*locate)(const dnk_static_state *state, size_t layer, size_t position, size_t count, size_t *out_bank,
                   size_t *out_row);
} dnk_flavour_rules;

extern const dnk_flavour_rules dnk_flavour_native;
extern const dnk_flavour_rules dnk_flavour_host_slides;
extern const dnk_flavour_rules dnk_flavour_graph_writes;
extern const dnk_flavour_rules dnk_flavour_graph_slides;

const dnk_flavour_rules *dnk_flavour_find(dnk_flavour flavour);

#endif
