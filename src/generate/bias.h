/* What a reply adds to the model's logits: the caller's biases, and penalties for the tokens that it has used. */
#ifndef DNK_GENERATE_BIAS_H
#define DNK_GENERATE_BIAS_H

#include "base/status.h"

typedef struct dnk_logit_bias {
    size_t vocabulary;
    float presence;
    float frequency;
    float *offsets; /* [vocabulary]. NULL if nothing is ever added. */
    bool *used;     /* [vocabulary] */
} dnk_logit_bias;

/* Call dnk_logit_bias_free after a failure too. */
dnk_status dnk_logit_bias_init(dnk_logit_bias *bias, const dnk_reply_options *options, size_t vocabulary,
                               dnk_error *err);
void dnk_logit_bias_free(dnk_logit_bias *bias);

/* Needs `offsets`. */
void dnk_logit_bias_apply(const dnk_logit_bias *bias, const float *logits, float *out);

/* Call it with each token of the reply. */
void dnk_logit_bias_observe(dnk_logit_bias *bias, int32_t token);

#endif
