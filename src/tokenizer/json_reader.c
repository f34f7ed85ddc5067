/* tokenizer.json: the file, and the model in it. vocab.json is that model's tokens alone. */
#include "tokenizer/json_reader.h"

#include "base/size.h"
#include "formats/placeholder.h"
#include "platform/file.h"

/* The parser refuses a NUL in a key, and SentencePiece-style vocabularies may have that token. So each \u0000 is parsed
 * as one of the 16 noncharacters from U+FDD0 on, one that the file does not use, and turned back afterwards. */
static void write_stand_ins(dnk_buffer *text, char digit) {
    for (size_t at = 0; at + 6 <= text->size; at += text->data[at] == '\\' ? 2 : 1) {
        if (memcmp(text->data + at, "\\u0000", 6) != 0) continue;
        memcpy(text->data + at + 2, (const char[]){'F', 'D', 'D', digit}, 4);
    }
}

static dnk_status hide_nuls(dnk_json_reader *reader, dnk_buffer *text) {
    for (int i = 0; i < 16; i++) {
        const char digit = "0123456789ABCDEF"[i];
        const char escaped[] = {'\\', 'u', 'F', 'D', 'D', digit, '\0'};
        memcpy(reader->stand_in, (const char[]){'\xEF', '\xB7', (char)(0x90 + i)}, sizeof reader->stand_in);
        if (memmem(text->data, text->size, reader->stand_in, sizeof reader->stand_in)) continue;
        if (strcasestr(text->data, escaped)) continue;
        write_stand_ins(text, digit);
        return DNK_OK;
    }
    return dnk_fail(reader->err, DNK_UNSUPPORTED, "U+0000 beside all of U+FDD0 to U+FDDF is not supported");
}

static dnk_status parse(dnk_json_reader *reader, dnk_bytes file, const dnk_json_cap *caps, json_t **out) {
    DNK_TRY(dnk_refuse_placeholder(file, reader->err));
    DNK_TRY(dnk_json_check_caps(file, caps, reader->err));
    if (!memmem(file.data, file.size, "\\u0000", 6)) {
        return dnk_json_parse_limited(file, 0, out, reader->err);
    }
    dnk_buffer copy = {0};
    dnk_status status =
        dnk_buffer_append(&copy, file.data, file.size) ? hide_nuls(reader, &copy) : dnk_fail_memory(reader->err);
    if (status == DNK_OK) status = dnk_json_parse_limited(dnk_buffer_bytes(&copy), 0, out, reader->err);
    dnk_buffer_free(&copy);
    return status;
}

static dnk_status keep(dnk_json_reader *reader, dnk_str text, dnk_str *out) {
    char *copy = dnk_arena_alloc(&reader->source->arena, text.size + 1, 1);
    if (!copy) return dnk_fail_memory(reader->err);
    const size_t width = sizeof reader->stand_in;
    size_t size = 0;
    for (size_t at = 0; at < text.size; size++) {
        if (text.size - at >= width && memcmp(text.data + at, reader->stand_in, width) == 0) {
            at += width;
        } else {
            copy[size] = text.data[at++];
        }
    }
    *out = (dnk_str){copy, size};
    return DNK_OK;
}

dnk_status dnk_reader_string(dnk_json_reader *reader, const json_t *value, const char *what, dnk_str *out) {
    if (!json_is_string(value)) return dnk_fail(reader->err, DNK_INVALID_MODEL, "%s must be a string", what);
    return keep(reader, (dnk_str){json_string_value(value), json_string_length(value)}, out);
}

static bool is_set(const json_t *value) {
    return value && !json_is_null(value);
}

dnk_status dnk_reader_flag(dnk_json_reader *reader, const json_t *object, const char *key, bool fallback, uint32_t flag,
                           uint32_t *flags) {
    const json_t *value = json_object_get(object, key);
    if (is_set(value) && !json_is_boolean(value)) {
        return dnk_fail(reader->err, DNK_INVALID_MODEL, "%s must be true or false", key);
    }
    if (is_set(value) ? json_is_true(value) : fallback) *flags |= flag;
    return DNK_OK;
}

dnk_status dnk_reader_id(dnk_json_reader *reader, const json_t *value, uint32_t *out) {
    if (!json_is_integer(value) || json_integer_value(value) < 0 || json_integer_value(value) > INT32_MAX) {
        return dnk_fail(reader->err, DNK_INVALID_MODEL, "an id must be a whole number from 0 to 2^31 - 1");
    }
    *out = (uint32_t)json_integer_value(value);
    return DNK_OK;
}

static dnk_status read_settings(dnk_json_reader *reader, const json_t *model) {
    dnk_tokenizer_source *source = reader->source;
    const char *type = json_string_value(json_object_get(model, "type"));
    if (!type && json_object_get(model, "merges")) type = "BPE"; /* The oldest files name no type. */
    if (!type) return dnk_fail(reader->err, DNK_INVALID_MODEL, "there is no model with a type");
    if (strcmp(type, "BPE") != 0) {
        return dnk_fail(reader->err, DNK_UNSUPPORTED, "the tokenizer model '%s' is not supported; only BPE is", type);
    }
    static const char *const refused[] = {"dropout", "continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < DNK_COUNT_OF(refused); i++) {
        const json_t *value = json_object_get(model, refused[i]);
        if (json_number_value(value) != 0 || json_string_length(value) != 0) {
            return dnk_fail(reader->err, DNK_UNSUPPORTED, "BPE with %s is not supported", refused[i]);
        }
    }
    DNK_TRY(dnk_reader_flag(reader, model, "byte_fallback", false, DNK_IMAGE_BYTE_FALLBACK, &source->flags));
    DNK_TRY(dnk_reader_flag(reader, model, "fuse_unk", false, DNK_IMAGE_FUSE_UNKNOWN, &source->flags));
    DNK_TRY(dnk_reader_flag(reader, model, "ignore_merges", false, DNK_IMAGE_IGNORE_MERGES, &source->flags));
    const json_t *unknown = json_object_get(model, "unk_token");
    if (!is_set(unknown)) return DNK_OK;
    source->flags |= DNK_IMAGE_HAS_UNKNOWN;
    return dnk_reader_string(reader, unknown, "unk_token", &source->unknown);
}

static dnk_status read_tokens(dnk_json_reader *reader, json_t *vocab) {
    dnk_tokenizer_source *source = reader->source;
    if (!json_is_object(vocab)) return dnk_fail(reader->err, DNK_INVALID_MODEL, "vocab must be an object");
    source->tokens = dnk_arena_alloc(&source->arena, json_object_size(vocab), sizeof *source->tokens);
    if (!source->tokens) return dnk_fail_memory(reader->err);
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
        dnk_source_token *token = &source->tokens[source->token_count++];
        DNK_TRY(keep(reader, dnk_str_of(json_object_iter_key(at)), &token->spelling));
        const dnk_status status = dnk_reader_id(reader, json_object_iter_value(at), &token->id);
        if (status != DNK_OK) return dnk_annotate(reader->err, status, "token '%.*s'", DNK_STR_ARG(token->spelling));
    }
    return DNK_OK;
}

static dnk_status read_merge(dnk_json_reader *reader, const json_t *value, dnk_source_merge *out) {
    if (json_array_size(value) == 2) {
        DNK_TRY(dnk_reader_string(reader, json_array_get(value, 0), "each half", &out->left));
        return dnk_reader_string(reader, json_array_get(value, 1), "each half", &out->right);
    }
    dnk_str line = {"", 0};
    if (json_is_string(value)) DNK_TRY(dnk_reader_string(reader, value, "a merge", &line));
    if (dnk_source_split_merge(line, out)) return DNK_OK;
    return dnk_fail(reader->err, DNK_INVALID_MODEL, "expected two tokens, as a list or with one space between");
}

static dnk_status read_merges(dnk_json_reader *reader, const json_t *merges) {
    dnk_tokenizer_source *source = reader->source;
    if (!json_is_array(merges)) return dnk_fail(reader->err, DNK_INVALID_MODEL, "merges must be a list");
    source->merges = dnk_arena_alloc(&source->arena, json_array_size(merges), sizeof *source->merges);
    if (!source->merges) return dnk_fail_memory(reader->err);
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const json_t *value = json_array_get(merges, i);
        if (json_is_string(value) && strncmp(json_string_value(value), "#version", 8) == 0) continue;
        const dnk_status status = read_merge(reader, value, &source->merges[source->merge_count++]);
        if (status != DNK_OK) return dnk_annotate(reader->err, status, "merge %zu", i);
    }
    return DNK_OK;
}

static dnk_status read_root(dnk_json_reader *reader, json_t *root) {
    const char *version = json_string_value(json_object_get(root, "version"));
    if (version && strcmp(version, "1.0") != 0) {
        return dnk_fail(reader->err, DNK_UNSUPPORTED, "version '%s' is not supported; only 1.0 is", version);
    }
    const json_t *model = json_object_get(root, "model");
    DNK_TRY(read_settings(reader, model));
    DNK_TRY(dnk_reader_components(reader, root));
    DNK_TRY(read_tokens(reader, json_object_get(model, "vocab")));
    DNK_TRY(read_merges(reader, json_object_get(model, "merges")));
    return dnk_reader_added(reader, json_object_get(root, "added_tokens"));
}

static dnk_status read_file(const char *folder, const char *name, const dnk_json_cap *caps,
                            dnk_status (*read)(dnk_json_reader *, json_t *), dnk_tokenizer_source *source,
                            dnk_error *err) {
    dnk_path path;
    dnk_bytes file;
    DNK_TRY(dnk_path_join(folder, name, &path, err));
    DNK_TRY(dnk_file_map(path.text, DNK_TOKENIZER_FILE_BYTES, &file, err));
    dnk_json_reader reader = {.source = source, .err = err};
    json_t *root = NULL;
    dnk_status status = parse(&reader, file, caps, &root);
    dnk_file_unmap(file);
    if (status == DNK_OK) status = read(&reader, root);
    json_decref(root);
    return dnk_annotate(err, status, "%s", path.text);
}

dnk_status dnk_source_read_json(const char *folder, dnk_tokenizer_source *source, dnk_error *err) {
    static const dnk_json_cap caps[] = {{"tokens", DNK_MAX_TOKENS, {"model", "vocab"}, .is_object = true},
                                        {"merges", DNK_MAX_MERGES, .path = {"model", "merges"}},
                                        {"added tokens", DNK_MAX_ADDED, .path = {"added_tokens"}},
                                        {0}};
    return read_file(folder, "tokenizer.json", caps, read_root, source, err);
}

dnk_status dnk_source_read_vocab(const char *folder, dnk_tokenizer_source *source, dnk_error *err) {
    static const dnk_json_cap caps[] = {{"tokens", DNK_MAX_TOKENS, .is_object = true}, {0}};
    return read_file(folder, "vocab.json", caps, read_tokens, source, err);
}
