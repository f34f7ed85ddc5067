/* Which tokens keep a reply within its outline. Only creation allocates. */
#ifndef DNK_CONSTRAIN_CONSTRAINT_H
#define DNK_CONSTRAIN_CONSTRAINT_H

#include "constrain/outline.h"

enum { DNK_MAX_SCHEMA_BYTES = 1 << 20 };

typedef struct dnk_constraint dnk_constraint;

/* Borrows the lexicon, and keeps nothing of the outline. The model has `logit_count` logits. */
dnk_status dnk_constraint_create(dnk_lexicon lexicon, size_t logit_count, const dnk_outline *outline,
                                 dnk_constraint **out, dnk_error *err);

/* Release *out with json_decref. */
dnk_status dnk_schema_parse(const char *schema, json_t **out, dnk_error *err);

/* For one value of the schema in this text, and nothing else. */
dnk_status dnk_constraint_parse(dnk_lexicon lexicon, size_t logit_count, const char *schema, dnk_constraint **out,
                                dnk_error *err);
void dnk_constraint_destroy(dnk_constraint *constraint);

/* If the token may come next, moves past it. */
bool dnk_constraint_advance(dnk_constraint *constraint, int32_t token);

/* Copies the logits of the tokens that may come next, and gives the others minus infinity, though a NaN stays. Unless
 * `best` is 0, it keeps only so many of them, and their ties, as top-k does. `out` may be `logits`.
 * Says whether any token is left. */
bool dnk_constraint_mask(dnk_constraint *constraint, const float *logits, size_t best, float *out);

#endif
