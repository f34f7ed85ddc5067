#include "generate/picker.h"

#include <stdlib.h>

dnk_status dnk_picker_init(dnk_picker *picker, size_t vocabulary, dnk_lexicon lexicon, const dnk_outline *outline,
                           const dnk_reply_options *options, dnk_error *err) {
    *picker = (dnk_picker){.vocabulary = vocabulary,
                           .wants_logprobs = options->logprobs || options->top_logprobs,
                           .top_logprobs = options->top_logprobs};
    (void)lexicon;
    if (outline || options->json_schema) return dnk_fail(err, DNK_UNSUPPORTED, "constrained output is not supported");
    if (options->top_logprobs > DNK_MAX_TOP_LOGPROBS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "top_logprobs is %u; the limit is %d", (unsigned)options->top_logprobs,
                        DNK_MAX_TOP_LOGPROBS);
    }
    DNK_TRY(dnk_sampler_create(options, vocabulary, &picker->sampler, err));
    DNK_TRY(dnk_bias_init(&picker->bias, options, vocabulary, err));
    if (!picker->bias.offsets) return DNK_OK;
    picker->adjusted = calloc(vocabulary, sizeof *picker->adjusted);
    return picker->adjusted ? DNK_OK : dnk_fail_memory(err);
}

void dnk_picker_free(dnk_picker *picker) {
    dnk_sampler_destroy(picker->sampler);
    dnk_bias_free(&picker->bias);
    free(picker->adjusted);
}

dnk_status dnk_picker_pick(dnk_picker *picker, const float *logits, int32_t *out_token, dnk_error *err) {
    if (picker->adjusted) dnk_bias_apply(&picker->bias, logits, picker->adjusted);
    DNK_TRY(dnk_sampler_pick(picker->sampler, picker->adjusted ? picker->adjusted : logits, out_token, err));
    dnk_bias_observe(&picker->bias, *out_token);
    if (picker->wants_logprobs) {
        dnk_logprobs_find(logits, picker->vocabulary, *out_token, picker->top_logprobs, &picker->logprobs);
    }
    return DNK_OK;
}
