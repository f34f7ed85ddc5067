#include "tokenizer/byte_level.h"

#include "base/size.h"

#define ENDINGS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define WORDS(digits) ENDINGS "|" LEAD "\\p{L}+|" digits "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" SPACES

/* These also cut where a capital follows a small letter. */
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WORDS(ending, digits) \
    LEAD UPPER "*" LOWER "+" ending "|" LEAD UPPER "+" LOWER "*" ending "|" digits \
               "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" SPACES

#define DIGIT "\\p{N}"
#define THREE_DIGITS "\\p{N}{1,3}"
#define END_OF_TEXT "<|endoftext|>"

static const dnk_byte_level rows[] = {
    {.names = "gpt-2 phi-2 mpt olmo jais exaone4 trillion mellum gigachat",
     .classes = "GPT2Tokenizer CodeGenTokenizer",
     .model_types = "gpt2 phi phi2 phi-msft codegen gptj gpt_neo",
     .cuts = {DNK_GPT2_WORDS},
     .start = END_OF_TEXT,
     .end = END_OF_TEXT},
    {.names = "smollm starcoder refact command-r codeshell exaone minerva-7b", .cuts = {DIGIT, DNK_GPT2_WORDS}},
    {.names = "qwen2 deepseek-r1-qwen stablelm2 megrez hunyuan",
     .classes = "Qwen2Tokenizer",
     .model_types = "qwen2 qwen2_moe qwen3 qwen3_moe",
     .cuts = {WORDS(DIGIT)},
     .composes = true,
     .end = END_OF_TEXT},
    {.names = "qwen35",
     .cuts = {ENDINGS "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES}},
    {.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2",
     .cuts = {WORDS(THREE_DIGITS)},
     .whole_words = true,
     .adds_bos = true},
    {.names = "smaug-bpe dbrx chatglm-bpe", .cuts = {WORDS(THREE_DIGITS)}},
    {.names = "glm4 glm5",
     .classes = "ChatGLM4Tokenizer",
     .model_types = "chatglm glm glm4",
     .cuts = {WORDS(THREE_DIGITS)},
     .whole_words = true,
     .end = END_OF_TEXT},
    {.names = "gpt-4o llama4", .cuts = {CASED_WORDS(ENDINGS "?", THREE_DIGITS)}},
    {.names = "tekken pixtral", .cuts = {CASED_WORDS("", DIGIT)}, .whole_words = true, .adds_bos = true},
    {.names = "deepseek-coder",
     .cuts = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", "[\\u0800-\\u9FA5\\uAC00-\\uD7FF]+", DIGIT}},
    {.names = "falcon", .cuts = {"[\\p{P}$+<=>^~|`]+", DNK_GPT2_WORDS, "[0-9]{3}"}},
    {.names = "default", .cuts = {"[\\p{P}$+<=>^~|]+", DNK_GPT2_WORDS, "\\p{N}+", "[0-9]{3}"}},
};

static bool lists(const char *list, dnk_str name) {
    while (list && *list) {
        const size_t size = strcspn(list, " ");
        if (dnk_str_equal((dnk_str){list, size}, name)) return true;
        list += size + (list[size] == ' ');
    }
    return false;
}

const dnk_byte_level *dnk_byte_level_named(dnk_str name) {
    for (size_t i = 0; i < DNK_COUNT_OF(rows); i++) {
        if (lists(rows[i].names, name)) return &rows[i];
    }
    return NULL;
}

const dnk_byte_level *dnk_byte_level_of_class(dnk_str name) {
    if (name.size > 4 && memcmp(name.data + name.size - 4, "Fast", 4) == 0) name.size -= 4;
    for (size_t i = 0; i < DNK_COUNT_OF(rows); i++) {
        if (lists(rows[i].classes, name)) return &rows[i];
    }
    return NULL;
}

const dnk_byte_level *dnk_byte_level_of_model(dnk_str name) {
    for (size_t i = 0; i < DNK_COUNT_OF(rows); i++) {
        if (lists(rows[i].model_types, name)) return &rows[i];
    }
    return NULL;
}

void dnk_source_use_byte_level(dnk_tokenizer_source *source, const dnk_byte_level *row) {
    dnk_source_steps *steps = &source->steps;
    for (size_t i = 0; i < DNK_MAX_CUTS && row->cuts[i]; i++) {
        steps->items[steps->count++] = (dnk_text_step){.kind = DNK_STEP_SPLIT, .pattern = dnk_str_of(row->cuts[i])};
    }
    steps->items[steps->count++] = (dnk_text_step){.kind = DNK_STEP_SPELL_BYTES};
    source->decoding = DNK_DECODING_BYTE_LEVEL;
    if (row->whole_words) source->flags |= DNK_IMAGE_IGNORE_MERGES;
}
