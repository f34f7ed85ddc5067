/* Right-aligned pipelines whose graphs give only the new rows, as Qualcomm AI Hub's do. The past is shorter for a
 * window than for a token, so each phase has a bank, and the rows that hold tokens move to the one in use. */
#include "backend/static/refeed.h"

#include "base/size.h"

static dnk_status run(dnk_refeed_state *state, const dnk_refeed_pass *pass, dnk_error *err) {
    dnk_chain *chain = pass->chain;
    dnk_refeed_slide(state, pass->phase, pass->start, 0);
    const dnk_chain_call call = {state->base.banks[pass->phase], chain->fresh, pass->with_head, pass->cancel};
    DNK_TRY(dnk_chain_run(chain, &call, err));

    /* No step comes after the context's last position, so its row needs no place. Tokens tend to follow logits. */
    const size_t end = dnk_min(pass->end, chain->context - 1);
    const size_t count = end - pass->start;
    const bool stays = !pass->with_head && end <= chain->context - chain->size;
    dnk_refeed_slide(state, stays ? pass->phase : DNK_PHASE_TOKEN, pass->start, count);
    for (size_t i = 0; i < state->base.pipeline->layer_count * DNK_SIDES; i++) {
        dnk_strip *past = &state->base.banks[state->bank][i];
        dnk_strip_copy(past, past->length - count, &chain->fresh[i], chain->size - (pass->end - pass->start), count);
    }
    state->held = end;
    return DNK_OK;
}

static dnk_status feed(dnk_static_state *state, const dnk_feeding *feeding, dnk_error *err) {
    return dnk_refeed(state, feeding, run, err);
}

const dnk_flavour_rules dnk_flavour_host_slides = {.state_size = sizeof(dnk_refeed_state),
                                                   .bank_count = 2,
                                                   .short_first = true,
                                                   .heads_first = true,
                                                   .keys_transposed = true,
                                                   .past_leaves_room = true,
                                                   .returns_rows = true,
                                                   .feed = feed,
                                                   .extend = dnk_refeed_extend_right,
                                                   .locate = dnk_refeed_locate_right};
