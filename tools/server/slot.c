#include "server/slot.h"

#include "common/clock.h"

enum { SINK_TOKENS = 4, SAVED_PER_LOST = 2 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

dnk_status dnk_server_slot_open(dnk_server_slot *slot, const dnk_server_model *model, dnk_error *err) {
    *slot = (dnk_server_slot){.keep = least(SINK_TOKENS, model->info.context / 2)};
    const dnk_sequence_options options = {.struct_size = sizeof options,
                                          .max_tokens = model->info.context,
                                          .keep = (uint32_t)slot->keep,
                                          .shift = model->shifts};
    return dnk_sequence_create(model->handle, &options, &slot->sequence, err);
}

void dnk_server_slot_close(dnk_server_slot *slot) {
    dnk_sequence_destroy(slot->sequence);
}

static size_t common_prefix(const int32_t *a, size_t a_count, const int32_t *b, size_t b_count) {
    const size_t most = least(a_count, b_count);
    size_t count = 0;
    while (count < most && a[count] == b[count]) count++;
    return count;
}

/* How far the prompt agrees with the slot's text. What a shift has dropped is taken on trust here, and checked by
 * dnk_sequence_assign. */
static size_t shared_tokens(const dnk_server_slot *slot, const dnk_server_request *request) {
    const int32_t *held = dnk_sequence_tokens(slot->sequence);
    const size_t length = dnk_sequence_length(slot->sequence), dropped = dnk_sequence_dropped(slot->sequence);
    const size_t count = request->prompt_count, keep = slot->keep;
    const size_t front = common_prefix(held, dropped ? keep : length, request->prompt, count);
    if (!dropped || front < keep || count <= keep + dropped) return front;
    const size_t resumed = keep + dropped;
    const size_t back = common_prefix(held + keep, length - keep, request->prompt + resumed, count - resumed);
    return back ? resumed + back : front;
}

/* What another conversation would have to run again. A prompt that starts with the slot's last one is no other. */
static size_t lost_tokens(const dnk_server_slot *slot, size_t shared) {
    if (shared >= slot->last_count) return 0;
    return dnk_sequence_length(slot->sequence) + dnk_sequence_dropped(slot->sequence) - shared;
}

/* The slot that has been free the longest, unless another saves well more than taking it destroys. So conversations
 * that have only a system message in common get a slot each. */
static dnk_server_slot *choose(dnk_server_slot *slots, size_t count, const dnk_server_request *request) {
    dnk_server_slot *best = NULL;
    for (dnk_server_slot *slot = slots; slot < slots + count; slot++) {
        if (!slot->request && (!best || slot->freed_at < best->freed_at)) best = slot;
    }
    if (!best) return NULL;
    const size_t baseline = shared_tokens(best, request);
    size_t most = baseline;
    for (dnk_server_slot *slot = slots; slot < slots + count; slot++) {
        const size_t shared = slot->request ? 0 : shared_tokens(slot, request);
        if (shared <= most || shared - baseline < SAVED_PER_LOST * lost_tokens(slot, shared)) continue;
        best = slot;
        most = shared;
    }
    return best;
}

dnk_server_slot *dnk_server_slot_take(dnk_server_slot *slots, size_t count, const dnk_server_request *request) {
    dnk_server_slot *slot = choose(slots, count, request);
    if (!slot) return NULL;
    slot->request = request;
    slot->last_count = request->prompt_count;
    slot->prefilled = 0;
    slot->tally = (dnk_server_tally){0};
    return slot;
}

void dnk_server_slot_release(dnk_server_slot *slot) {
    dnk_reply_destroy(slot->reply);
    dnk_sequence_rewind(slot->sequence, dnk_sequence_length(slot->sequence), NULL); /* Withdraws a late cancel. */
    slot->reply = NULL;
    slot->request = NULL;
    slot->freed_at = dnk_now();
}

/* The prompt's last token always runs, for its logits. */
static dnk_status reuse_prefix(dnk_server_slot *slot, size_t end, dnk_error *err) {
    const dnk_server_request *request = slot->request;
    dnk_status status = dnk_sequence_assign(slot->sequence, request->prompt, end, &slot->tally.cached, err);
    if (status != DNK_OK || slot->tally.cached < request->prompt_count) return status;
    slot->tally.cached--;
    status = dnk_sequence_rewind(slot->sequence, dnk_sequence_length(slot->sequence) - 1, err);
    return status == DNK_OK ? dnk_sequence_append(slot->sequence, request->prompt + end - 1, 1, err) : status;
}

dnk_status dnk_server_slot_prefill(dnk_server_slot *slot, size_t chunk, dnk_error *err) {
    const dnk_server_request *request = slot->request;
    const size_t start = slot->prefilled ? slot->prefilled : shared_tokens(slot, request);
    const size_t end = least(request->prompt_count, start + chunk);
    const double started_at = dnk_now();
    const dnk_status status = slot->prefilled
                                  ? dnk_sequence_append(slot->sequence, request->prompt + start, end - start, err)
                                  : reuse_prefix(slot, end, err);
    slot->tally.prefill_seconds += dnk_now() - started_at;
    if (status != DNK_OK) return status;
    slot->prefilled = end;
    return end < request->prompt_count ? DNK_OK : dnk_reply_create(slot->sequence, &request->reply, &slot->reply, err);
}

dnk_status dnk_server_slot_next(dnk_server_slot *slot, dnk_piece *piece, dnk_error *err) {
    *piece = (dnk_piece){.struct_size = sizeof *piece};
    const dnk_status status = dnk_reply_next(slot->reply, piece, err);
    if (status != DNK_OK || piece->token < 0) return status;
    const double now = dnk_now();
    if (slot->tally.generated++ == 0) slot->first_token_at = now;
    slot->tally.decode_seconds = now - slot->first_token_at;
    return DNK_OK;
}
