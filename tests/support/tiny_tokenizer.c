#include "support/tiny_tokenizer.h"

#include <jansson.h>
#include <utf8proc.h>

#include "base/buffer.h"
#include "support/check.h"
#include "support/folder.h"

static const char *const SPECIALS[TINY_FIRST_BYTE] = {"<unk>",         "<s>",     "</s>",     "<|system|>", "<|user|>",
                                                      "<|assistant|>", "<|end|>", "<|tool|>", "<|spare|>",  "<|eot|>"};

static const char SPACE_MARK[] = "\xE2\x96\x81";

static const char TEMPLATE[] = "{{ bos_token if bos_token }}{% for message in messages %}"
                               "<|{{ message.role }}|>{{ message.content }}</s>{% endfor %}"
                               "{% if add_generation_prompt %}<|assistant|>{% endif %}";

/* -1 for a piece that needs a token of its own. */
static int32_t fixed_id(const char *piece) {
    for (int32_t id = 0; id < TINY_FIRST_BYTE; id++) {
        if (strcmp(piece, SPECIALS[id]) == 0) return id;
    }
    return strlen(piece) == 1 ? TINY_FIRST_BYTE + (uint8_t)piece[0] : -1;
}

/* The id after those of the pieces before `until`, which may be NULL. */
static int32_t next_id(const tiny_tokenizer *options, const char *until) {
    int32_t id = TINY_FIRST_PIECE + options->sentencepiece; /* The space mark comes first. */
    for (const char *const *piece = options->pieces; piece && *piece; piece++) {
        if (until && strcmp(*piece, until) == 0) return id;
        id += fixed_id(*piece) < 0;
    }
    require(!until);
    return id;
}

int32_t tiny_tokenizer_id(const tiny_tokenizer *options, const char *piece) {
    return fixed_id(piece) >= 0 ? fixed_id(piece) : next_id(options, piece);
}

size_t tiny_tokenizer_size(const tiny_tokenizer *options) {
    return (size_t)next_id(options, NULL);
}

/* Byte-level vocabularies spell each byte that is not printable Latin-1 as a character from U+0100 on. */
static int32_t stand_in(int byte) {
    if (byte <= ' ') return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0) return 0x121 + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

static void add_token(json_t *vocab, const tiny_tokenizer *options, dnk_str bytes, int32_t id) {
    dnk_buffer name = {0};
    for (size_t i = 0; i < bytes.size; i++) {
        const uint8_t byte = (uint8_t)bytes.data[i];
        if (!options->sentencepiece) {
            uint8_t character[4];
            dnk_buffer_append(&name, character, (size_t)utf8proc_encode_char(stand_in(byte), character));
        } else if (id < TINY_FIRST_PIECE) {
            dnk_buffer_printf(&name, "<0x%02X>", byte);
        } else if (byte == ' ') {
            dnk_buffer_append(&name, SPACE_MARK, strlen(SPACE_MARK));
        } else {
            dnk_buffer_append(&name, &byte, 1);
        }
    }
    require(!name.failed && json_object_set_new(vocab, name.data, json_integer(id)) == 0);
    dnk_buffer_free(&name);
}

static json_t *make_model(const tiny_tokenizer *options) {
    json_t *vocab = json_object();
    for (int id = 0; id < TINY_FIRST_BYTE; id++) json_object_set_new(vocab, SPECIALS[id], json_integer(id));
    for (int byte = 0; byte < 256; byte++) {
        const char text = (char)byte;
        add_token(vocab, options, (dnk_str){&text, 1}, TINY_FIRST_BYTE + byte);
    }
    if (options->sentencepiece) add_token(vocab, options, dnk_str_of(" "), TINY_FIRST_PIECE);
    for (const char *const *piece = options->pieces; piece && *piece; piece++) {
        if (fixed_id(*piece) < 0) add_token(vocab, options, dnk_str_of(*piece), next_id(options, *piece));
    }
    return json_pack("{ss sb so s[]}", "type", "BPE", "byte_fallback", options->sentencepiece, "vocab", vocab,
                     "merges");
}

static json_t *make_added_tokens(void) {
    json_t *added = json_array();
    for (int id = 0; id < TINY_FIRST_BYTE; id++) {
        json_array_append_new(added,
                              json_pack("{si ss sb sb sb sb sb}", "id", id, "content", SPECIALS[id], "single_word", 0,
                                        "lstrip", 0, "rstrip", 0, "normalized", 0, "special", 1));
    }
    return added;
}

static const char BYTE_LEVEL[] =
    "{\"normalizer\": null,"
    " \"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"trim_offsets\": true,"
    "                     \"use_regex\": true},"
    " \"decoder\": {\"type\": \"ByteLevel\", \"add_prefix_space\": true, \"trim_offsets\": true, \"use_regex\": true}}";

static const char SENTENCEPIECE[] =
    "{\"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [{\"type\": \"Prepend\", \"prepend\": \"\\u2581\"},"
    "    {\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, \"content\": \"\\u2581\"}]},"
    " \"pre_tokenizer\": null,"
    " \"decoder\": {\"type\": \"Sequence\", \"decoders\": ["
    "    {\"type\": \"Replace\", \"pattern\": {\"String\": \"\\u2581\"}, \"content\": \" \"},"
    "    {\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"},"
    "    {\"type\": \"Strip\", \"content\": \" \", \"start\": 1, \"stop\": 0}]}}";

static const char ADD_BOS[] =
    "{\"type\": \"TemplateProcessing\","
    " \"single\": [{\"SpecialToken\": {\"id\": \"<s>\", \"type_id\": 0}},"
    "              {\"Sequence\": {\"id\": \"A\", \"type_id\": 0}}],"
    " \"pair\": [{\"Sequence\": {\"id\": \"A\", \"type_id\": 0}}, {\"Sequence\": {\"id\": \"B\", \"type_id\": 1}}],"
    " \"special_tokens\": {\"<s>\": {\"id\": \"<s>\", \"ids\": [1], \"tokens\": [\"<s>\"]}}}";

void tiny_tokenizer_write(const dnk_path *folder, const tiny_tokenizer *options) {
    json_t *tokenizer = json_loads(options->sentencepiece ? SENTENCEPIECE : BYTE_LEVEL, 0, NULL);
    json_t *rest =
        json_pack("{ss so so so}", "version", "1.0", "added_tokens", make_added_tokens(), "post_processor",
                  options->no_bos ? json_null() : json_loads(ADD_BOS, 0, NULL), "model", make_model(options));
    require(json_object_update_new(tokenizer, rest) == 0);
    json_t *config = json_pack("{ss ss* ss ss}", "tokenizer_class", "PreTrainedTokenizerFast", "bos_token",
                               options->no_bos ? NULL : "<s>", "eos_token", options->eos ? options->eos : "</s>",
                               "chat_template", TEMPLATE);
    require(json_dump_file(tokenizer, folder_path(folder, "tokenizer.json").text, 0) == 0);
    require(json_dump_file(config, folder_path(folder, "tokenizer_config.json").text, 0) == 0);
    json_decref(tokenizer);
    json_decref(config);
}
