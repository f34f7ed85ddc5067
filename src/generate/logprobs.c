#include "generate/logprobs.h"

#include <math.h>

#include "base/size.h"

/* Fills `best` with the `wanted` largest logits, of which there are at least so many. */
static void find_largest(const float *logits, size_t vocabulary, size_t wanted, dnk_token_value *best) {
    size_t held = 0;
    for (size_t id = 0; id < vocabulary; id++) {
        if (held == wanted && logits[id] <= best[held - 1].value) continue;
        size_t place = held < wanted ? held++ : held - 1;
        for (; place > 0 && best[place - 1].value < logits[id]; place--) best[place] = best[place - 1];
        best[place] = (dnk_token_value){(int32_t)id, logits[id]};
    }
}

void dnk_logprobs_find(const float *logits, size_t vocabulary, int32_t token, size_t top, dnk_logprobs *out) {
    out->top_count = dnk_min(top, vocabulary);
    find_largest(logits, vocabulary, dnk_max(out->top_count, 1), out->top);
    const float peak = out->top[0].value;
    double total = 0;
    for (size_t id = 0; id < vocabulary; id++) total += expf(logits[id] - peak);
    const double offset = peak + log(total);
    out->picked = (float)(logits[token] - offset);
    for (size_t i = 0; i < out->top_count; i++) out->top[i].value = (float)(out->top[i].value - offset);
}
