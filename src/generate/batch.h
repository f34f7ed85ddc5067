/* Runs the next token of several replies in one step, which reads the weights once for them all. */
#ifndef DNK_GENERATE_BATCH_H
#define DNK_GENERATE_BATCH_H

#include "generate/generator.h"

enum { DNK_MAX_BATCH = 256 };

/* As dnk_reply_batch. The generators have one program and different histories. `scratch` grows to hold the logits. */
dnk_status dnk_batch_run(dnk_generator *const *generators, size_t count, dnk_region *scratch, dnk_error *err);

#endif
