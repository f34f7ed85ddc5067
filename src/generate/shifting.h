/* How a text that may be longer than the context maps onto a history: what is dropped, when, and how it is known
 * again. */
#ifndef DNK_GENERATE_SHIFTING_H
#define DNK_GENERATE_SHIFTING_H

#include "generate/history.h"

/* Attention leans on the first few tokens whatever they are, and a model that loses them writes nonsense. */
static inline size_t dnk_shift_default_keep(size_t capacity) {
    return capacity < 8 ? capacity / 2 : 4;
}

/* Whether the shift of a full history moves its rows, and runs nothing. */
bool dnk_shift_is_in_place(const dnk_program *program, size_t capacity, size_t keep);

/* Makes a new history shift when it is full. `keep` is under the capacity. */
dnk_status dnk_history_allow_shift(dnk_history *history, size_t keep, dnk_error *err);

/* Writes the logits of the last `rows` tokens to `logits`. `rows` is at most `count`, and may be 0. */
dnk_status dnk_history_append(dnk_history *history, const int32_t *tokens, size_t count, size_t rows, float *logits,
                              dnk_error *err);
dnk_status dnk_history_assign(dnk_history *history, const int32_t *tokens, size_t count, size_t *out_reused,
                              dnk_error *err);

/* What another history's shifts have dropped. The fields are those of dnk_shifting. */
typedef struct dnk_gap {
    size_t keep;
    size_t dropped;
    uint64_t digest;
} dnk_gap;

/* Holds these checked tokens instead of its own, and runs nothing. If any were dropped, it takes over `gap.keep`, which
 * is under the capacity and within `count`. Only a history that shifts may be given more than fit. */
void dnk_history_replace(dnk_history *history, const int32_t *tokens, size_t count, dnk_gap gap);

#endif
