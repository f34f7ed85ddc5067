/* What ChatGLM's tokenizers keep in their Python code, and so in none of the files that are read here. */
#ifndef DNK_TOKENIZER_CHATGLM_H
#define DNK_TOKENIZER_CHATGLM_H

#include "tokenizer/source.h"

/* Adds the special tokens of ChatGLM2 or, with `roles`, of ChatGLM3, and the two that start each text, and implies the
 * chat template. With `numbered` they take the ids after the pieces; otherwise they are among the tokens already. */
dnk_status dnk_source_use_chatglm(dnk_tokenizer_source *source, bool roles, bool numbered, json_t *implied,
                                  dnk_error *err);

/* GLM-4 lists its special tokens in its files, but not the two that start each text. */
void dnk_source_use_glm4(dnk_tokenizer_source *source);

#endif
