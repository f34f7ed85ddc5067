/* Our own pipelines. Position p is row p of the cache, and the bias hides every row from the step's first position on.
 * Padding follows the tokens, where causality hides it, and its rows are never kept.
 *
 * No bias hides a key or value that has overflowed, since 0 times infinity is NaN. So the rows that a rewind drops are
 * emptied, and the padding repeats the last token, which brings in nothing that the step does not have already. */
#include "backend/static/flavour.h"

#include "base/size.h"

enum { PIECE = 256 }; /* Floats that are converted at a time. */

typedef struct native_state {
    dnk_static_state base;
    size_t used; /* The rows from this one on are empty. */
} native_state;

static dnk_status check(const dnk_chain *chain, dnk_error *err) {
    if (!chain->roles[DNK_ROLE_BIAS]) return dnk_fail(err, DNK_INVALID_MODEL, "no stage takes the attention's bias");
    if (chain->logit_rows == chain->size) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "the logits have 1 row, but the window is %zu", chain->size);
}

static void look_up(const dnk_matrix *table, size_t channel, dnk_wire *wire, size_t row) {
    float piece[PIECE];
    for (size_t first = 0; first < table->depth; first += PIECE) {
        const size_t count = dnk_min(PIECE, table->depth - first);
        dnk_matrix_read(table, channel, first, count, piece);
        dnk_wire_store(wire, row * table->depth + first, count, piece);
    }
}

static void write_rows(const dnk_static_state *state, dnk_chain *chain, const dnk_feeding *feeding) {
    const dnk_pipeline *pipeline = state->pipeline;
    for (size_t row = 0; row < chain->size; row++) {
        const size_t position = feeding->position + dnk_min(row, feeding->count - 1);
        const size_t token = (size_t)state->tokens[position];
        for (size_t i = 0; i < pipeline->lookup_count; i++) {
            const dnk_lookup *lookup = &pipeline->lookups[i];
            if (!chain->lookups[i]) continue;
            look_up(&lookup->table, lookup->by_position ? position : token, chain->lookups[i], row);
        }
    }
}

static void set_bias(dnk_chain *chain, size_t row, size_t from, size_t to, float value) {
    float piece[PIECE];
    for (size_t i = 0; i < PIECE && from + i < to; i++) piece[i] = value;
    for (const size_t start = row * (chain->context + chain->size); from < to; from += PIECE) {
        dnk_wire_store(chain->roles[DNK_ROLE_BIAS], start + from, dnk_min(PIECE, to - from), piece);
    }
}

/* Each row of the bias is C columns for the cache, then S for the step. The latter never change. The chain's memo is
 * one more than the number of the former that are open. */
static void write_bias(dnk_chain *chain, size_t position, float masked) {
    const size_t open = chain->memo ? chain->memo - 1 : chain->context;
    for (size_t row = 0; row < chain->size; row++) {
        if (!chain->memo) {
            set_bias(chain, row, 0, chain->context + row + 1, 0);
            set_bias(chain, row, chain->context + row + 1, chain->context + chain->size, masked);
        }
        set_bias(chain, row, open, position, 0);
        set_bias(chain, row, position, open, masked);
    }
    chain->memo = position + 1;
}

static dnk_status feed(dnk_static_state *state, const dnk_feeding *feeding, dnk_error *err) {
    dnk_chain *chain = &state->chains[feeding->count == 1 ? DNK_PHASE_TOKEN : DNK_PHASE_PROMPT];
    size_t *used = &((native_state *)state)->used;
    dnk_static_empty_rows(state, 0, feeding->position, dnk_min(*used, chain->context));
    *used = feeding->position + feeding->count;
    write_rows(state, chain, feeding);
    write_bias(chain, feeding->position, state->pipeline->masked);
    const dnk_chain_call call = {state->banks[0], chain->fresh, feeding->wanted > 0, feeding->cancel};
    DNK_TRY(dnk_chain_run(chain, &call, err));
    for (size_t i = 0; i < state->pipeline->layer_count * DNK_SIDES; i++) {
        dnk_strip_copy(&state->banks[0][i], feeding->position, &chain->fresh[i], 0, feeding->count);
    }
    dnk_chain_logits(chain, feeding->count - feeding->wanted, feeding->wanted, feeding->logits);
    return DNK_OK;
}

static bool locate(const dnk_static_state *state, size_t position, size_t count, size_t *out_bank, size_t *out_row) {
    *out_bank = 0;
    *out_row = position;
    return position + count <= state->chains->context;
}

const dnk_flavour_rules dnk_flavour_native = {.state_size = sizeof(native_state),
                                              .bank_count = 1,
                                              .keys_transposed = true,
                                              .returns_rows = true,
                                              .check = check,
                                              .feed = feed,
                                              .locate = locate};
