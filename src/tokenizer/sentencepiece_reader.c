/* SentencePiece's tokenizer.model: a ModelProto message. */
#include "formats/protobuf.h"
#include "tokenizer/source.h"
#include "tokenizer/unicode.h"

/* Field numbers, by message. */
enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3, MODEL_DENORMALIZER = 5 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum {
    TRAINER_TYPE = 3,
    TRAINER_SUFFIX = 24,
    TRAINER_BYTES = 35,
    TRAINER_BOS = 46,
    TRAINER_EOS = 47,
    TRAINER_PAD = 48
};
enum { NORMALIZER_MAP = 2, NORMALIZER_PREFIX = 3, NORMALIZER_SQUEEZE = 4, NORMALIZER_MARK = 5 };

enum { TYPE_UNIGRAM = 1, TYPE_BPE, TYPE_WORD, TYPE_CHAR };
enum { NAMES = TRAINER_PAD - TRAINER_BOS + 1 };

typedef struct reader {
    dnk_tokenizer_source *source;
    json_t *implied;
    dnk_error *err;
    size_t piece_count;
    bool has_trainer;
    uint64_t type;
    uint32_t scoring;
    dnk_str names[NAMES]; /* The spellings of BOS, EOS and padding. */
    dnk_map seen;
} reader;

typedef dnk_status field_reader(reader *r, const dnk_proto_field *field);

static dnk_str text_of(const dnk_proto_field *field) {
    return (dnk_str){(const char *)field->bytes.data, field->bytes.size};
}

static dnk_status check_end(reader *r, const dnk_proto *cursor) {
    if (cursor->fault == DNK_PROTO_OK) return DNK_OK;
    return dnk_fail(r->err, DNK_INVALID_MODEL, "this is not a whole SentencePiece model: %s",
                    cursor->fault == DNK_PROTO_CUT ? "a field is cut short; the download may be incomplete"
                                                   : "a field is malformed");
}

static dnk_status read_fields(reader *r, dnk_bytes message, field_reader *read) {
    dnk_proto cursor = {.rest = message};
    for (dnk_proto_field field; dnk_proto_next(&cursor, &field);) DNK_TRY(read(r, &field));
    return check_end(r, &cursor);
}

static void set_flag(uint32_t *flags, uint32_t flag, const dnk_proto_field *field) {
    *flags = field->value ? *flags | flag : *flags & ~flag;
}

static dnk_status read_trainer(reader *r, const dnk_proto_field *field) {
    if (field->number == TRAINER_TYPE) r->type = field->value;
    if (field->number == TRAINER_SUFFIX) set_flag(&r->scoring, DNK_SCORING_SPACE_AFTER, field);
    if (field->number == TRAINER_BYTES) set_flag(&r->source->flags, DNK_IMAGE_BYTE_FALLBACK, field);
    if (field->number >= TRAINER_BOS && field->number <= TRAINER_PAD && field->bytes.size > 0) {
        r->names[field->number - TRAINER_BOS] = text_of(field);
    }
    return DNK_OK;
}

/* The size of the trie in bytes, the trie, then the replacements. */
static dnk_status read_map(reader *r, dnk_bytes blob) {
    dnk_character_map *map = &r->source->map;
    uint32_t size = 0;
    if (blob.size >= sizeof size) memcpy(&size, blob.data, sizeof size);
    if (size > 0 && size % sizeof *map->trie == 0 && size < blob.size - sizeof size) {
        const uint8_t *trie = blob.data + sizeof size;
        map->trie_count = size / sizeof *map->trie;
        map->trie = dnk_arena_copy(&r->source->arena, trie, map->trie_count, sizeof *map->trie);
        if (!map->trie) return dnk_fail_memory(r->err);
        map->replacements = (dnk_str){(const char *)trie + size, blob.size - sizeof size - size};
        if (dnk_character_map_is_sound(map)) return DNK_OK;
    }
    return dnk_fail(r->err, DNK_INVALID_MODEL, "the precompiled character map is damaged");
}

static dnk_status read_normalizer(reader *r, const dnk_proto_field *field) {
    if (field->number == NORMALIZER_PREFIX) set_flag(&r->scoring, DNK_SCORING_ADD_SPACE, field);
    if (field->number == NORMALIZER_SQUEEZE) set_flag(&r->scoring, DNK_SCORING_SQUEEZE, field);
    if (field->number == NORMALIZER_MARK) set_flag(&r->scoring, DNK_SCORING_MARK_SPACES, field);
    return field->number == NORMALIZER_MAP && field->bytes.size > 0 ? read_map(r, field->bytes) : DNK_OK;
}

static dnk_status read_denormalizer(reader *r, const dnk_proto_field *field) {
    if (field->number != NORMALIZER_MAP || field->bytes.size == 0) return DNK_OK;
    return dnk_fail(r->err, DNK_UNSUPPORTED, "SentencePiece's denormalization rules are not supported");
}

static dnk_status read_setting(reader *r, const dnk_proto_field *field) {
    if (field->wire != DNK_WIRE_BYTES) return DNK_OK;
    r->piece_count += field->number == MODEL_PIECE;
    r->has_trainer |= field->number == MODEL_TRAINER;
    switch (field->number) {
    case MODEL_TRAINER: return read_fields(r, field->bytes, read_trainer);
    case MODEL_NORMALIZER: return read_fields(r, field->bytes, read_normalizer);
    case MODEL_DENORMALIZER: return read_fields(r, field->bytes, read_denormalizer);
    default: return DNK_OK;
    }
}

/* Text never becomes a control piece by its score, but a prompt may spell one. */
static dnk_status add_special(reader *r, dnk_str spelling) {
    static const char *const keys[NAMES] = {"bos_token", "eos_token", "pad_token"};
    r->source->added[r->source->added_count++] = (dnk_source_added){.spelling = spelling, .flags = DNK_ADDED_SPECIAL};
    for (size_t i = 0; i < NAMES; i++) {
        if (dnk_str_equal(spelling, r->names[i])) DNK_TRY(dnk_imply(r->implied, keys[i], spelling, r->err));
    }
    return DNK_OK;
}

static dnk_status apply_type(reader *r, dnk_source_token *token, uint64_t type) {
    switch (type) {
    case DNK_PIECE_NORMAL: token->flags = DNK_TOKEN_SCORED; return DNK_OK;
    case DNK_PIECE_DEFINED: token->flags = DNK_TOKEN_DEFINED; return DNK_OK;
    case DNK_PIECE_UNUSED: token->flags = DNK_TOKEN_SCORED | DNK_TOKEN_UNUSED; return DNK_OK;
    case DNK_PIECE_BYTE: return DNK_OK;
    case DNK_PIECE_CONTROL: return add_special(r, token->spelling);
    case DNK_PIECE_UNKNOWN:
        r->source->flags |= DNK_IMAGE_HAS_UNKNOWN;
        r->source->unknown = token->spelling;
        DNK_TRY(dnk_imply(r->implied, "unk_token", token->spelling, r->err));
        return add_special(r, token->spelling);
    default: return dnk_fail(r->err, DNK_UNSUPPORTED, "its type %llu is not known", (unsigned long long)type);
    }
}

static dnk_status read_piece_fields(reader *r, dnk_bytes message, dnk_source_token *token) {
    uint64_t type = DNK_PIECE_NORMAL;
    dnk_proto cursor = {.rest = message};
    for (dnk_proto_field field; dnk_proto_next(&cursor, &field);) {
        if (field.number == PIECE_TEXT) token->spelling = text_of(&field);
        if (field.number == PIECE_SCORE && field.wire == DNK_WIRE_32) memcpy(&token->score, field.bytes.data, 4);
        if (field.number == PIECE_TYPE) type = field.value;
    }
    DNK_TRY(check_end(r, &cursor));
    if (token->spelling.size == 0) return dnk_fail(r->err, DNK_INVALID_MODEL, "it is empty");
    if (dnk_unicode_check(token->spelling, r->err) != DNK_OK) return DNK_INVALID_MODEL;
    if (dnk_map_get(&r->seen, token->spelling)) {
        return dnk_fail(r->err, DNK_INVALID_MODEL, "'%.*s' is listed twice", DNK_STR_ARG(token->spelling));
    }
    return dnk_map_put(&r->seen, token->spelling, token) ? apply_type(r, token, type) : dnk_fail_memory(r->err);
}

static dnk_status read_piece(reader *r, const dnk_proto_field *field) {
    if (field->number != MODEL_PIECE || field->wire != DNK_WIRE_BYTES) return DNK_OK;
    dnk_source_token *token = &r->source->tokens[r->source->token_count];
    token->id = (uint32_t)r->source->token_count++;
    const dnk_status status = read_piece_fields(r, field->bytes, token);
    return dnk_annotate(r->err, status, "piece %u", (unsigned)token->id);
}

static dnk_status read_model(reader *r, dnk_bytes file) {
    dnk_tokenizer_source *source = r->source;
    DNK_TRY(read_fields(r, file, read_setting));
    if (r->piece_count == 0 || !r->has_trainer) {
        return dnk_fail(r->err, DNK_INVALID_MODEL, "this is not a whole SentencePiece model: it has no %s",
                        r->piece_count == 0 ? "pieces" : "trainer_spec; the download may be incomplete");
    }
    if (r->type != TYPE_UNIGRAM && r->type != TYPE_BPE) {
        static const char *const others[] = {"word", "char", "unknown"};
        return dnk_fail(r->err, DNK_UNSUPPORTED,
                        "SentencePiece's model type '%s' is not supported; bpe and unigram are",
                        others[r->type == TYPE_WORD || r->type == TYPE_CHAR ? r->type - TYPE_WORD : 2]);
    }
    DNK_TRY(dnk_source_check_count("tokens", r->piece_count, DNK_MAX_TOKENS, r->err));
    source->tokens = dnk_arena_alloc(&source->arena, r->piece_count, sizeof *source->tokens);
    if (!source->tokens) return dnk_fail_memory(r->err);
    DNK_TRY(dnk_source_reserve_added(source, r->piece_count, r->err));
    DNK_TRY(read_fields(r, file, read_piece));
    if (!(source->flags & DNK_IMAGE_HAS_UNKNOWN)) {
        return dnk_fail(r->err, DNK_INVALID_MODEL, "no piece stands for unknown characters");
    }
    dnk_source_use_pieces(source, r->scoring | (r->type == TYPE_UNIGRAM ? DNK_SCORING_UNIGRAM : 0));
    return DNK_OK;
}

dnk_status dnk_source_read_sentencepiece(dnk_bytes file, dnk_tokenizer_source *source, json_t *implied,
                                         dnk_error *err) {
    reader r = {.source = source,
                .implied = implied,
                .err = err,
                .type = TYPE_UNIGRAM,
                .scoring = DNK_SCORING_ADD_SPACE | DNK_SCORING_SQUEEZE | DNK_SCORING_MARK_SPACES,
                .names = {dnk_str_of("<s>"), dnk_str_of("</s>"), dnk_str_of("<pad>")}};
    const dnk_status status = read_model(&r, file);
    dnk_map_free(&r.seen);
    return status;
}
