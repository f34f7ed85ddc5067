/* What a model's files say about chatting, gathered into one JSON object that a .dnk file stores:
 *
 *     {"version": 1, "templates": {"default": "..."}, "tokens": {"bos_token": "<s>"}, "end_ids": [2]}
 *
 * It may also have a "note". */
#ifndef DNK_CHAT_SETTINGS_H
#define DNK_CHAT_SETTINGS_H

#include "formats/json.h"
#include "tokenizer/vocabulary.h"

enum { DNK_MAX_END_IDS = 256 };

/* Immutable; threads may share it. */
typedef struct dnk_chat_settings {
    json_t *root;
    const json_t *templates; /* Sources by name. */
    json_t *tokens;          /* Spellings by the name of their template variable. */
    int32_t end_ids[DNK_MAX_END_IDS];
    size_t end_count;
    const char *note; /* About something that the files left in doubt, or NULL. */
} dnk_chat_settings;

/* Appends the JSON for a model's folder. Any of the files may be absent, and so may the folder (NULL). What they
 * leave open comes from `implied`, which dnk_vocabulary_compile fills. */
dnk_status dnk_chat_settings_pack(const char *folder, json_t *implied, dnk_buffer *out, dnk_error *err);

/* Adds the vocabulary's id for eos_token to the end ids. Close `out` after a failure too. */
dnk_status dnk_chat_settings_open(dnk_bytes packed, const dnk_vocabulary *vocabulary, dnk_chat_settings *out,
                                  dnk_error *err);
void dnk_chat_settings_close(dnk_chat_settings *settings);

#endif
