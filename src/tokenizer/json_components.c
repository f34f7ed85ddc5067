/* tokenizer.json: normalizers, pre-tokenizers, post-processors and decoders. Each is one row of a table. */
#include "base/size.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/json_reader.h"
#include "tokenizer/unicode.h"

#define WORDS_AND_SIGNS "[\\w\\u200C\\u200D]+|[^\\w\\u200C\\u200D\\s]+"

/* For these two components `tokenizers` follows Unicode 17 and Unicode 8. */
#define DIGITS "[\\p{N}\\x{11DE0}-\\x{11DE9}\\x{16FF4}-\\x{16FF6}]"
#define PUNCTUATION \
    "[$+<=>^`|~\\u166D\\x{111C9}]|\\p{P}(?<![\\u061D\\u09FD\\u0A76\\u0C77\\u0C84\\u1B4E\\u1B4F\\u1B7D-\\u1B7F" \
    "\\u2E43-\\u2E5D\\x{10D6E}-\\x{10F89}\\x{113D4}-\\x{1145D}\\x{11660}-\\x{116B9}\\x{1183B}-\\x{11FFF}" \
    "\\x{12FF1}\\x{12FF2}\\x{16D6D}-\\x{16FE2}\\x{1E5FF}-\\x{1E95F}])"

typedef struct component {
    const char *type;
    dnk_status (*read)(dnk_json_reader *reader, const json_t *json); /* NULL: it is just the step below. */
    dnk_text_step_kind kind;
    uint32_t options;
    const char *pattern;
} component;

typedef struct stage {
    const char *key;
    const char *list_key; /* Of a Sequence's members. */
    const component *components;
    size_t count;
} stage;

static bool member_is(const json_t *json, const char *key, const char *text) {
    const char *value = json_string_value(json_object_get(json, key));
    return value && strcmp(value, text) == 0;
}

static dnk_status add_to(dnk_json_reader *reader, dnk_source_steps *steps, dnk_text_step step) {
    DNK_TRY(dnk_source_check_count("steps", steps->count + 1, DNK_MAX_STEPS, reader->err));
    steps->items[steps->count++] = step;
    return DNK_OK;
}

static dnk_status add(dnk_json_reader *reader, dnk_text_step step) {
    return add_to(reader, &reader->source->steps, step);
}

static dnk_text_step pattern_step(dnk_text_step_kind kind, uint32_t options, const char *pattern) {
    return (dnk_text_step){.kind = kind, .options = options, .pattern = dnk_str_of(pattern), .content = dnk_str_of("")};
}

static dnk_text_step replacement(dnk_str from, dnk_str to) {
    return (dnk_text_step){.kind = DNK_STEP_REPLACE, .options = DNK_STEP_LITERAL, .pattern = from, .content = to};
}

static dnk_text_step prefix(uint32_t options, dnk_str text) {
    return (dnk_text_step){.kind = DNK_STEP_PREPEND, .options = options, .content = text};
}

static dnk_status read_character(dnk_json_reader *reader, const json_t *json, const char *key, dnk_str *out) {
    DNK_TRY(dnk_reader_string(reader, json_object_get(json, key), key, out));
    size_t end = 0;
    dnk_unicode_next(out->data, &end);
    return end == out->size ? DNK_OK : dnk_fail(reader->err, DNK_INVALID_MODEL, "%s must be one character", key);
}

static dnk_status read_pattern(dnk_json_reader *reader, const json_t *json, dnk_text_step *step) {
    const json_t *pattern = json_object_get(json, "pattern");
    const json_t *regex = json_object_get(pattern, "Regex");
    if (!regex) step->options |= DNK_STEP_LITERAL;
    return dnk_reader_string(reader, regex ? regex : json_object_get(pattern, "String"), "the pattern", &step->pattern);
}

static dnk_status read_replace_into(dnk_json_reader *reader, const json_t *json, dnk_source_steps *steps) {
    dnk_text_step step = {.kind = DNK_STEP_REPLACE};
    DNK_TRY(read_pattern(reader, json, &step));
    DNK_TRY(dnk_reader_string(reader, json_object_get(json, "content"), "content", &step.content));
    return add_to(reader, steps, step);
}

/* ---- Normalizers ---- */

static dnk_status read_replace(dnk_json_reader *reader, const json_t *json) {
    return read_replace_into(reader, json, &reader->source->steps);
}

static dnk_status read_prepend(dnk_json_reader *reader, const json_t *json) {
    dnk_str text;
    DNK_TRY(dnk_reader_string(reader, json_object_get(json, "prepend"), "prepend", &text));
    return add(reader, prefix(0, text));
}

static dnk_status read_strip(dnk_json_reader *reader, const json_t *json) {
    uint32_t left = 0, right = 0;
    DNK_TRY(dnk_reader_flag(reader, json, "strip_left", true, 1, &left));
    DNK_TRY(dnk_reader_flag(reader, json, "strip_right", true, 1, &right));
    if (left) DNK_TRY(add(reader, pattern_step(DNK_STEP_REPLACE, 0, "\\A\\s+")));
    return right ? add(reader, pattern_step(DNK_STEP_REPLACE, 0, "(?<!\\s)\\s++\\z")) : DNK_OK;
}

static const component normalizers[] = {
    {"NFC", .kind = DNK_STEP_NORMALIZE, .options = DNK_STEP_COMPOSE},
    {"NFD", .kind = DNK_STEP_NORMALIZE},
    {"NFKC", .kind = DNK_STEP_NORMALIZE, .options = DNK_STEP_COMPATIBILITY | DNK_STEP_COMPOSE},
    {"NFKD", .kind = DNK_STEP_NORMALIZE, .options = DNK_STEP_COMPATIBILITY},
    {"Lowercase", .kind = DNK_STEP_LOWERCASE},
    {"ByteLevel", .kind = DNK_STEP_SPELL_BYTES},
    {"Prepend", .read = read_prepend},
    {"Replace", .read = read_replace},
    {"Strip", .read = read_strip},
};

/* ---- Pre-tokenizers ---- */

static dnk_status add_split(dnk_json_reader *reader, const json_t *json, dnk_text_step step) {
    static const struct {
        const char *name;
        uint32_t options;
    } behaviors[] = {{"Isolated", 0},
                     {"Removed", DNK_STEP_REMOVE},
                     {"MergedWithPrevious", DNK_STEP_JOIN_PREVIOUS},
                     {"MergedWithNext", DNK_STEP_JOIN_NEXT},
                     {"Contiguous", DNK_STEP_JOIN_ALIKE}};
    dnk_str name = dnk_str_of("Isolated");
    const json_t *behavior = json_object_get(json, "behavior");
    if (behavior) DNK_TRY(dnk_reader_string(reader, behavior, "behavior", &name));
    for (size_t i = 0; i < DNK_COUNT_OF(behaviors); i++) {
        if (!dnk_str_is(name, behaviors[i].name)) continue;
        step.options |= behaviors[i].options;
        return add(reader, step);
    }
    return dnk_fail(reader->err, DNK_UNSUPPORTED, "the behavior '%s' is not supported", name.data);
}

static dnk_status read_split(dnk_json_reader *reader, const json_t *json) {
    dnk_text_step step = {.kind = DNK_STEP_SPLIT};
    DNK_TRY(read_pattern(reader, json, &step));
    DNK_TRY(dnk_reader_flag(reader, json, "invert", false, DNK_STEP_INVERT, &step.options));
    return add_split(reader, json, step);
}

static dnk_status read_punctuation(dnk_json_reader *reader, const json_t *json) {
    return add_split(reader, json, pattern_step(DNK_STEP_SPLIT, 0, PUNCTUATION));
}

static dnk_status read_digits(dnk_json_reader *reader, const json_t *json) {
    uint32_t individual = 0;
    DNK_TRY(dnk_reader_flag(reader, json, "individual_digits", false, 1, &individual));
    return add(reader, pattern_step(DNK_STEP_SPLIT, individual ? 0 : DNK_STEP_JOIN_ALIKE, DIGITS));
}

static dnk_status read_delimiter(dnk_json_reader *reader, const json_t *json) {
    dnk_text_step step = {.kind = DNK_STEP_SPLIT, .options = DNK_STEP_LITERAL | DNK_STEP_REMOVE};
    DNK_TRY(read_character(reader, json, "delimiter", &step.pattern));
    return add(reader, step);
}

static dnk_status read_byte_level(dnk_json_reader *reader, const json_t *json) {
    uint32_t add_space = 0, split = 0;
    DNK_TRY(dnk_reader_flag(reader, json, "add_prefix_space", true, 1, &add_space));
    DNK_TRY(dnk_reader_flag(reader, json, "use_regex", true, 1, &split));
    if (add_space) DNK_TRY(add(reader, prefix(DNK_STEP_IF_ABSENT, dnk_str_of(" "))));
    if (split) DNK_TRY(add(reader, pattern_step(DNK_STEP_SPLIT, 0, DNK_GPT2_WORDS)));
    return add(reader, (dnk_text_step){.kind = DNK_STEP_SPELL_BYTES});
}

/* Gives the options of the step that prepends Metaspace's mark, or 0 if there is none. */
static dnk_status read_prepend_scheme(dnk_json_reader *reader, const json_t *json, uint32_t *out) {
    const char *key = "prepend_scheme";
    uint32_t wanted = 0;
    DNK_TRY(dnk_reader_flag(reader, json, "add_prefix_space", true, 1, &wanted));
    *out = 0;
    if (!wanted || member_is(json, key, "never")) return DNK_OK;
    *out = DNK_STEP_IF_ABSENT | (member_is(json, key, "first") ? DNK_STEP_IF_FIRST : 0);
    if (!json_object_get(json, key) || member_is(json, key, "always") || member_is(json, key, "first")) return DNK_OK;
    return dnk_fail(reader->err, DNK_UNSUPPORTED, "%s must be always, first or never", key);
}

static dnk_status read_metaspace(dnk_json_reader *reader, const json_t *json) {
    dnk_text_step split = {.kind = DNK_STEP_SPLIT};
    uint32_t scheme = 0;
    DNK_TRY(read_character(reader, json, "replacement", &split.pattern));
    DNK_TRY(read_prepend_scheme(reader, json, &scheme));
    DNK_TRY(dnk_reader_flag(reader, json, "split", true, DNK_STEP_LITERAL | DNK_STEP_JOIN_NEXT, &split.options));
    DNK_TRY(add(reader, replacement(dnk_str_of(" "), split.pattern)));
    if (scheme) DNK_TRY(add(reader, prefix(scheme, split.pattern)));
    return split.options ? add(reader, split) : DNK_OK;
}

static const component pre_tokenizers[] = {
    {"ByteLevel", .read = read_byte_level},
    {"CharDelimiterSplit", .read = read_delimiter},
    {"Digits", .read = read_digits},
    {"Metaspace", .read = read_metaspace},
    {"Punctuation", .read = read_punctuation},
    {"Split", .read = read_split},
    {"Whitespace", .kind = DNK_STEP_SPLIT, .options = DNK_STEP_INVERT | DNK_STEP_REMOVE, .pattern = WORDS_AND_SIGNS},
    {"WhitespaceSplit", .kind = DNK_STEP_SPLIT, .options = DNK_STEP_REMOVE, .pattern = "\\s+"},
};

/* ---- Post-processors ---- */

static dnk_status add_frame_id(dnk_json_reader *reader, const json_t *id) {
    dnk_tokenizer_source *source = reader->source;
    DNK_TRY(dnk_source_check_count("tokens around a text", source->frame_count + 1, DNK_MAX_FRAME, reader->err));
    return dnk_reader_id(reader, id, &source->frame[source->frame_count++]);
}

static dnk_status read_template(dnk_json_reader *reader, const json_t *json) {
    dnk_tokenizer_source *source = reader->source;
    if (source->frame_count > 0) return dnk_fail(reader->err, DNK_UNSUPPORTED, "a second template is not supported");
    const json_t *items = json_object_get(json, "single");
    size_t texts = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (json_object_get(item, "Sequence")) {
            source->frame_before = source->frame_count;
            texts++;
            continue;
        }
        dnk_str name;
        DNK_TRY(dnk_reader_string(reader, json_object_get(json_object_get(item, "SpecialToken"), "id"),
                                  "a SpecialToken's id", &name));
        const json_t *ids = json_object_get(json_object_get(json_object_get(json, "special_tokens"), name.data), "ids");
        if (!json_is_array(ids)) return dnk_fail(reader->err, DNK_INVALID_MODEL, "'%s' has no ids", name.data);
        for (size_t k = 0; k < json_array_size(ids); k++) DNK_TRY(add_frame_id(reader, json_array_get(ids, k)));
    }
    return texts == 1 ? DNK_OK : dnk_fail(reader->err, DNK_UNSUPPORTED, "'single' must hold the text exactly once");
}

/* As a post-processor, ByteLevel only adjusts offsets. */
static dnk_status read_offsets_only(dnk_json_reader *reader, const json_t *json) {
    (void)reader;
    (void)json;
    return DNK_OK;
}

static const component post_processors[] = {
    {"ByteLevel", .read = read_offsets_only},
    {"TemplateProcessing", .read = read_template},
};

/* ---- Decoders ----
 * A token must decode to the same bytes wherever it stands, but for the first space of a text. That holds for
 * replacements, then one way to bytes, then a Strip of the joined text. */

static dnk_status check_on_tokens(dnk_json_reader *reader) {
    if (!reader->joined && reader->source->decoding == DNK_DECODING_VERBATIM) return DNK_OK;
    return dnk_fail(reader->err, DNK_UNSUPPORTED, "it is not supported after ByteLevel, ByteFallback or Fuse");
}

static dnk_status decode_replace(dnk_json_reader *reader, const json_t *json) {
    DNK_TRY(check_on_tokens(reader));
    return read_replace_into(reader, json, &reader->source->decoder);
}

static dnk_status decode_metaspace(dnk_json_reader *reader, const json_t *json) {
    dnk_str mark;
    uint32_t scheme = 0;
    DNK_TRY(check_on_tokens(reader));
    DNK_TRY(read_character(reader, json, "replacement", &mark));
    DNK_TRY(read_prepend_scheme(reader, json, &scheme));
    if (scheme) reader->source->flags |= DNK_IMAGE_STRIP_FIRST_TOKEN;
    return add_to(reader, &reader->source->decoder, replacement(mark, dnk_str_of(" ")));
}

static dnk_status decode_bytes(dnk_json_reader *reader, const json_t *json) {
    DNK_TRY(check_on_tokens(reader));
    reader->joined = member_is(json, "type", "ByteLevel");
    reader->source->decoding = reader->joined ? DNK_DECODING_BYTE_LEVEL : DNK_DECODING_BYTE_FALLBACK;
    return DNK_OK;
}

static dnk_status decode_fuse(dnk_json_reader *reader, const json_t *json) {
    (void)json;
    reader->joined = true;
    return DNK_OK;
}

static dnk_status decode_strip(dnk_json_reader *reader, const json_t *json) {
    const json_int_t start = json_integer_value(json_object_get(json, "start"));
    const json_int_t stop = json_integer_value(json_object_get(json, "stop"));
    if (start == 0 && stop == 0) return DNK_OK;
    if (!reader->joined || start != 1 || stop != 0 || !member_is(json, "content", " ") ||
        (reader->source->flags & DNK_IMAGE_STRIP_FIRST_SPACE)) {
        return dnk_fail(reader->err, DNK_UNSUPPORTED, "only one space at the start of the fused text can be stripped");
    }
    reader->source->flags |= DNK_IMAGE_STRIP_FIRST_SPACE;
    return DNK_OK;
}

static const component decoders[] = {
    {"ByteFallback", .read = decode_bytes},  {"ByteLevel", .read = decode_bytes}, {"Fuse", .read = decode_fuse},
    {"Metaspace", .read = decode_metaspace}, {"Replace", .read = decode_replace}, {"Strip", .read = decode_strip},
};

static dnk_status read_component(dnk_json_reader *reader, const stage *in, const json_t *json) {
    const char *type = json_string_value(json_object_get(json, "type"));
    if (!type) return dnk_fail(reader->err, DNK_INVALID_MODEL, "a %s has no type", in->key);
    if (strcmp(type, "Sequence") == 0) {
        const json_t *list = json_object_get(json, in->list_key);
        if (!json_is_array(list)) return dnk_fail(reader->err, DNK_INVALID_MODEL, "%s must be a list", in->list_key);
        for (size_t i = 0; i < json_array_size(list); i++) DNK_TRY(read_component(reader, in, json_array_get(list, i)));
        return DNK_OK;
    }
    for (const component *row = in->components; row < in->components + in->count; row++) {
        if (strcmp(type, row->type) != 0) continue;
        const dnk_status status =
            row->read ? row->read(reader, json)
                      : add(reader, pattern_step(row->kind, row->options, row->pattern ? row->pattern : ""));
        return dnk_annotate(reader->err, status, "%s '%s'", in->key, type);
    }
    return dnk_fail(reader->err, DNK_UNSUPPORTED, "the %s '%s' is not supported", in->key, type);
}

static dnk_status read_stage(dnk_json_reader *reader, const json_t *root, stage in) {
    const json_t *json = json_object_get(root, in.key);
    return json && !json_is_null(json) ? read_component(reader, &in, json) : DNK_OK;
}

dnk_status dnk_reader_components(dnk_json_reader *reader, const json_t *root) {
    dnk_tokenizer_source *source = reader->source;
    DNK_TRY(read_stage(reader, root, (stage){"normalizer", "normalizers", normalizers, DNK_COUNT_OF(normalizers)}));
    source->normalizer_count = source->steps.count;
    DNK_TRY(read_stage(reader, root,
                       (stage){"pre_tokenizer", "pretokenizers", pre_tokenizers, DNK_COUNT_OF(pre_tokenizers)}));
    DNK_TRY(read_stage(reader, root,
                       (stage){"post_processor", "processors", post_processors, DNK_COUNT_OF(post_processors)}));
    DNK_TRY(read_stage(reader, root, (stage){"decoder", "decoders", decoders, DNK_COUNT_OF(decoders)}));
    if (json_is_object(json_object_get(root, "decoder"))) return DNK_OK;
    /* With no decoder, spaces go between the tokens. */
    source->flags |= DNK_IMAGE_STRIP_FIRST_SPACE;
    return add_to(reader, &source->decoder, prefix(0, dnk_str_of(" ")));
}
