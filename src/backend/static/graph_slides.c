/* Right-aligned pipelines whose graphs give the whole cache, moved along by the step. Two banks take turns as past and
 * present, so a run that fails spoils nothing, and the host moves rows only to rewind. */
#include "backend/static/refeed.h"

#include "base/size.h"

static dnk_status run(dnk_refeed_state *state, const dnk_refeed_pass *pass, dnk_error *err) {
    dnk_chain *chain = pass->chain;
    const size_t past = state->bank;
    const size_t present = 1 - past;
    dnk_refeed_slide(state, past, pass->start, 0);
    const dnk_chain_call call = {state->base.banks[past], state->base.banks[present], pass->with_head, pass->cancel};
    DNK_TRY(dnk_chain_run(chain, &call, err));
    state->used[present] = dnk_min(state->used[past] + chain->size, chain->context);
    state->bank = present;
    state->held = pass->end;
    return DNK_OK;
}

static dnk_status feed(dnk_static_state *state, const dnk_feeding *feeding, dnk_error *err) {
    return dnk_refeed(state, feeding, run, err);
}

const dnk_flavour_rules dnk_flavour_graph_slides = {.state_size = sizeof(dnk_refeed_state),
                                                    .bank_count = 2,
                                                    .short_first = true,
                                                    .feed = feed,
                                                    .extend = dnk_refeed_extend_right,
                                                    .locate = dnk_refeed_locate_right};
