/* tokenizer_config.json, which transformers lays over tokenizer.json. */
#ifndef DNK_TOKENIZER_CONFIG_H
#define DNK_TOKENIZER_CONFIG_H

#include "formats/json.h"

/* Gives the file's object, empty if there is none. As in transformers, special_tokens_map.json overrides it unless it
 * has an added_tokens_decoder. Its numbers are all reals. Release *out with json_decref, after a failure too. */
dnk_status dnk_tokenizer_config_load(const char *folder, json_t **out, dnk_error *err);

/* The tokens that have a name, such as bos_token, in transformers' order. Each is a string, or an object whose
 * `content` is one. Returns a new object, or NULL when memory runs out. */
json_t *dnk_tokenizer_config_named(json_t *config);

/* The string that spells such a token, or NULL. */
json_t *dnk_tokenizer_config_spelling(json_t *token);

#endif
