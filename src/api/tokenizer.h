/* What a model shares with the public tokenizer functions. */
#ifndef DNK_API_TOKENIZER_H
#define DNK_API_TOKENIZER_H

#include "base/buffer.h"
#include "chat/settings.h"
#include "import/import.h"
#include "tokenizer/vocabulary.h"

/* A model's text side, in the form that a .dnk file stores. */
typedef struct dnk_text_sections {
    dnk_buffer vocabulary; /* See tokenizer/vocabulary.h. */
    dnk_buffer chat;       /* JSON: chat templates, named special tokens and end-of-turn ids. */
} dnk_text_sections;

/* The files of a model's folder that dnk_text_pack may read. NULL ends the list. */
extern const char *const dnk_text_files[];

/* In a folder that was exported from a .dnk file: the two sections, in place of those files. */
#define DNK_TEXT_PACKED "tokenizer.dnk"

/* DNK_NOT_FOUND if the folder has no tokenizer. The caller frees both buffers, after a failure too. */
dnk_status dnk_text_pack(const char *folder, dnk_text_sections *out, dnk_error *err);

/* The same for a source that is not packed: from its folder, or from the first part of a GGUF model. */
dnk_status dnk_text_pack_source(const dnk_source *source, dnk_text_sections *out, dnk_error *err);

/* Borrows the sections, which must outlive the tokenizer. Release it with dnk_tokenizer_close. */
dnk_status dnk_text_open(dnk_bytes vocabulary, dnk_bytes chat, dnk_tokenizer **out, dnk_error *err);

const dnk_vocabulary *dnk_text_vocabulary(const dnk_tokenizer *tokenizer);
const dnk_chat_settings *dnk_text_settings(const dnk_tokenizer *tokenizer);

/* Every id that ends a turn, from config.json, generation_config.json and the tokenizer's own EOS. */
const int32_t *dnk_text_end_ids(const dnk_tokenizer *tokenizer, size_t *out_count);

/* A line for the model's notes, or NULL. */
const char *dnk_text_note(const dnk_tokenizer *tokenizer);

#endif
