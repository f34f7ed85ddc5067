#include "api/reply.h"
#include "generate/batch.h"

static dnk_status check_member(dnk_reply *const *replies, size_t index, dnk_error *err) {
    const dnk_reply *reply = replies[index];
    if (!reply) return dnk_fail(err, DNK_INVALID_ARGUMENT, "reply %zu is NULL", index);
    if (reply->sequence->model != replies[0]->sequence->model) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "replies 0 and %zu are of different models", index);
    }
    for (size_t i = 0; i < index; i++) {
        if (replies[i]->sequence != reply->sequence) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "replies %zu and %zu continue the same sequence", i, index);
    }
    return DNK_OK;
}

dnk_status dnk_reply_batch(dnk_reply *const *replies, size_t count, dnk_error *err) {
    if (count == 0) return DNK_OK;
    if (!replies) return dnk_fail(err, DNK_INVALID_ARGUMENT, "replies is NULL");
    if (count > DNK_MAX_BATCH) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the batch has %zu replies; the limit is %d", count, DNK_MAX_BATCH);
    }
    dnk_generator *generators[DNK_MAX_BATCH];
    for (size_t i = 0; i < count; i++) {
        DNK_TRY(check_member(replies, i, err));
        generators[i] = &replies[i]->generator;
    }
    return dnk_batch_run(generators, count, &replies[0]->batch_logits, err);
}
