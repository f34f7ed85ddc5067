#include "generate/shifting.h"

#include "base/map.h"
#include "base/size.h"

static size_t stride_of(size_t capacity, size_t keep) {
    return dnk_divide_up(capacity - keep, 2);
}

bool dnk_shift_is_in_place(const dnk_program *program, size_t capacity, size_t keep) {
    const size_t from = keep + stride_of(capacity, keep);
    dnk_move move = {.from = from, .to = keep, .count = capacity - from, .floor = dnk_ring_floor(program, capacity)};
    return dnk_move_plan(program, &move);
}

dnk_status dnk_history_allow_shift(dnk_history *history, size_t keep, dnk_error *err) {
    history->shifting = (dnk_shifting){.keep = keep, .stride = stride_of(history->capacity, keep)};
    if (!history->program->movable) return DNK_OK;
    return dnk_mover_init(&history->shifting.mover, history->program, history->turn, history->capacity, err);
}

/* The tokens after the kept ones that shifts would drop from a text of this length. */
static size_t gap_in(const dnk_history *history, size_t count) {
    const size_t stride = history->shifting.stride;
    return stride && count > history->capacity ? dnk_round_up(count - history->capacity, stride) : 0;
}

/* A token at a time, so that it does not depend on where shifts fell, and holds in a context of another size. */
static uint64_t digest_of(uint64_t digest, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++) digest = dnk_hash(tokens + i, sizeof *tokens, digest);
    return digest;
}

/* False if the rows after the `count` tokens that follow the kept ones cannot take their place. */
static bool plan_drop(const dnk_history *history, size_t cached, size_t count, dnk_move *out) {
    const size_t from = history->shifting.keep + count;
    if (cached <= from || cached < history->floor) return false;
    *out = (dnk_move){.from = from, .to = history->shifting.keep, .count = cached - from, .floor = history->floor};
    return dnk_move_plan(history->program, out);
}

/* Drops the `count` tokens after the kept ones. Rows that cannot be moved, or that a failure spoils, are only marked as
 * not cached, so whatever happens the next step finds a sound state. */
static dnk_status drop(dnk_history *history, size_t count, dnk_error *err) {
    DNK_TRY(dnk_history_poll_cancel(history, err));
    dnk_shifting *shifting = &history->shifting;
    const size_t keep = shifting->keep;
    const size_t from = keep + count;
    dnk_move move;
    const bool moves = plan_drop(history, history->cached, count, &move);
    shifting->digest = digest_of(shifting->digest, history->tokens + keep, count);
    shifting->dropped += count;
    memmove(history->tokens + keep, history->tokens + from, (history->length - from) * sizeof *history->tokens);
    history->length -= count;
    history->ahead = 0;
    history->cached = dnk_min(history->cached, keep);
    history->has_logits = false;
    history->revision++;
    if (!moves) return DNK_OK;
    if (move.floor) history->cached = 0; /* In a ring, a moved row may land on a kept one. */
    DNK_TRY(dnk_mover_run(&shifting->mover, history->state, &move, err));
    history->cached = keep + move.count;
    history->floor = move.floor_after;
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
        DNK_TRY(dnk_history_extend(history, tokens + done, end - done, wanted, out, err));
        done = end;
    }
    return DNK_OK;
}

dnk_status dnk_history_append(dnk_history *history, const int32_t *tokens, size_t count, size_t rows, float *logits,
                              dnk_error *err) {
    DNK_TRY(dnk_history_check(history, history->length, tokens, count, err));
    if (count == 0) return DNK_OK;
    if (count <= history->capacity - history->length) {
        return dnk_history_extend(history, tokens, count, rows, logits, err);
    }

    if (count <= history->capacity) tokens = memcpy(history->spare, tokens, count * sizeof *tokens);
    const dnk_shifting *shifting = &history->shifting;
    const size_t before = history->length + shifting->dropped;
    const dnk_status status = extend_shifting(history, tokens, count, rows, logits, err);
    if (status == DNK_OK) return DNK_OK;
    const bool any_left = before > shifting->keep + shifting->dropped;
    dnk_history_truncate(history, any_left ? before - shifting->dropped : dnk_min(before, shifting->keep));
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
    if (count >= resumed && digest_of(0, text + keep, shifting->dropped) == shifting->digest) {
        const size_t rest = dnk_min(count - resumed, history->length - keep);
        return keep + common_prefix(text + resumed, history->tokens + keep, rest);
    }
    /* The rows after a gap have seen what was dropped, so a text that only begins like them must not have them. */
    if (literal < history->length) return keep;
    dnk_shifting_forget(shifting);
    return literal;
}

/* Takes a text, less `gap` tokens after its first `head`. */
static void copy_around(dnk_history *history, const int32_t *text, size_t count, size_t head, size_t gap) {
    memcpy(history->tokens, text, head * sizeof *text);
    memcpy(history->tokens + head, text + head + gap, (count - gap - head) * sizeof *text);
}

/* Runs the kept tokens that are not held yet, and those after the gap. */
static dnk_status skip_to_tail(dnk_history *history, const int32_t *text, size_t count, size_t gap, dnk_error *err) {
    dnk_shifting *shifting = &history->shifting;
    const size_t keep = shifting->keep;
    copy_around(history, text, count, keep, gap);
    DNK_TRY(dnk_history_evaluate(history, history->cached, count - gap, 0, NULL, err));
    shifting->dropped = gap;
    shifting->digest = digest_of(0, text + keep, gap);
    history->revision++;
    return DNK_OK;
}

dnk_status dnk_history_assign(dnk_history *history, const int32_t *tokens, size_t count, size_t *out_reused,
                              dnk_error *err) {
    *out_reused = 0;
    DNK_TRY(dnk_history_check(history, 0, tokens, count, err));
    const dnk_shifting *shifting = &history->shifting;
    const size_t gap = gap_in(history, count);
    size_t shared = match_text(history, tokens, count);

    /* Held tokens past the kept ones serve only if some lie beyond the new gap, and their rows can be moved there. */
    dnk_move move;
    const bool moves =
        gap > shifting->dropped && plan_drop(history, dnk_min(shared, history->cached), gap - shifting->dropped, &move);
    if (gap != shifting->dropped && !moves) shared = dnk_min(shared, shifting->keep);
    dnk_history_truncate(history, shared);
    if (gap && shared <= shifting->keep) {
        *out_reused = dnk_history_usable(history) + gap;
        return skip_to_tail(history, tokens, count, gap, err);
    }
    const size_t known = shared + shifting->dropped;
    *out_reused = dnk_history_usable(history) + shifting->dropped;
    if (gap > shifting->dropped) DNK_TRY(drop(history, gap - shifting->dropped, err));
    return known < count ? dnk_history_extend(history, tokens + known, count - known, 0, NULL, err) : DNK_OK;
}

void dnk_history_replace(dnk_history *history, const int32_t *tokens, size_t count, dnk_gap gap) {
    dnk_shifting *shifting = &history->shifting;
    if (gap.dropped) {
        shifting->keep = gap.keep;
        if (shifting->stride) shifting->stride = stride_of(history->capacity, gap.keep);
    }
    const size_t excess = gap_in(history, count);
    const size_t head = dnk_min(shifting->keep, count);
    shifting->dropped = gap.dropped + excess;
    shifting->digest = digest_of(gap.digest, tokens + head, excess);
    copy_around(history, tokens, count, head, excess);
    history->length = count - excess;
    history->cached = history->ahead = 0;
    history->has_logits = false;
    history->revision++;
}
