/* What the parts of the tokenizer.json reader share. */
#ifndef DNK_TOKENIZER_JSON_READER_H
#define DNK_TOKENIZER_JSON_READER_H

#include "formats/json.h"
#include "tokenizer/source.h"

typedef struct dnk_json_reader {
    dnk_tokenizer_source *source;
    dnk_error *err;
    bool joined;      /* The decoders so far have made one text of the tokens. */
    char stand_in[3]; /* The character that strings hold in place of NUL, if the file has any. */
} dnk_json_reader;

/* Copies a string into the source's arena. `what` names it in the error if it is not one. */
dnk_status dnk_reader_string(dnk_json_reader *reader, const json_t *value, const char *what, dnk_str *out);

/* Sets `flag` in *flags if the member is true, or if it is null or absent and `fallback` is. */
dnk_status dnk_reader_flag(dnk_json_reader *reader, const json_t *object, const char *key, bool fallback, uint32_t flag,
                           uint32_t *flags);

dnk_status dnk_reader_id(dnk_json_reader *reader, const json_t *value, uint32_t *out);

/* Reads the normalizer, pre-tokenizer, post-processor and decoder. */
dnk_status dnk_reader_components(dnk_json_reader *reader, const json_t *root);

dnk_status dnk_reader_added(dnk_json_reader *reader, const json_t *list);

#endif
