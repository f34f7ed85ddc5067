/* Left-aligned pipelines, as Olive's are. Position p is row p, and the graph writes the step's rows in the one bank
 * that is both past and present, so the host moves nothing. It empties the rows that it drops, since a mask cannot
 * hide one that has overflowed. */
#include "backend/static/refeed.h"

#include "base/size.h"

static dnk_status run(dnk_refeed_state *state, const dnk_refeed_pass *pass, dnk_error *err) {
    dnk_static_empty_rows(&state->base, 0, pass->start, state->used[0]);
    state->used[0] = pass->start + pass->chain->size;
    state->held = pass->start;
    const dnk_chain_call call = {state->base.banks[0], state->base.banks[0], pass->with_head, pass->cancel};
    DNK_TRY(dnk_chain_run(pass->chain, &call, err));
    state->held = pass->end;
    return DNK_OK;
}

static dnk_status feed(dnk_static_state *state, const dnk_feeding *feeding, dnk_error *err) {
    return dnk_refeed(state, feeding, run, err);
}

static bool extend(dnk_static_state *state, size_t layer, size_t position, size_t end) {
    (void)layer;
    (void)position;
    dnk_refeed_state *self = (dnk_refeed_state *)state;
    self->held = dnk_max(self->held, end);
    self->used[0] = dnk_max(self->used[0], end);
    return true;
}

static bool locate(const dnk_static_state *state, size_t layer, size_t position, size_t count, size_t *out_bank,
                   size_t *out_row) {
    (void)layer;
    *out_bank = 0;
    *out_row = position;
    return position + count <= ((const dnk_refeed_state *)state)->held;
}

const dnk_flavour_rules dnk_flavour_graph_writes = {
    .state_size = sizeof(dnk_refeed_state), .bank_count = 1, .feed = feed, .extend = extend, .locate = locate};
