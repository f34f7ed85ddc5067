#include "generate/history.h"

#include <string.h>

#include "base/size.h"

_Static_assert(ATOMIC_BOOL_LOCK_FREE == 2, "a signal handler may cancel");

enum { FLOATS_PER_CACHE_LINE = 16 };

dnk_status dnk_history_init(dnk_history *history, dnk_program *program, dnk_turn *turn, size_t capacity,
                            dnk_error *err) {
    *history = (dnk_history){.program = program, .turn = turn, .capacity = capacity};
    const size_t row = dnk_round_up(program->vocabulary, FLOATS_PER_CACHE_LINE);
    size_t bytes = 0;
    if (!dnk_size_mul(capacity, 2 * sizeof(int32_t), &bytes) || !dnk_size_add(bytes, 2 * row * sizeof(float), &bytes)) {
        return dnk_fail_memory(err);
    }
    DNK_TRY(dnk_region_create(bytes, "a sequence's tokens and logits", &history->memory, err));
    history->logits = (float *)history->memory.data;
    history->draft = history->logits + row;
    history->tokens = (int32_t *)(history->draft + row);
    history->spare = history->tokens + capacity;
    return program->backend->create_state(program, capacity, &history->state, err);
}

void dnk_history_free(dnk_history *history) {
    if (history->state) history->program->backend->destroy_state(history->state);
    history->state = NULL;
    dnk_mover_free(&history->shifting.mover);
    dnk_region_free(&history->memory);
}

static atomic_bool *cancel_flag(dnk_history *history) {
    return history->leader ? &history->leader->cancel : &history->cancel;
}

dnk_status dnk_history_poll_cancel(dnk_history *history, dnk_error *err) {
    return atomic_exchange(cancel_flag(history), false) ? dnk_fail(err, DNK_CANCELLED, "cancelled") : DNK_OK;
}

void dnk_history_will_write(dnk_history *history, const dnk_segment *segment) {
    history->cached = dnk_min(history->cached, segment->position);
    const size_t floor = dnk_ring_floor(history->program, segment->position + segment->count);
    history->floor = segment->position ? dnk_max(history->floor, floor) : floor; /* A step that fails writes too. */
    history->touched = true;
}

dnk_status dnk_history_step(const dnk_history *history, const dnk_step *step, dnk_error *err) {
    dnk_turn_take(history->turn);
    const dnk_status status = history->program->backend->step(history->program, step, err);
    dnk_turn_pass(history->turn);
    return status;
}

static dnk_status run_step(dnk_history *history, const dnk_segment *segment, float *logits, dnk_error *err) {
    DNK_TRY(dnk_history_poll_cancel(history, err));
    const dnk_step step = {.segments = segment, .segment_count = 1, .logits = logits, .cancel = cancel_flag(history)};
    dnk_history_will_write(history, segment);
    const dnk_status status = dnk_history_step(history, &step, err);

    /* A back end need not notice a request, so one that came during the step is honoured here. */
    if (status == DNK_OK || status == DNK_CANCELLED) DNK_TRY(dnk_history_poll_cancel(history, err));
    return status;
}

static size_t next_chunk(const dnk_program *program, size_t left) {
    const size_t odd = left % program->chunk;
    return program->short_first && odd ? odd : dnk_min(program->chunk, left);
}

dnk_status dnk_history_evaluate(dnk_history *history, size_t start, size_t end, size_t rows, float *logits,
                                dnk_error *err) {
    const size_t vocabulary = history->program->vocabulary;
    const size_t first_wanted = end - dnk_max(rows, 1);
    history->ahead = 0;
    float *out = rows ? logits : history->draft;
    for (size_t position = start < history->floor ? 0 : start; position < end;) {
        const size_t next = position + next_chunk(history->program, end - position);
        const dnk_segment segment = {.state = history->state,
                                     .tokens = history->tokens + position,
                                     .count = next - position,
                                     .position = position,
                                     .wanted = next > first_wanted ? next - dnk_max(position, first_wanted) : 0};
        DNK_TRY(run_step(history, &segment, out, err));
        out += segment.wanted * vocabulary;
        position = next;
    }
    if (rows) memcpy(history->draft, out - vocabulary, vocabulary * sizeof *out);
    float *const previous = history->logits;
    history->logits = history->draft;
    history->draft = previous;
    history->has_logits = true;
    history->length = history->cached = end;
    return DNK_OK;
}

dnk_status dnk_history_check(const dnk_history *history, size_t held, const int32_t *tokens, size_t count,
                             dnk_error *err) {
    if (count > history->capacity - held && !history->shifting.stride) {
        if (held == 0) {
            return dnk_fail(err, DNK_CONTEXT_FULL, "%zu tokens do not fit in a context of %zu", count,
                            history->capacity);
        }
        return dnk_fail(err, DNK_CONTEXT_FULL, "%zu more tokens do not fit in a context of %zu that holds %zu", count,
                        history->capacity, held);
    }
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] < 0 || (size_t)tokens[i] >= history->program->vocabulary) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "token id %d, at index %zu, is outside the vocabulary of %zu",
                            (int)tokens[i], i, history->program->vocabulary);
        }
    }
    return DNK_OK;
}

dnk_status dnk_history_extend(dnk_history *history, const int32_t *tokens, size_t count, size_t rows, float *logits,
                              dnk_error *err) {
    memmove(history->tokens + history->length, tokens, count * sizeof *tokens); /* They may be our own, lent out. */
    DNK_TRY(dnk_history_evaluate(history, history->cached, history->length + count, rows, logits, err));
    history->revision++;
    return DNK_OK;
}

void dnk_history_truncate(dnk_history *history, size_t length) {
    if (length <= history->shifting.keep) dnk_shifting_forget(&history->shifting);
    if (length == history->length) return;
    history->length = length;
    history->ahead = 0;
    history->cached = dnk_min(history->cached, length);
    history->has_logits = false;
    history->revision++;
}

static void grow_to(dnk_history *history, size_t length, size_t ahead, const float *logits) {
    history->length = history->cached = length;
    history->ahead = ahead;
    memcpy(history->logits, logits, history->program->vocabulary * sizeof *logits);
    history->revision++;
}

dnk_status dnk_history_look_ahead(dnk_history *history, size_t guesses, float *logits, dnk_error *err) {
    const size_t length = history->length + 1;
    DNK_TRY(dnk_history_evaluate(history, history->cached, length + guesses, 1 + guesses, logits, err));
    grow_to(history, length, guesses, logits);
    return DNK_OK;
}

void dnk_history_accept(dnk_history *history, const float *logits) {
    grow_to(history, history->length + 1, history->ahead - 1, logits);
}

dnk_status dnk_history_rewind(dnk_history *history, size_t length, dnk_error *err) {
    if (length > history->length) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "cannot rewind to %zu tokens: the sequence holds %zu", length,
                        history->length);
    }
    dnk_history_truncate(history, length);
    atomic_store(&history->cancel, false);
    return DNK_OK;
}

dnk_status dnk_history_logits(dnk_history *history, const float **out, dnk_error *err) {
    *out = NULL;
    if (history->length == 0) return dnk_fail(err, DNK_INVALID_ARGUMENT, "an empty sequence has no logits");
    if (!history->has_logits) {
        DNK_TRY(dnk_history_evaluate(history, dnk_min(history->cached, history->length - 1), history->length, 0, NULL,
                                     err));
    }
    *out = history->logits;
    return DNK_OK;
}
