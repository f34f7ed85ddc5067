/* From the model's logits to a reply's next token: biases, the constraint, the sampler and log probabilities. */
#ifndef DNK_GENERATE_PICKER_H
#define DNK_GENERATE_PICKER_H

#include "constrain/constraint.h"
#include "generate/bias.h"
#include "generate/logprobs.h"
#include "generate/sampler.h"

typedef struct dnk_picker {
    size_t vocabulary;
    dnk_logit_bias bias;
    dnk_sampler *sampler;
    float *adjusted;            /* [vocabulary], the logits with their biases. NULL if there are none. */
    dnk_constraint *constraint; /* NULL for free text. */
    float *masked;              /* [vocabulary] */
    bool draws_first; /* Whether a draw that the constraint allows is as good as one from the masked logits. */
    size_t best;      /* The mask keeps only so many of the likeliest tokens. 0: all. */
    bool wants_logprobs;
    size_t top_logprobs;
    dnk_logprobs logprobs; /* Of the last pick. */
} dnk_picker;

/* `outline` is read only during the call. Without one, the options' json_schema, if any, is the whole reply.
 * Call dnk_picker_free after a failure too. */
dnk_status dnk_picker_init(dnk_picker *picker, size_t vocabulary, dnk_lexicon lexicon, const dnk_outline *outline,
                           const dnk_reply_options *options, dnk_error *err);
void dnk_picker_free(dnk_picker *picker);

/* Allocates nothing. The token becomes part of the reply. */
dnk_status dnk_picker_pick(dnk_picker *picker, const float *logits, int32_t *out_token, dnk_error *err);

#endif
