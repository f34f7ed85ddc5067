#include "support/sample_tokenizer.h"

#include "base/buffer.h"
#include "support/check.h"

static const char tokenizer_json[] =
    "{\"version\": \"1.0\",\n"
    " \"added_tokens\": [{\"content\": \"<s>\", \"special\": true}, {\"content\": \"</s>\", \"special\": true},\n"
    "   {\"content\": \"<|end|>\", \"special\": true, \"rstrip\": true}],\n"
    " \"normalizer\": {\"type\": \"NFC\"},\n"
    " \"pre_tokenizer\": {\"type\": \"Metaspace\", \"replacement\": \"_\", \"prepend_scheme\": \"first\"},\n"
    " \"post_processor\": {\"type\": \"TemplateProcessing\", \"special_tokens\": {\"<s>\": {\"ids\": [1]}},\n"
    "   \"single\": [{\"SpecialToken\": {\"id\": \"<s>\"}}, {\"Sequence\": {\"id\": \"A\"}}]},\n"
    " \"decoder\": {\"type\": \"Sequence\", \"decoders\": [\n"
    "   {\"type\": \"Replace\", \"pattern\": {\"String\": \"_\"}, \"content\": \" \"}, {\"type\": \"ByteFallback\"},\n"
    "   {\"type\": \"Fuse\"}, {\"type\": \"Strip\", \"content\": \" \", \"start\": 1, \"stop\": 0}]},\n"
    " \"model\": {\"type\": \"BPE\", \"unk_token\": \"<unk>\", \"fuse_unk\": true, \"byte_fallback\": true,\n"
    "   \"vocab\": {\"<unk>\": 0, \"<s>\": 1, \"</s>\": 2, \"_\": 3, \"a\": 4, \"b\": 5, \"ab\": 6, \"_ab\": 7,\n"
    "     \"<0xC3>\": 8, \"<0xA9>\": 9, \"\\u0000\": 10},\n"
    "   \"merges\": [\"a b\", \"_ ab\"]}}\n";

dnk_path sample_tokenizer_create(void) {
    const dnk_path folder = folder_create();
    folder_write_text(&folder, "tokenizer.json", tokenizer_json);
    return folder;
}

void sample_tokenizer_change(const dnk_path *folder, const char *from, const char *to) {
    const char *found = strstr(tokenizer_json, from);
    require(found != NULL);
    dnk_buffer text = {0};
    require(
        dnk_buffer_printf(&text, "%.*s%s%s", (int)(found - tokenizer_json), tokenizer_json, to, found + strlen(from)));
    folder_write_text(folder, "tokenizer.json", text.data);
    dnk_buffer_free(&text);
}
