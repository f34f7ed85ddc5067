/* Our own pipelines. Position p is row p of the cache or, in a local layer's ring, row p % P. The bias hides every
 * position from the step's first on. Padding follows the tokens, where causality hides it, and its rows are never kept.
 *
 * No bias hides a key or value that has overflowed, since 0 times infinity is NaN. So the rows that a rewind drops are
 * emptied, and the padding repeats the last token, which brings in nothing that the step does not have already. */
#include "backend/static/flavour.h"

#include "base/size.h"

enum { PIECE = 256 }; /* Floats that are converted at a time. */

/* The positions that a layer holds. Its other rows are empty. */
typedef struct extent {
    size_t first, end;
} extent;

typedef struct native_state {
    dnk_static_state base;
    extent held[];
} native_state;

static dnk_status check(const dnk_pipeline *pipeline, const dnk_chain *chain, dnk_error *err) {
    for (size_t i = 0; i < pipeline->bias_count; i++) {
        if (chain->biases[i]) continue;
        return dnk_fail(err, DNK_INVALID_MODEL, "no stage takes the attention's bias, '%.100s'",
                        pipeline->biases[i].input.name);
    }
    if (chain->logit_rows == chain->size) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "the logits have 1 row, but the window is %zu", chain->size);
}

/* ---- Inputs ---- */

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

static void set_bias(dnk_wire *bias, size_t from, size_t to, float value) {
    float piece[PIECE];
    for (size_t i = 0; i < PIECE && from + i < to; i++) piece[i] = value;
    for (; from < to; from += PIECE) dnk_wire_store(bias, from, dnk_min(PIECE, to - from), piece);
}

/* The first position that a token sees. */
static size_t first_seen(size_t span, size_t position) {
    return span && position >= span ? position + 1 - span : 0;
}

/* Sets the columns of positions [from, to) in the row of a bias that begins at element `start`. */
static void set_past(dnk_wire *bias, size_t start, size_t past, size_t from, size_t to, float value) {
    if (from >= to) return;
    const size_t column = from % past;
    const size_t run = dnk_min(to - from, past - column);
    set_bias(bias, start + column, start + column + run, value);
    set_bias(bias, start, start + (to - from - run), value);
}

/* Each row of a bias is P columns for the cache, then S for the step. The latter never change. The chain's memo is one
 * more than the position that the former were last set for, and only those that differ are written. */
static void write_bias(const dnk_pipeline *pipeline, const dnk_chain *chain, size_t index, size_t position) {
    dnk_wire *bias = chain->biases[index];
    const size_t span = pipeline->biases[index].span;
    const size_t past = dnk_pipeline_past(pipeline, span, chain->context);
    const size_t old_end = chain->memo ? chain->memo - 1 : 0;
    for (size_t row = 0; row < chain->size; row++) {
        const size_t start = row * (past + chain->size);
        if (!chain->memo) {
            set_bias(bias, start, start + past + chain->size, pipeline->masked);
            set_bias(bias, start + past + first_seen(span, row), start + past + row + 1, 0);
        }
        const size_t old_first = first_seen(span, old_end + row);
        const size_t first = first_seen(span, position + row);
        set_past(bias, start, past, old_first, dnk_min(old_end, first), pipeline->masked);
        set_past(bias, start, past, dnk_max(old_first, position), old_end, pipeline->masked);
        set_past(bias, start, past, first, dnk_min(position, old_first), 0);
        set_past(bias, start, past, dnk_max(first, old_end), position, 0);
    }
}

/* ---- The cache ---- */

static void drop_layer(dnk_static_state *state, size_t layer, size_t position) {
    extent *held = &((native_state *)state)->held[layer];
    const size_t from = dnk_max(position, held->first);
    for (size_t side = 0; from < held->end && side < DNK_SIDES; side++) {
        dnk_strip *strip = &state->banks[0][layer * DNK_SIDES + side];
        const size_t run = dnk_min(held->end - from, strip->length - from % strip->length);
        dnk_strip_fill(strip, from % strip->length, run, state->pipeline->pad_byte);
        dnk_strip_fill(strip, 0, held->end - from - run, state->pipeline->pad_byte);
    }
    *held = (extent){dnk_min(held->first, position), dnk_min(held->end, position)};
}

static void drop(dnk_static_state *state, size_t position) {
    for (size_t layer = 0; layer < state->pipeline->layer_count; layer++) drop_layer(state, layer, position);
}

static bool extend(dnk_static_state *state, size_t layer, size_t position, size_t end) {
    extent *held = &((native_state *)state)->held[layer];
    const size_t rows = state->banks[0][layer * DNK_SIDES].length;
    if (position + rows < held->end) drop_layer(state, layer, position); /* They would share rows with these. */
    held->first = held->first < held->end ? dnk_min(held->first, position) : position;
    held->end = dnk_max(held->end, end);
    if (held->end - held->first > rows) held->first = held->end - rows;
    return true;
}

static bool locate(const dnk_static_state *state, size_t layer, size_t position, size_t count, size_t *out_bank,
                   size_t *out_row) {
    const extent *held = &((const native_state *)state)->held[layer];
    *out_bank = 0;
    *out_row = position % state->banks[0][layer * DNK_SIDES].length;
    return position >= held->first && position + count <= held->end;
}

/* A row that is gone would be read as another position's, or as empty. */
static dnk_status check_past(const dnk_static_state *state, size_t position, dnk_error *err) {
    for (size_t layer = 0; layer < state->pipeline->layer_count; layer++) {
        const extent *held = &((const native_state *)state)->held[layer];
        const size_t first = first_seen(state->pipeline->layers[layer].span, position);
        if (first == position || (held->first <= first && position <= held->end)) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "layer %zu does not hold positions %zu to %zu, which the step needs",
                        layer, first, position - 1);
    }
    return DNK_OK;
}

static void keep_rows(dnk_static_state *state, const dnk_chain *chain, const dnk_feeding *feeding) {
    for (size_t i = 0; i < state->pipeline->layer_count * DNK_SIDES; i++) {
        if (i % DNK_SIDES == 0) extend(state, i / DNK_SIDES, feeding->position, feeding->position + feeding->count);
        dnk_strip *past = &state->banks[0][i];
        const size_t row = feeding->position % past->length;
        const size_t run = dnk_min(feeding->count, past->length - row);
        dnk_strip_copy(past, row, &chain->fresh[i], 0, run);
        dnk_strip_copy(past, 0, &chain->fresh[i], run, feeding->count - run);
    }
}

static dnk_status feed(dnk_static_state *state, const dnk_feeding *feeding, dnk_error *err) {
    dnk_chain *chain = &state->chains[feeding->count == 1 ? DNK_PHASE_TOKEN : DNK_PHASE_PROMPT];
    DNK_TRY(check_past(state, feeding->position, err));
    write_rows(state, chain, feeding);
    for (size_t i = 0; i < state->pipeline->bias_count; i++) write_bias(state->pipeline, chain, i, feeding->position);
    chain->memo = feeding->position + 1;
    const dnk_chain_call call = {state->banks[0], chain->fresh, feeding->wanted > 0, feeding->cancel};
    DNK_TRY(dnk_chain_run(chain, &call, err));
    keep_rows(state, chain, feeding);
    dnk_chain_logits(chain, feeding->count - feeding->wanted, feeding->wanted, feeding->logits);
    return DNK_OK;
}

const dnk_flavour_rules dnk_flavour_native = {.state_size = sizeof(native_state),
                                              .layer_size = sizeof(extent),
                                              .bank_count = 1,
                                              .keys_transposed = true,
                                              .returns_rows = true,
                                              .check = check,
                                              .drop = drop,
                                              .feed = feed,
                                              .extend = extend,
                                              .locate = locate};
