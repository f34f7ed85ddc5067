#include "generate/picker.h"

#include <float.h>
#include <stdlib.h>

static dnk_status constrain(dnk_picker *picker, dnk_lexicon lexicon, const dnk_outline *outline,
                            const dnk_reply_options *options, dnk_error *err) {
    DNK_TRY(outline
                ? dnk_constraint_create(lexicon, picker->vocabulary, outline, &picker->constraint, err)
                : dnk_constraint_parse(lexicon, picker->vocabulary, options->json_schema, &picker->constraint, err));
    const bool filters = options->top_k || (options->top_p > 0 && options->top_p < 1) || options->min_p > 0;
    picker->draws_first = options->temperature == 0 || !filters;
    picker->best = options->temperature == 0 ? 1 : options->top_k;
    picker->masked = calloc(picker->vocabulary, sizeof *picker->masked);
    return picker->masked ? DNK_OK : dnk_fail_memory(err);
}

dnk_status dnk_picker_init(dnk_picker *picker, size_t vocabulary, dnk_lexicon lexicon, const dnk_outline *outline,
                           const dnk_reply_options *options, dnk_error *err) {
    *picker = (dnk_picker){.vocabulary = vocabulary,
                           .wants_logprobs = options->logprobs || options->top_logprobs,
                           .top_logprobs = options->top_logprobs};
    if (options->top_logprobs > DNK_MAX_TOP_LOGPROBS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "top_logprobs is %u; the limit is %d", (unsigned)options->top_logprobs,
                        DNK_MAX_TOP_LOGPROBS);
    }
    const bool is_constrained = outline || options->json_schema;
    dnk_reply_options sampling = *options;
    if (is_constrained && sampling.top_k && sampling.top_k < vocabulary) {
        /* The mask applies top-k, which spares it most tokens. A min-p that drops nothing keeps the sampler drawing as
         * it does under a filter, and so in step with a draft model's. */
        sampling.top_k = 0;
        if (sampling.min_p == 0) sampling.min_p = FLT_MIN;
    }
    DNK_TRY(dnk_sampler_create(&sampling, vocabulary, &picker->sampler, err));
    DNK_TRY(dnk_logit_bias_init(&picker->bias, options, vocabulary, err));
    if (is_constrained) DNK_TRY(constrain(picker, lexicon, outline, options, err));
    if (!picker->bias.offsets) return DNK_OK;
    picker->adjusted = calloc(vocabulary, sizeof *picker->adjusted);
    return picker->adjusted ? DNK_OK : dnk_fail_memory(err);
}

void dnk_picker_free(dnk_picker *picker) {
    dnk_sampler_destroy(picker->sampler);
    dnk_logit_bias_free(&picker->bias);
    free(picker->adjusted);
    dnk_constraint_destroy(picker->constraint);
    free(picker->masked);
}

static dnk_status explain_empty_mask(dnk_picker *picker, dnk_error *err) {
    memset(picker->masked, 0, picker->vocabulary * sizeof *picker->masked);
    if (!dnk_constraint_mask(picker->constraint, picker->masked, 0, picker->masked)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "the model's vocabulary cannot spell what the schema needs next");
    }
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "%s every token that the schema allows next",
                    picker->adjusted ? "the biases ban" : "the model rules out");
}

/* Either way, a token's chance is what it would be if the logits were masked first. */
static dnk_status pick_allowed(dnk_picker *picker, const float *logits, int32_t *out_token, dnk_error *err) {
    if (picker->draws_first) {
        DNK_TRY(dnk_sampler_pick(picker->sampler, logits, out_token, err));
        if (dnk_constraint_advance(picker->constraint, *out_token)) return DNK_OK;
    }
    *out_token = -1;
    if (!dnk_constraint_mask(picker->constraint, logits, picker->best, picker->masked)) {
        return explain_empty_mask(picker, err);
    }
    DNK_TRY(dnk_sampler_pick(picker->sampler, picker->masked, out_token, err));
    dnk_constraint_advance(picker->constraint, *out_token);
    return DNK_OK;
}

dnk_status dnk_picker_pick(dnk_picker *picker, const float *logits, int32_t *out_token, dnk_error *err) {
    if (picker->adjusted) dnk_logit_bias_apply(&picker->bias, logits, picker->adjusted);
    const float *biased = picker->adjusted ? picker->adjusted : logits;
    DNK_TRY(picker->constraint ? pick_allowed(picker, biased, out_token, err)
                               : dnk_sampler_pick(picker->sampler, biased, out_token, err));
    dnk_logit_bias_observe(&picker->bias, *out_token);
    if (picker->wants_logprobs) {
        dnk_logprobs_find(logits, picker->vocabulary, *out_token, picker->top_logprobs, &picker->logprobs);
    }
    return DNK_OK;
}
