/* What a model shares with the public tokenizer functions. */
#ifndef DNK_API_TOKENIZER_H
#define DNK_API_TOKENIZER_H

#include "api/text_sections.h"
#include "chat/settings.h"
#include "tokenizer/vocabulary.h"

/* Borrows the sections, which must outlive the tokenizer. Release it with dnk_tokenizer_close. */
dnk_status dnk_text_open(dnk_bytes vocabulary, dnk_bytes chat, dnk_tokenizer **out, dnk_error *err);

/* As dnk_tokenizer_open, for a folder that is known to hold a pipeline. */
dnk_status dnk_text_open_pipeline(const char *folder, dnk_tokenizer **out, dnk_error *err);

const dnk_vocabulary *dnk_text_vocabulary(const dnk_tokenizer *tokenizer);
const dnk_chat_settings *dnk_text_settings(const dnk_tokenizer *tokenizer);

/* Every id that ends a turn, from config.json, generation_config.json and the tokenizer's own EOS. */
const int32_t *dnk_text_end_ids(const dnk_tokenizer *tokenizer, size_t *out_count);

/* A line for the model's notes, or NULL. */
const char *dnk_text_note(const dnk_tokenizer *tokenizer);

#endif
