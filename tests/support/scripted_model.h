/* Writes a model whose weights force a chosen reply, in every weight format and at any usual temperature. */
#ifndef DNK_TESTS_SCRIPTED_MODEL_H
#define DNK_TESTS_SCRIPTED_MODEL_H

#include "support/tiny_tokenizer.h"

/* The script is `script.pieces`, no two of them alike: special tokens' names, single bytes or longer texts.
 * Each piece leads to the next. The last piece, and every token outside the script, leads to the first.
 * Returns a new temporary folder; release it with folder_remove. */
dnk_path scripted_model_create(tiny_tokenizer script);

#endif
