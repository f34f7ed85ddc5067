/* Log probabilities of a row of logits. */
#ifndef DNK_GENERATE_LOGPROBS_H
#define DNK_GENERATE_LOGPROBS_H

#include "base/status.h"

enum { DNK_MAX_TOP_LOGPROBS = 100 };

typedef struct dnk_logprobs {
    float picked;
    size_t top_count;
    dnk_token_value top[DNK_MAX_TOP_LOGPROBS]; /* Likeliest first; of equals, the lowest id first. */
} dnk_logprobs;

/* Of `token`, and of the `top` likeliest. Some logit is finite, and none is NaN or +infinity. */
void dnk_logprobs_find(const float *logits, size_t vocabulary, int32_t token, size_t top, dnk_logprobs *out);

#endif
