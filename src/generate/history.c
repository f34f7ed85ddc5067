#include "generate/history.h"

#include <string.h>

#include "base/map.h"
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

dnk_status dnk_history_allow_shift(dnk_history *history, size_t keep, dnk_error *err) {
    history->shifting = (dnk_shifting){.keep = keep, .stride = dnk_divide_up(history->capacity - keep, 2)};
    if (!history->program->movable) return DNK_OK;
    return dnk_mover_init(&history->shifting.mover, history->program, history->turn, err);
}

dnk_status dnk_history_poll_cancel(dnk_history *history, dnk_error *err) {
    return atomic_exchange(&history->cancel, false) ? dnk_fail(err, DNK_CANCELLED, "cancelled") : DNK_OK;
}

static dnk_status run_step(dnk_history *history, const dnk_segment *segment, float *logits, dnk_error *err) {
    DNK_TRY(dnk_history_poll_cancel(history, err));
    const dnk_step step = {.segments = segment, .segment_count = 1, .logits = logits, .cancel = &history->cancel};
    history->cached = dnk_min(history->cached, segment->position);
    dnk_turn_take(history->turn);
    const dnk_status status = history->program->backend->step(history->program, &step, err);
    dnk_turn_pass(history->turn);

    /* A back end need not notice a request, so one that came during the step is honoured here. */
    if (status == DNK_OK || status == DNK_CANCELLED) DNK_TRY(dnk_history_poll_cancel(history, err));
    return status;
}

static size_t next_chunk(const dnk_program *program, size_t left) {
    const size_t odd = left % program->chunk;
    return program->short_first && odd ? odd : dnk_min(program->chunk, left);
}

/* Runs tokens [start, end) a chunk at a time, and on success makes `end` the length. */
static dnk_status evaluate(dnk_history *history, size_t start, size_t end, size_t rows, float *logits, dnk_error *err) {
    const size_t vocabulary = history->program->vocabulary;
    const size_t first_wanted = end - dnk_max(rows, 1);
    float *out = rows ? logits : history->draft;
    for (size_t position = start; position < end;) {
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

/* Whether `tokens` can follow `held` others. */
static dnk_status check_tokens(const dnk_history *history, size_t held, const int32_t *tokens, size_t count,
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

static dnk_status extend(dnk_history *history, const int32_t *tokens, size_t count, size_t rows, float *logits,
                         dnk_error *err) {
    memmove(history->tokens + history->length, tokens, count * sizeof *tokens); /* They may be our own, lent out. */
    DNK_TRY(evaluate(history, history->cached, history->length + count, rows, logits, err));
    history->revision++;
    return DNK_OK;
}

static void forget_dropped(dnk_shifting *shifting) {
    shifting->dropped = 0;
    shifting->digest = 0;
}

static void keep_prefix(dnk_history *history, size_t length) {
    if (length <= history->shifting.keep) forget_dropped(&history->shifting);
    if (length == history->length) return;
    history->length = length;
    history->cached = dnk_min(history->cached, length);
    history->has_logits = false;
    history->revision++;
}

/* Adds `count` tokens, a multiple of the stride, to a digest. */
static uint64_t digest_of(const dnk_shifting *shifting, uint64_t digest, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i += shifting->stride) {
        digest = dnk_hash(tokens + i, shifting->stride * sizeof *tokens, digest);
    }
    return digest;
}

/* Drops the `count` tokens after the kept ones. Rows that cannot be moved, or that a failure spoils, are only marked as
 * not cached, so whatever happens the next step finds a sound state. */
static dnk_status drop(dnk_history *history, size_t count, dnk_error *err) {
    DNK_TRY(dnk_history_poll_cancel(history, err));
    dnk_shifting *shifting = &history->shifting;
    const size_t keep = shifting->keep;
    const size_t from = keep + count;
    const size_t moved = history->program->movable && history->cached > from ? history->cached - from : 0;
    shifting->digest = digest_of(shifting, shifting->digest, history->tokens + keep, count);
    shifting->dropped += count;
    memmove(history->tokens + keep, history->tokens + from, (history->length - from) * sizeof *history->tokens);
    history->length -= count;
    history->cached = dnk_min(history->cached, keep);
    history->has_logits = false;
    history->revision++;
    DNK_TRY(dnk_mover_run(&shifting->mover, history->state, from, keep, moved, err));
    history->cached += moved;
    return DNK_OK;
}

/* Fills the context, shifts, and so on. Shifts thus fall on the same tokens however a text is split into calls. */
static dnk_status extend_shifting(dnk_history *history, const int32_t *tokens, size_t count, size_t rows, float *logits,
                                  dnk_error *err) {
    const size_t unwanted = count - rows;
    for (size_t done = 0; done < count;) {
        if (history->length == history->capacity) DNK_TRY(drop(history, history->shifting.stride, err));
        const size_t end = done + dnk_min(count - done, history->capacity - history->length);
        const size_t first = dnk_max(done, unwanted);
        const size_t wanted = end > first ? end - first : 0;
        float *out = wanted ? logits + (first - unwanted) * history->program->vocabulary : NULL;
        DNK_TRY(extend(history, tokens + done, end - done, wanted, out, err));
        done = end;
    }
    return DNK_OK;
}

dnk_status dnk_history_append(dnk_history *history, const int32_t *tokens, size_t count, size_t rows, float *logits,
                              dnk_error *err) {
    DNK_TRY(check_tokens(history, history->length, tokens, count, err));
    if (count == 0) return DNK_OK;
    if (count <= history->capacity - history->length) return extend(history, tokens, count, rows, logits, err);

    if (count <= history->capacity) tokens = memcpy(history->spare, tokens, count * sizeof *tokens);
    const dnk_shifting *shifting = &history->shifting;
    const size_t before = history->length + shifting->dropped;
    const dnk_status status = extend_shifting(history, tokens, count, rows, logits, err);
    if (status == DNK_OK) return DNK_OK;
    const bool any_left = before > shifting->keep + shifting->dropped;
    keep_prefix(history, any_left ? before - shifting->dropped : dnk_min(before, shifting->keep));
    return status;
}

static size_t common_prefix(const int32_t *a, const int32_t *b, size_t count) {
    size_t shared = 0;
    while (shared < count && a[shared] == b[shared]) shared++;
    return shared;
}

/* How many of the held tokens are also in `text`, at the places that the dropped ones leave them. */
static size_t match_text(dnk_history *history, const int32_t *text, size_t count) {
    dnk_shifting *shifting = &history->shifting;
    const size_t literal = common_prefix(text, history->tokens, dnk_min(count, history->length));
    const size_t keep = shifting->keep;
    const size_t resumed = keep + shifting->dropped;
    if (shifting->dropped == 0 || literal < keep) return literal;
    if (count >= resumed && digest_of(shifting, 0, text + keep, shifting->dropped) == shifting->digest) {
        const size_t rest = dnk_min(count - resumed, history->length - keep);
        return keep + common_prefix(text + resumed, history->tokens + keep, rest);
    }
    /* The rows after a gap have seen what was dropped, so a text that only begins like them must not have them. */
    if (literal < history->length) return keep;
    forget_dropped(shifting);
    return literal;
}

/* Runs the kept tokens that are not held yet, and those after the gap. */
static dnk_status skip_to_tail(dnk_history *history, const int32_t *text, size_t count, size_t gap, dnk_error *err) {
    dnk_shifting *shifting = &history->shifting;
    const size_t keep = shifting->keep;
    memcpy(history->tokens, text, keep * sizeof *text);
    memcpy(history->tokens + keep, text + keep + gap, (count - gap - keep) * sizeof *text);
    DNK_TRY(evaluate(history, history->cached, count - gap, 0, NULL, err));
    shifting->dropped = gap;
    shifting->digest = digest_of(shifting, 0, text + keep, gap);
    history->revision++;
    return DNK_OK;
}

dnk_status dnk_history_assign(dnk_history *history, const int32_t *tokens, size_t count, size_t *out_reused,
                              dnk_error *err) {
    *out_reused = 0;
    DNK_TRY(check_tokens(history, 0, tokens, count, err));
    const dnk_shifting *shifting = &history->shifting;
    const size_t gap = count > history->capacity ? dnk_round_up(count - history->capacity, shifting->stride) : 0;
    size_t shared = match_text(history, tokens, count);

    /* Held tokens past the kept ones serve only if some lie beyond the new gap, and their rows can be moved there. */
    const bool reaches = gap > shifting->dropped && shared + shifting->dropped > shifting->keep + gap;
    if (gap != shifting->dropped && !(reaches && history->program->movable)) shared = dnk_min(shared, shifting->keep);
    keep_prefix(history, shared);
    if (gap && shared <= shifting->keep) {
        *out_reused = shared + gap;
        return skip_to_tail(history, tokens, count, gap, err);
    }
    const size_t reused = shared + shifting->dropped;
    *out_reused = reused;
    if (gap > shifting->dropped) DNK_TRY(drop(history, gap - shifting->dropped, err));
    return reused < count ? extend(history, tokens + reused, count - reused, 0, NULL, err) : DNK_OK;
}

dnk_status dnk_history_rewind(dnk_history *history, size_t length, dnk_error *err) {
    if (length > history->length) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "cannot rewind to %zu tokens: the sequence holds %zu", length,
                        history->length);
    }
    keep_prefix(history, length);
    atomic_store(&history->cancel, false);
    return DNK_OK;
}

dnk_status dnk_history_logits(dnk_history *history, const float **out, dnk_error *err) {
    *out = NULL;
    if (history->length == 0) return dnk_fail(err, DNK_INVALID_ARGUMENT, "an empty sequence has no logits");
    if (!history->has_logits) {
        DNK_TRY(evaluate(history, dnk_min(history->cached, history->length - 1), history->length, 0, NULL, err));
    }
    *out = history->logits;
    return DNK_OK;
}
