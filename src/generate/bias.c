#include "generate/bias.h"

#include <math.h>
#include <stdlib.h>

/* Far past any difference between logits, and so small that no sum of them overflows. */
static const float LARGEST = 1e6F;

static dnk_status check_penalty(const char *name, float value, dnk_error *err) {
    if (fabsf(value) <= LARGEST) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "%s is %g; it must be from %g to %g", name, value, -LARGEST, LARGEST);
}

static dnk_status add_biases(dnk_logit_bias *bias, const dnk_token_value *biases, size_t count, dnk_error *err) {
    for (const dnk_token_value *each = biases; each < biases + count; each++) {
        if (each->token < 0 || (size_t)each->token >= bias->vocabulary) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "a bias is for token %d, outside the vocabulary of %zu",
                            (int)each->token, bias->vocabulary);
        }
        if (each->value != -INFINITY) DNK_TRY(check_penalty("a bias", each->value, err));
        bias->offsets[each->token] += each->value;
    }
    for (size_t id = 0; id < bias->vocabulary; id++) {
        if (bias->offsets[id] != -INFINITY) return DNK_OK;
    }
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "the biases ban every token");
}

dnk_status dnk_logit_bias_init(dnk_logit_bias *bias, const dnk_reply_options *options, size_t vocabulary,
                               dnk_error *err) {
    *bias = (dnk_logit_bias){vocabulary, options->presence_penalty, options->frequency_penalty, NULL, NULL};
    DNK_TRY(check_penalty("presence_penalty", bias->presence, err));
    DNK_TRY(check_penalty("frequency_penalty", bias->frequency, err));
    if (options->bias_count && !options->biases) return dnk_fail(err, DNK_INVALID_ARGUMENT, "biases is NULL");
    if (options->bias_count == 0 && bias->presence == 0 && bias->frequency == 0) return DNK_OK;
    bias->offsets = calloc(vocabulary, sizeof *bias->offsets);
    bias->used = calloc(vocabulary, sizeof *bias->used);
    if (!bias->offsets || !bias->used) return dnk_fail_memory(err);
    return options->bias_count ? add_biases(bias, options->biases, options->bias_count, err) : DNK_OK;
}

void dnk_logit_bias_free(dnk_logit_bias *bias) {
    free(bias->offsets);
    free(bias->used);
}

void dnk_logit_bias_apply(const dnk_logit_bias *bias, const float *logits, float *out) {
    for (size_t id = 0; id < bias->vocabulary; id++) out[id] = logits[id] + bias->offsets[id];
}

void dnk_logit_bias_observe(dnk_logit_bias *bias, int32_t token) {
    if (!bias->offsets) return;
    bias->offsets[token] -= bias->frequency + (bias->used[token] ? 0 : bias->presence);
    bias->used[token] = true;
}
