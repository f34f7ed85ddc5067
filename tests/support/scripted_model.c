/* The layers add nothing, so the logits depend on the last token alone. Its embedding is one-hot at the index of the
 * piece that comes next, and the output matrix maps that index to the piece's token. */
#include "support/scripted_model.h"

#include "base/size.h"
#include "support/check.h"
#include "support/tiny_model.h"

static size_t token_at(const tiny_tokenizer *script, size_t index) {
    return (size_t)tiny_tokenizer_id(script, script->pieces[index]);
}

static void write_script(const void *context, const char *name, size_t rows, size_t columns, float *values) {
    const tiny_tokenizer *script = context;
    for (size_t i = 0; i < rows * columns; i++) values[i] = strstr(name, "norm") ? 1 : 0;
    if (strstr(name, "embed_tokens")) {
        for (size_t token = 0; token < rows; token++) values[token * columns] = 1;
        for (size_t i = 1; script->pieces[i]; i++) {
            float *row = values + token_at(script, i - 1) * columns;
            row[0] = 0;
            row[i] = 1;
        }
    } else if (strstr(name, "lm_head")) {
        for (size_t i = 0; script->pieces[i]; i++) values[token_at(script, i) * columns + i] = 8;
    }
}

dnk_path scripted_model_create(tiny_tokenizer script) {
    size_t length = 0;
    for (; script.pieces[length]; length++) {
        for (size_t i = 0; i < length; i++) require(token_at(&script, i) != token_at(&script, length));
    }
    require(length > 0);
    return tiny_model_create((tiny_model){.vocabulary = tiny_tokenizer_size(&script),
                                          .hidden = dnk_round_up(length, 64),
                                          .layers = 1,
                                          .tokenizer = script,
                                          .edit = write_script,
                                          .edit_context = &script});
}
