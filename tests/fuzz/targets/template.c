/* The part "template" is rendered for the JSON in "chat", or for a fixed conversation with variables of every type, and
 * the result is encoded. */
#include <stdlib.h>

#include "fuzz/fuzz.h"

static const char USUAL[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \"Hi</s>\"}], \"n\": null, \"s\": \" Héllo, wörld 世界 \","
    " \"xs\": [3, 1, 2], \"d\": {\"b\": 1, \"a\": [1.5, null]}, \"tree\": [{\"v\": 1, \"c\": [{\"v\": 2}]}],"
    " \"ms\": [{\"role\": \"user\", \"content\": \"Hi\", \"k\": 2}, {\"role\": \"A\", \"k\": 1, \"f\": {\"name\": "
    "\"x\"}}]}";

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    char *source = fuzz_text(&parts, "template", NULL), *json = fuzz_text(&parts, "chat", NULL), *text = NULL;
    const dnk_chat chat = {.struct_size = sizeof chat, .json = json ? json : USUAL, .template_source = source};
    int32_t *ids = NULL;
    size_t count = 0, size = 0;
    const bool used = source && fuzz_passed(dnk_tokenizer_encode_chat(fuzz_tokenizer(), &chat, &ids, &count, &text,
                                                                      &size, &test_error));
    require(fuzz_is_utf8((dnk_str){text, size}));
    dnk_free(ids);
    dnk_free(text);
    free(source);
    free(json);
    return used;
}
