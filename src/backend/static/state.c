/* A sequence's cache, which is always that of the smallest context that fits, and the steps that fill it. */
#include <stdlib.h>

#include "backend/static/program.h"
#include "base/size.h"
#include "platform/clock.h"

static size_t strip_count(const dnk_static_state *state) {
    return state->pipeline->layer_count * DNK_SIDES;
}

static void free_banks(const dnk_static_state *state, dnk_strip *banks[DNK_PHASES]) {
    for (size_t bank = 0; bank < DNK_PHASES; bank++) {
        for (size_t i = 0; banks[bank] && i < strip_count(state); i++) {
            dnk_ort_tensor_free(state->program->engine.ort, &banks[bank][i].wire.tensor);
        }
        free(banks[bank]);
        banks[bank] = NULL;
    }
}

dnk_status dnk_static_create_state(const dnk_program *base, size_t capacity, dnk_state **out, dnk_error *err) {
    dnk_static_program *program = (dnk_static_program *)base; /* Only its steps change it. */
    const dnk_flavour_rules *flavour = program->flavour;
    dnk_static_state *state = calloc(1, flavour->state_size + program->pipeline->layer_count * flavour->layer_size);
    int32_t *tokens = calloc(capacity + 1, sizeof *tokens);
    *out = NULL;
    if (!state || !tokens) {
        free(state);
        free(tokens);
        return dnk_fail_memory(err);
    }
    *state = (dnk_static_state){.pipeline = program->pipeline, .tokens = tokens, .program = program};
    *out = (dnk_state *)state;
    return DNK_OK;
}

void dnk_static_destroy_state(dnk_state *base) {
    dnk_static_state *state = (dnk_static_state *)base;
    if (!state) return;
    free_banks(state, state->banks);
    if (state->rung) atomic_fetch_sub(&state->rung->residents, 1);
    free(state->tokens);
    free(state);
}

void dnk_static_empty_rows(dnk_static_state *state, size_t bank, size_t from, size_t to) {
    for (size_t i = 0; from < to && i < strip_count(state); i++) {
        dnk_strip_fill(&state->banks[bank][i], from, to - from, state->pipeline->pad_byte);
    }
}

/* ---- Moving between contexts ---- */

static dnk_status make_bank(const dnk_static_state *state, const dnk_chain *chain, dnk_strip **out, dnk_error *err) {
    *out = calloc(strip_count(state) + 1, sizeof **out);
    if (!*out) return dnk_fail_memory(err);
    for (size_t i = 0; i < strip_count(state); i++) {
        dnk_strip *strip = &(*out)[i];
        *strip = dnk_static_strip(chain, i, false);
        DNK_TRY(dnk_ort_tensor_create(state->program->engine.ort, &strip->wire.tensor, err));
        if (state->pipeline->pad_byte) dnk_strip_fill(strip, 0, strip->length, state->pipeline->pad_byte);
    }
    return DNK_OK;
}

/* Only the native flavour has several contexts. There, a position that two of them hold has the same row in both, and
 * one under `kept` has a row under `kept`. A failure changes nothing. */
static dnk_status move_cache(dnk_static_state *state, dnk_rung *rung, size_t kept, dnk_error *err) {
    dnk_strip *banks[DNK_PHASES] = {0};
    for (size_t bank = 0; bank < state->program->flavour->bank_count; bank++) {
        const dnk_status status = make_bank(state, &rung->chains[bank], &banks[bank], err);
        if (status != DNK_OK) {
            free_banks(state, banks);
            return status;
        }
    }
    if (state->rung) {
        for (size_t i = 0; banks[0] && i < strip_count(state); i++) {
            const size_t rows = dnk_min(banks[0][i].length, state->banks[0][i].length);
            dnk_strip_copy(&banks[0][i], 0, &state->banks[0][i], 0, dnk_min(kept, rows));
        }
        free_banks(state, state->banks);
        atomic_fetch_sub(&state->rung->residents, 1);
    }
    memcpy(state->banks, banks, sizeof banks);
    state->rung = rung;
    state->chains = rung->chains;
    atomic_fetch_add(&rung->residents, 1);
    return DNK_OK;
}

static dnk_rung *rung_for(dnk_static_program *program, size_t length) {
    dnk_rung *rung = program->rungs;
    while (rung->chains->context < length) rung++;
    return rung;
}

/* Each session may hold a copy of the weights, so those of a context go when its last sequence outgrows it. */
static void leave_behind(dnk_static_program *program, dnk_rung *rung) {
    if (rung->released || atomic_load(&rung->residents) > 1) return;
    rung->released = true;
    for (size_t phase = 0; phase < DNK_PHASES; phase++) dnk_chain_release(&rung->chains[phase]);
    for (size_t i = 0; i < program->pipeline->stage_count; i++) {
        dnk_static_stage *stage = &program->stages[i];
        if (program->pipeline->stages[i].context != rung->chains->context || stage->setup.shares) continue;
        dnk_ort_session_close(stage->session);
        stage->session = NULL;
    }
}

/* ---- Steps ---- */

static dnk_status feed(dnk_static_state *state, const dnk_feeding *feeding, dnk_error *err) {
    dnk_static_program *program = state->program;
    dnk_rung *rung = rung_for(program, feeding->position + feeding->count);
    if (state->rung && program->flavour->drop) program->flavour->drop(state, feeding->position);
    if (state->rung && state->rung < rung) leave_behind(program, state->rung);
    DNK_TRY(dnk_chain_ready(&rung->chains[feeding->count == 1 ? DNK_PHASE_TOKEN : DNK_PHASE_PROMPT], err));
    if (state->rung != rung) DNK_TRY(move_cache(state, rung, feeding->position, err));
    return program->flavour->feed(state, feeding, err);
}

static dnk_status run_segment(const dnk_segment *segment, float *logits, const atomic_bool *cancel, dnk_error *err) {
    dnk_static_state *state = (dnk_static_state *)segment->state;
    memcpy(state->tokens + segment->position, segment->tokens, segment->count * sizeof *state->tokens);
    state->first_token = dnk_min(state->first_token, segment->position);

    /* Where a window gives only its last row of logits, the tokens after the first wanted one go in singly. */
    const bool one_row = state->program->rungs->chains[DNK_PHASE_PROMPT].logit_rows == 1;
    const size_t singles = one_row && segment->wanted ? segment->wanted - 1 : 0;
    dnk_feeding feeding = {segment->position, segment->count - singles, segment->wanted - singles, NULL, cancel};
    for (size_t i = 0; i <= singles; i++) {
        feeding.logits = feeding.wanted ? logits + i * state->pipeline->vocabulary : NULL;
        DNK_TRY(feed(state, &feeding, err));
        feeding.position += feeding.count;
        feeding.count = 1;
    }
    return DNK_OK;
}

dnk_status dnk_static_step(dnk_program *base, const dnk_step *step, dnk_error *err) {
    const uint64_t start = dnk_clock_ns();
    dnk_status status = DNK_OK;
    float *logits = step->logits;
    for (size_t i = 0; i < step->segment_count && status == DNK_OK; i++) {
        const dnk_segment *segment = &step->segments[i];
        status = run_segment(segment, logits, step->cancel, err);
        if (segment->wanted) logits += segment->wanted * base->vocabulary;
    }
    ((dnk_static_program *)base)->step_ns += dnk_clock_ns() - start;
    return status;
}

/* ---- Reaching the cache ---- */

static dnk_status refuse_rows(const dnk_cache_rows *rows, dnk_error *err) {
    return dnk_fail(err, DNK_UNSUPPORTED, "this pipeline's cache does not hold positions %zu to %zu", rows->position,
                    rows->position + rows->count - 1);
}

static dnk_status check_reals(const dnk_static_program *program, size_t layer, dnk_error *err) {
    for (size_t side = 0; side < DNK_SIDES; side++) {
        const dnk_strip strip = dnk_static_strip(program->rungs->chains, layer * DNK_SIDES + side, false);
        if (dnk_wire_holds_reals(&strip.wire)) continue;
        return dnk_fail(err, DNK_UNSUPPORTED, "this pipeline does not give the scale of its cache");
    }
    return DNK_OK;
}

/* The layer's keys, which its values follow. NULL if the state does not hold the rows. */
static dnk_strip *find_rows(const dnk_cache_rows *rows, size_t *out_row) {
    const dnk_static_state *state = (const dnk_static_state *)rows->state;
    size_t bank = 0;
    if (!state->rung ||
        !state->program->flavour->locate(state, rows->layer, rows->position, rows->count, &bank, out_row)) {
        return NULL;
    }
    return &state->banks[bank][rows->layer * DNK_SIDES];
}

dnk_status dnk_static_read_cache(dnk_program *base, const dnk_cache_rows *rows, dnk_error *err) {
    DNK_TRY(check_reals((dnk_static_program *)base, rows->layer, err));
    if (rows->count == 0) return DNK_OK;
    size_t row = 0;
    const dnk_strip *strips = find_rows(rows, &row);
    if (!strips) return refuse_rows(rows, err);
    dnk_strip_load(&strips[DNK_KEYS], row, rows->count, rows->keys);
    dnk_strip_load(&strips[DNK_VALUES], row, rows->count, rows->values);
    return DNK_OK;
}

/* A cache may come from QNN's shared allocator, which is a session's. So, like a step, this loads a graph first. */
static dnk_status make_room(dnk_static_state *state, size_t end, dnk_error *err) {
    if (state->rung && end <= state->chains->context) return DNK_OK;
    dnk_rung *rung = rung_for(state->program, end);
    if (state->rung) leave_behind(state->program, state->rung);
    DNK_TRY(dnk_chain_ready(&rung->chains[DNK_PHASE_TOKEN], err));
    return move_cache(state, rung, end, err);
}

dnk_status dnk_static_write_cache(dnk_program *base, const dnk_cache_rows *rows, dnk_error *err) {
    dnk_static_state *state = (dnk_static_state *)rows->state;
    const dnk_pipeline *pipeline = state->pipeline;
    const size_t end = rows->position + rows->count;
    DNK_TRY(check_reals((dnk_static_program *)base, rows->layer, err));
    if (rows->count == 0) return DNK_OK;
    if (end > pipeline->contexts[pipeline->context_count - 1]) return refuse_rows(rows, err);
    DNK_TRY(make_room(state, end, err));

    /* Of more rows than a ring has, it keeps the last. */
    const dnk_pipeline_layer *layer = &pipeline->layers[rows->layer];
    dnk_cache_rows kept = *rows;
    kept.count = dnk_min(rows->count, dnk_pipeline_past(pipeline, layer->span, state->chains->context));
    kept.position = end - kept.count;
    const size_t skipped = (rows->count - kept.count) * layer->heads * layer->head_size;
    size_t row = 0;
    const bool placed = state->program->flavour->extend(state, rows->layer, kept.position, end);
    dnk_strip *strips = placed ? find_rows(&kept, &row) : NULL;
    if (!strips) return refuse_rows(rows, err);
    dnk_strip_store(&strips[DNK_KEYS], row, kept.count, rows->keys + skipped);
    dnk_strip_store(&strips[DNK_VALUES], row, kept.count, rows->values + skipped);
    state->first_token = dnk_max(state->first_token, end);
    return DNK_OK;
}
