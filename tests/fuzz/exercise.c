#include <stdlib.h>
#include <utf8proc.h>

#include "base/size.h"
#include "fuzz/fuzz.h"
#include "support/tiny_model.h"

bool fuzz_is_utf8(dnk_str text) {
    for (size_t at = 0; at < text.size;) {
        int32_t character = 0;
        const ptrdiff_t size =
            utf8proc_iterate((const uint8_t *)text.data + at, (ptrdiff_t)(text.size - at), &character);
        if (size <= 0) return false;
        at += (size_t)size;
    }
    return true;
}

bool fuzz_passed(dnk_status status) {
    require(status == DNK_OK || (test_error.message[0] && fuzz_is_utf8(dnk_str_of(test_error.message))));
    test_error.message[0] = '\0';
    return status == DNK_OK;
}

static bool decodes(const dnk_tokenizer *tokenizer, const int32_t *ids, size_t count) {
    char *text = NULL;
    size_t size = 0;
    const bool ok = fuzz_passed(dnk_tokenizer_decode(tokenizer, ids, count, &text, &size, &test_error));
    require(fuzz_is_utf8((dnk_str){text, size}));
    dnk_free(text);
    return ok;
}

bool fuzz_run_tokenizer(const dnk_tokenizer *tokenizer, const char *text) {
    if (!text) text = " Don't  abab<s>1234 e\xCC\x81\xEF\xAC\x81\t\xE4\xBD\xA0\xF0\x9F\x98\x80\r\n\nthe (end). </s>";
    int32_t *ids = NULL;
    size_t count = 0;
    bool used = false;
    for (uint32_t flags = DNK_ENCODE_ADD_SPECIAL; flags <= DNK_ENCODE_PLAIN; flags++) {
        used |= fuzz_passed(dnk_tokenizer_encode(tokenizer, text, strlen(text), flags, &ids, &count, &test_error)) &&
                decodes(tokenizer, ids, count);
        dnk_free(ids);
    }
    int32_t any[64];
    for (int32_t i = 0; i < (int32_t)DNK_COUNT_OF(any); i++) any[i] = i < 32 ? i : i * i / 8;
    decodes(tokenizer, any, DNK_COUNT_OF(any));
    const dnk_chat chat = {.struct_size = sizeof chat, .messages = &(dnk_message){"user", text}, .message_count = 1};
    fuzz_passed(dnk_tokenizer_encode_chat(tokenizer, &chat, &ids, &count, NULL, NULL, &test_error));
    dnk_free(ids);
    return used;
}

static bool steps(const dnk_model *model) {
    dnk_model_info info = {.struct_size = sizeof info};
    assert_ok(dnk_model_describe(model, &info, &test_error));
    const int32_t tokens[] = {0, (int32_t)info.vocabulary - 1, (int32_t)info.vocabulary / 2, 0, 0};
    const dnk_sequence_options options = {.struct_size = sizeof options, .keep = 1, .shift = true};
    dnk_sequence *sequence = NULL;
    const float *logits = NULL;
    const bool ok = fuzz_passed(dnk_sequence_create(model, &options, &sequence, &test_error)) &&
                    fuzz_passed(dnk_sequence_append(sequence, tokens, DNK_COUNT_OF(tokens), &test_error)) &&
                    fuzz_passed(dnk_sequence_rewind(sequence, 4, &test_error)) &&
                    fuzz_passed(dnk_sequence_append(sequence, tokens, 3, &test_error)) &&
                    fuzz_passed(dnk_sequence_logits(sequence, &logits, &test_error));
    dnk_sequence_destroy(sequence);
    return ok;
}

bool fuzz_run_model(const char *path, dnk_bytes input) {
    const bool plain = input.size % 4 == 0;
    const dnk_model_options options = {.struct_size = sizeof options,
                                       .threads = 1,
                                       .context = 6,
                                       .chunk = 4,
                                       .device = plain ? "reference" : "cpu",
                                       .kv = input.size % 4 == 1 ? "q8" : "auto",
                                       .memory_limit = 64 << 20};
    dnk_model *model = NULL;
    if (!fuzz_passed(dnk_model_open(path, &options, &model, &test_error))) return false;
    const dnk_tokenizer *tokenizer = NULL;
    if (fuzz_passed(dnk_model_tokenizer(model, &tokenizer, &test_error))) fuzz_run_tokenizer(tokenizer, NULL);
    const bool ok = steps(model);
    dnk_model_close(model);
    return ok;
}

const dnk_model *fuzz_model(void) {
    /* Tokens that span several parts of JSON, or end inside an escape. */
    static const char *const pieces[] = {"\":", "\",", "\"}", "{\"",   "]}", "true",
                                         "10",  "e5",  "é",   "\\u00", "ab", NULL};
    static dnk_model *model;
    if (model) return model;
    const dnk_path folder = tiny_model_create((tiny_model){
        .architecture = TINY_QWEN2,
        .vocabulary = 280,
        .hidden = 32,
        .intermediate = 32,
        .heads = 2,
        .kv_heads = 1,
        .context = 1024,
        .config = "{\"use_sliding_window\": true, \"sliding_window\": 4, \"max_window_layers\": 1}",
        .tokenizer.pieces = pieces,
    });
    folder_write_text(&folder, "chat_template.jinja",
                      "{{ tools | length if tools }}{{ reasoning_effort }}{% for m in messages %}<|{{ m.role }}|>"
                      "{{ m.content }}{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>"
                      "{% endfor %}</s>{% endfor %}<|assistant|>{{ '<think></think>' if enable_thinking is false }}");
    const dnk_model_options options = {
        .struct_size = sizeof options, .threads = 1, .chunk = 4, .device = "cpu", .weights = "f32"};
    assert_ok(dnk_model_open(folder.text, &options, &model, &test_error));
    folder_remove(&folder);
    return model;
}

const dnk_tokenizer *fuzz_tokenizer(void) {
    const dnk_tokenizer *tokenizer = NULL;
    assert_ok(dnk_model_tokenizer(fuzz_model(), &tokenizer, &test_error));
    return tokenizer;
}
