#include "backend/static/refeed.h"

#include "base/size.h"

static bool is_left_aligned(const dnk_refeed_state *state) {
    return state->base.pipeline->flavour == DNK_FLAVOUR_GRAPH_WRITES;
}

/* The chain's memo is the number of ones that the mask has. */
static void write_mask(dnk_chain *chain, size_t ones, bool left) {
    const size_t low = dnk_min(ones, chain->memo);
    const size_t high = dnk_max(ones, chain->memo);
    dnk_wire_set(chain->roles[DNK_ROLE_MASK], left ? low : chain->context - high, high - low, ones > chain->memo);
    chain->memo = ones;
}

/* Padding before the tokens has position 0 and is masked. Padding after them counts as tokens, since the graph finds
 * the row to write from the step's last position; causality hides it, and later steps write over it. */
static void write_inputs(const dnk_refeed_state *state, const dnk_refeed_pass *pass, size_t first_row) {
    dnk_chain *chain = pass->chain;
    for (size_t row = 0; row < chain->size; row++) {
        const size_t position = row < first_row ? 0 : pass->start + row - first_row;
        const bool real = row >= first_row && position < pass->end;
        const int32_t token = real ? state->base.tokens[position] : state->base.pipeline->pad_token;
        dnk_wire_set(chain->roles[DNK_ROLE_TOKENS], row, 1, token);
        dnk_wire_set(chain->roles[DNK_ROLE_POSITIONS], row, 1, (int64_t)position);
    }
    const size_t length = pass->start + chain->size - first_row;
    write_mask(chain, length, is_left_aligned(state));
    dnk_wire_set(chain->roles[DNK_ROLE_PAST_LENGTH], 0, 1, (int64_t)length - 1);
    dnk_wire_set(chain->roles[DNK_ROLE_TOTAL_LENGTH], 0, 1, (int64_t)chain->context);
}

/* The next pass from position `from` towards the feeding's end. Positions that a failure lost come first. */
static dnk_refeed_pass plan_pass(const dnk_refeed_state *state, const dnk_feeding *feeding, size_t from) {
    const dnk_chain *prompt = &state->base.chains[DNK_PHASE_PROMPT];
    const size_t last = feeding->position + feeding->count;
    size_t end = from < feeding->position ? dnk_min(feeding->position, from + prompt->size) : last;

    /* If the graph gives one row of logits, no padding may follow the token that it is wanted for. */
    const bool needs_last_row = end == last && feeding->wanted && prompt->logit_rows == 1;
    if (is_left_aligned(state) && needs_last_row && end < prompt->size && end - from > 1) end--;

    const bool pads_after = is_left_aligned(state) && !(needs_last_row && end == last);
    const size_t start = pads_after ? dnk_min(from, prompt->context - prompt->size) : end - dnk_min(end, prompt->size);
    const bool single = end - from == 1 || start < state->base.first_token;
    dnk_refeed_pass pass = {.phase = single ? DNK_PHASE_TOKEN : DNK_PHASE_PROMPT,
                            .start = single ? from : start,
                            .end = single ? from + 1 : end,
                            .cancel = feeding->cancel};
    pass.chain = &state->base.chains[pass.phase];
    pass.with_head = pass.end > last - feeding->wanted;
    return pass;
}

dnk_status dnk_refeed(dnk_static_state *state, const dnk_feeding *feeding, dnk_refeed_fn *run, dnk_error *err) {
    dnk_refeed_state *self = (dnk_refeed_state *)state;
    const size_t first_wanted = feeding->position + feeding->count - feeding->wanted;
    for (size_t from = dnk_min(self->held, feeding->position); from < feeding->position + feeding->count;) {
        const dnk_refeed_pass pass = plan_pass(self, feeding, from);
        const size_t count = pass.end - pass.start;
        const size_t first_row = is_left_aligned(self) ? 0 : pass.chain->size - count;
        DNK_TRY(dnk_chain_ready(pass.chain, err));
        write_inputs(self, &pass, first_row);
        DNK_TRY(run(self, &pass, err));
        if (pass.with_head) {
            const size_t first = dnk_max(from, first_wanted);
            dnk_chain_logits(pass.chain, first_row + first - pass.start, pass.end - first,
                             feeding->logits + (first - first_wanted) * state->pipeline->vocabulary);
        }
        from = pass.end;
    }
    return DNK_OK;
}

void dnk_refeed_slide(dnk_refeed_state *state, size_t bank, size_t kept, size_t room) {
    const dnk_pipeline *pipeline = state->base.pipeline;
    const size_t rows = kept + room;
    const bool in_place = bank == state->bank && rows == state->held;
    for (size_t i = 0; i < pipeline->layer_count * DNK_SIDES && !in_place; i++) {
        const dnk_strip *from = &state->base.banks[state->bank][i];
        dnk_strip *to = &state->base.banks[bank][i];
        dnk_strip_copy(to, to->length - rows, from, from->length - state->held, kept);

        /* Masks can be as shallow as -50, which an old key could outweigh. */
        if (state->used[bank] > rows) {
            dnk_strip_fill(to, to->length - state->used[bank], state->used[bank] - rows, pipeline->pad_byte);
        }
    }
    if (!in_place) state->used[bank] = rows;
    state->bank = bank;
    state->held = kept;
}

/* All layers slide together, in the token's bank, which is the longer. Rows that nothing has written yet are empty. */
bool dnk_refeed_extend_right(dnk_static_state *state, size_t layer, size_t position, size_t end) {
    (void)layer;
    (void)position;
    dnk_refeed_state *self = (dnk_refeed_state *)state;
    const size_t length = state->banks[DNK_PHASE_TOKEN]->length;
    if (end <= self->held) return true;
    if (end > length) return false;
    dnk_refeed_slide(self, DNK_PHASE_TOKEN, self->held, end - self->held);
    dnk_static_empty_rows(state, DNK_PHASE_TOKEN, length - (end - self->held), length);
    self->held = end;
    return true;
}

bool dnk_refeed_locate_right(const dnk_static_state *state, size_t layer, size_t position, size_t count,
                             size_t *out_bank, size_t *out_row) {
    (void)layer;
    const dnk_refeed_state *self = (const dnk_refeed_state *)state;
    *out_bank = self->bank;
    *out_row = state->banks[self->bank]->length - self->held + position;
    return position + count <= self->held;
}
