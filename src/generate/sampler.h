/* Picks a token from logits: the first maximum, or a draw after temperature, top-k, top-p and min-p, which act as in
 * transformers. Tokens tied with the k-th stay; of those tied at top-p's edge, the lowest ids stay. */
#ifndef DNK_GENERATE_SAMPLER_H
#define DNK_GENERATE_SAMPLER_H

#include "base/status.h"

typedef struct dnk_sampler dnk_sampler;

/* Reads the sampling fields of `options`, and refuses values out of range. `vocabulary` is at least 1. */
dnk_status dnk_sampler_create(const dnk_reply_options *options, size_t vocabulary, dnk_sampler **out, dnk_error *err);
void dnk_sampler_destroy(dnk_sampler *sampler);

/* Makes it draw the random numbers that `leader` will draw next. */
void dnk_sampler_follow(dnk_sampler *sampler, const dnk_sampler *leader);

/* A logit of -infinity bans its token. NaN, +infinity or a ban on every token is DNK_INVALID_MODEL.
 * Allocates nothing. */
dnk_status dnk_sampler_pick(dnk_sampler *sampler, const float *logits, int32_t *out_token, dnk_error *err);

#endif
