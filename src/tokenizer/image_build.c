#include <stdlib.h>

#include "base/map.h"
#include "base/size.h"
#include "tokenizer/scoring_build.h"
#include "tokenizer/source.h"
#include "tokenizer/unicode.h"

enum { TEXT_TABLE_BYTES = 1 << 30 };

typedef struct added_token {
    dnk_str written;
    dnk_str matched; /* As the normalizer leaves it, if the token is matched after that. */
    uint32_t id, flags;
} added_token;

typedef struct builder {
    const dnk_tokenizer_source *source;
    dnk_error *err;
    dnk_arena arena;
    dnk_image image; /* A view of the tables below, for look-ups. */
    dnk_image_token *tokens;
    int32_t *slots;
    dnk_buffer text, scoring;
    uint32_t frame[DNK_MAX_FRAME];
    uint32_t next_id; /* For an added token that has none. */
    added_token *added;
    size_t added_count;
    dnk_map added_by_spelling;
    dnk_source_steps steps, decoder; /* Compiled copies. */
    dnk_searcher searcher;
    dnk_buffer scratch[DNK_MAX_STEPS], bytes;
} builder;

static dnk_status store(builder *b, dnk_str text, dnk_image_span *out) {
    if (text.size > DNK_MAX_TOKEN_BYTES) {
        return dnk_fail(b->err, DNK_LIMIT_EXCEEDED, "'%.*s...' has %zu bytes; the limit for a token or pattern is %d",
                        DNK_STR_ARG(text), text.size, DNK_MAX_TOKEN_BYTES);
    }
    if (b->text.size > TEXT_TABLE_BYTES) {
        return dnk_fail(b->err, DNK_LIMIT_EXCEEDED, "the text of all tokens is over the limit of 1 GiB");
    }
    *out = (dnk_image_span){(uint32_t)b->text.size, (uint32_t)text.size};
    if (!dnk_buffer_append(&b->text, text.data, text.size)) return dnk_fail_memory(b->err);
    b->image.text = b->text.data;
    return DNK_OK;
}

static dnk_status rewrite(builder *b, const dnk_text_step *steps, size_t count, dnk_str *text) {
    dnk_fragment fragment = {*text, true};
    for (size_t i = 0; i < count; i++) {
        DNK_TRY(
            dnk_text_step_rewrite(&steps[i], &fragment, 2 * DNK_MAX_TOKEN_BYTES, &b->scratch[i], &b->searcher, b->err));
    }
    *text = fragment.text;
    return DNK_OK;
}

/* Leaves alone a token with any character outside the alphabet, as added tokens may have. */
static dnk_str bytes_spelled(builder *b, dnk_str text) {
    b->bytes.size = 0;
    for (size_t at = 0; at < text.size;) {
        const int byte = dnk_byte_of_character(dnk_unicode_next(text.data, &at));
        if (byte < 0) return text;
        dnk_buffer_append(&b->bytes, &(uint8_t){(uint8_t)byte}, 1);
    }
    return dnk_buffer_str(&b->bytes);
}

static bool is_byte_token(dnk_str text, char *byte) {
    if (text.size != 6 || memcmp(text.data, "<0x", 3) != 0 || text.data[5] != '>') return false;
    const char digits[] = {text.data[3], text.data[4], '\0'};
    *byte = (char)strtoul(digits, NULL, 16);
    return strspn(digits, "0123456789abcdefABCDEF") == 2;
}

static dnk_status set_piece(builder *b, dnk_image_token *token, dnk_str text) {
    token->flags &= DNK_TOKEN_SCORED | DNK_TOKEN_DEFINED | DNK_TOKEN_UNUSED;
    token->flags |= DNK_TOKEN_KNOWN | (memchr(text.data, ' ', text.size) ? DNK_TOKEN_SPELLS_SPACE : 0);
    DNK_TRY(rewrite(b, b->decoder.items, b->decoder.count, &text));
    char byte = 0;
    if (b->source->decoding == DNK_DECODING_BYTE_LEVEL) {
        text = bytes_spelled(b, text);
        if (b->bytes.failed) return dnk_fail_memory(b->err);
    } else if (b->source->decoding == DNK_DECODING_BYTE_FALLBACK && is_byte_token(text, &byte)) {
        text = (dnk_str){&byte, 1};
        token->flags |= DNK_TOKEN_BYTE;
    }
    token->piece = token->spelling;
    return dnk_str_equal(text, dnk_image_text(&b->image, token->spelling)) ? DNK_OK : store(b, text, &token->piece);
}

static dnk_status build_tokens(builder *b) {
    const dnk_tokenizer_source *source = b->source;
    size_t count = 0;
    for (size_t i = 0; i < source->token_count; i++) {
        DNK_TRY(dnk_source_check_count("tokens", (uint64_t)source->tokens[i].id + 1, DNK_MAX_TOKENS, b->err));
        count = dnk_max(count, source->tokens[i].id + 1);
    }
    b->next_id = (uint32_t)source->token_count;
    for (size_t i = 0; i < source->added_count; i++) {
        const dnk_source_added *added = &source->added[i];
        if (!added->numbered) continue;
        DNK_TRY(dnk_source_check_count("tokens", (uint64_t)added->id + 1, DNK_MAX_TOKENS, b->err));
        b->next_id = (uint32_t)(count = dnk_max(count, added->id + 1));
    }
    size_t slot_count = 2;
    while (slot_count < 2 * source->token_count) slot_count *= 2;
    b->image.tokens = b->tokens = dnk_arena_alloc(&b->arena, count + source->added_count, sizeof *b->tokens);
    b->image.slots = b->slots = dnk_arena_alloc(&b->arena, slot_count, sizeof *b->slots);
    if (!b->tokens || !b->slots) return dnk_fail_memory(b->err);
    memset(b->slots, 0xFF, slot_count * sizeof *b->slots);
    b->image.header.counts[DNK_TABLE_TOKENS] = (uint32_t)count;
    b->image.header.counts[DNK_TABLE_SLOTS] = (uint32_t)slot_count;

    for (size_t i = 0; i < source->token_count; i++) {
        const dnk_source_token *from = &source->tokens[i];
        dnk_image_token *token = &b->tokens[from->id];
        if (token->flags) {
            return dnk_fail(b->err, DNK_INVALID_MODEL, "the token '%.*s' has the id %u, which another has too",
                            DNK_STR_ARG(from->spelling), (unsigned)from->id);
        }
        DNK_TRY(store(b, from->spelling, &token->spelling));
        DNK_TRY(set_piece(b, token, from->spelling));
        token->flags |= from->flags;
        b->slots[dnk_image_slot(&b->image, from->spelling)] = (int32_t)from->id;
    }
    b->image.header.unknown = source->flags & DNK_IMAGE_HAS_UNKNOWN ? dnk_image_find(&b->image, source->unknown) : -1;
    return DNK_OK;
}

/* A token listed twice keeps its first id, unless it is numbered, and its last settings, and stays special if it ever
 * was. */
static dnk_status number_added(builder *b) {
    b->added = dnk_arena_alloc(&b->arena, b->source->added_count, sizeof *b->added);
    if (!b->added) return dnk_fail_memory(b->err);
    for (size_t i = 0; i < b->source->added_count; i++) {
        const dnk_source_added *from = &b->source->added[i];
        if (from->spelling.size == 0) continue;
        added_token *token = dnk_map_get(&b->added_by_spelling, from->spelling);
        if (!token) {
            const int32_t id = from->numbered ? (int32_t)from->id : dnk_image_find(&b->image, from->spelling);
            token = &b->added[b->added_count++];
            *token = (added_token){from->spelling, from->spelling, id < 0 ? b->next_id++ : (uint32_t)id, 0};
            if (!dnk_map_put(&b->added_by_spelling, from->spelling, token)) return dnk_fail_memory(b->err);
        }
        if (from->numbered) token->id = from->id;
        token->flags = from->flags | (token->flags & DNK_ADDED_SPECIAL);
    }
    uint32_t *count = &b->image.header.counts[DNK_TABLE_TOKENS];
    if (b->next_id > *count) *count = b->next_id;
    return DNK_OK;
}

static dnk_status spell_added(builder *b) {
    for (added_token *token = b->added; token < b->added + b->added_count; token++) {
        if (token->flags & DNK_ADDED_NORMALIZED) {
            DNK_TRY(rewrite(b, b->steps.items, b->source->normalizer_count, &token->matched));
            token->matched.data = dnk_arena_string(&b->arena, token->matched);
            if (!token->matched.data) return dnk_fail_memory(b->err);
        }
        DNK_TRY(set_piece(b, &b->tokens[token->id], token->matched));
        uint32_t *flags = &b->tokens[token->id].flags;
        if (token->flags & DNK_ADDED_SPECIAL) {
            *flags = (*flags | DNK_TOKEN_SPECIAL) & ~(uint32_t)(DNK_TOKEN_SCORED | DNK_TOKEN_DEFINED);
        }
    }
    return DNK_OK;
}

static int compare_added(const void *first, const void *second) {
    const added_token *a = first, *b = second;
    const int order = dnk_spelling_compare(a->matched, b->matched);
    return order != 0 ? order : (a->id > b->id) - (a->id < b->id);
}

/* The sets are built in order, since the last forgets how the tokens are matched. */
static dnk_status build_added_set(builder *b, dnk_added_set set) {
    dnk_image_added *entries = dnk_arena_alloc(&b->arena, b->added_count, sizeof *entries);
    if (!entries) return dnk_fail_memory(b->err);
    for (size_t i = 0; i < b->added_count && set == DNK_ADDED_WRITTEN; i++) b->added[i].matched = b->added[i].written;
    qsort(b->added, b->added_count, sizeof *b->added, compare_added);
    uint32_t count = 0;
    for (const added_token *token = b->added; token < b->added + b->added_count; token++) {
        const dnk_added_set home = token->flags & DNK_ADDED_NORMALIZED ? DNK_ADDED_AFTER : DNK_ADDED_BEFORE;
        if (token->matched.size == 0 || (set != home && set != DNK_ADDED_WRITTEN)) continue;
        entries[count] = (dnk_image_added){.id = token->id, .flags = token->flags};
        DNK_TRY(store(b, token->matched, &entries[count++].spelling));
    }
    b->image.added[set] = entries;
    b->image.header.counts[DNK_TABLE_ADDED + set] = count;
    return DNK_OK;
}

typedef struct pair {
    uint32_t left;
    dnk_image_merge merge;
} pair;

static int compare_pairs(const void *first, const void *second) {
    const pair *a = first, *b = second;
    if (a->left != b->left) return a->left < b->left ? -1 : 1;
    if (a->merge.right != b->merge.right) return a->merge.right < b->merge.right ? -1 : 1;
    return (a->merge.rank < b->merge.rank) - (a->merge.rank > b->merge.rank); /* The last listing first. */
}

static dnk_status resolve_merge(builder *b, size_t rank, pair *out) {
    const dnk_source_merge *merge = &b->source->merges[rank];
    b->bytes.size = 0;
    dnk_buffer_append(&b->bytes, merge->left.data, merge->left.size);
    if (!dnk_buffer_append(&b->bytes, merge->right.data, merge->right.size)) return dnk_fail_memory(b->err);
    const dnk_str spellings[] = {merge->left, merge->right, dnk_buffer_str(&b->bytes)};
    uint32_t ids[3];
    for (size_t i = 0; i < 3; i++) {
        const int32_t id = dnk_image_find(&b->image, spellings[i]);
        if (id < 0) {
            return dnk_fail(b->err, DNK_INVALID_MODEL, "merge %zu needs the token '%.*s', which the vocabulary lacks",
                            rank, DNK_STR_ARG(spellings[i]));
        }
        ids[i] = (uint32_t)id;
    }
    *out = (pair){ids[0], {ids[1], (uint32_t)rank, ids[2]}};
    return DNK_OK;
}

static dnk_status build_merges(builder *b) {
    const size_t listed = b->source->merge_count;
    pair *pairs = dnk_arena_alloc(&b->arena, listed, sizeof *pairs);
    dnk_image_merge *merges = dnk_arena_alloc(&b->arena, listed, sizeof *merges);
    if (!pairs || !merges) return dnk_fail_memory(b->err);
    for (size_t rank = 0; rank < listed; rank++) DNK_TRY(resolve_merge(b, rank, &pairs[rank]));
    qsort(pairs, listed, sizeof *pairs, compare_pairs);
    uint32_t count = 0;
    for (size_t id = 0, i = 0; id < b->image.header.counts[DNK_TABLE_TOKENS]; id++) {
        for (const size_t first = i; i < listed && pairs[i].left == id; i++) {
            if (i == first || pairs[i].merge.right != pairs[i - 1].merge.right) {
                merges[count++] = pairs[i].merge;
            } else if (b->source->first_merge_counts) {
                merges[count - 1] = pairs[i].merge;
            }
        }
        b->tokens[id].merges_end = count;
    }
    b->image.merges = merges;
    b->image.header.counts[DNK_TABLE_MERGES] = count;
    return DNK_OK;
}

static dnk_status resolve_frame(builder *b, size_t index) {
    const dnk_str spelling = b->source->frame_spellings[index];
    b->frame[index] = b->source->frame[index];
    if (spelling.size == 0) return DNK_OK;
    for (const added_token *token = b->added; token < b->added + b->added_count; token++) {
        if (!dnk_str_equal(token->written, spelling)) continue;
        b->frame[index] = token->id;
        return DNK_OK;
    }
    const int32_t id = dnk_image_find(&b->image, spelling);
    b->frame[index] = (uint32_t)id;
    if (id >= 0) return DNK_OK;
    return dnk_fail(b->err, DNK_INVALID_MODEL, "each text needs the token '%.*s', which the vocabulary lacks",
                    DNK_STR_ARG(spelling));
}

static dnk_status build_steps_and_frame(builder *b) {
    const dnk_tokenizer_source *source = b->source;
    dnk_image_step *steps = dnk_arena_alloc(&b->arena, source->steps.count, sizeof *steps);
    if (!steps) return dnk_fail_memory(b->err);
    for (size_t i = 0; i < source->steps.count; i++) {
        const dnk_text_step *from = &source->steps.items[i];
        steps[i] = (dnk_image_step){.kind = from->kind, .options = from->options};
        DNK_TRY(store(b, from->pattern, &steps[i].pattern));
        DNK_TRY(store(b, from->content, &steps[i].content));
    }
    for (size_t i = 0; i < source->frame_count; i++) {
        DNK_TRY(resolve_frame(b, i));
        if (b->frame[i] < b->image.header.counts[DNK_TABLE_TOKENS]) continue;
        return dnk_fail(b->err, DNK_INVALID_MODEL, "the post-processor adds the id %u, which the vocabulary lacks",
                        (unsigned)source->frame[i]);
    }
    b->image.steps = steps;
    b->image.header.counts[DNK_TABLE_STEPS] = (uint32_t)source->steps.count;
    b->image.header.counts[DNK_TABLE_FRAME] = (uint32_t)source->frame_count;
    return DNK_OK;
}

static dnk_status write_image(builder *b, dnk_buffer *out) {
    dnk_image_header *header = &b->image.header;
    if (b->source->scored) {
        header->version = DNK_IMAGE_SCORED_VERSION;
        header->counts[DNK_TABLE_SCORING] = (uint32_t)(b->scoring.size / 4);
        if (!dnk_buffer_append(&b->text, "\0\0\0", -b->text.size % 4)) return dnk_fail_memory(b->err);
    }
    header->counts[DNK_TABLE_TEXT] = (uint32_t)b->text.size;
    const void *const tables[DNK_TABLES] = {
        b->tokens,         b->slots,       b->image.merges, b->image.added[0], b->image.added[1],
        b->image.added[2], b->image.steps, b->frame,        b->text.data,      dnk_buffer_str(&b->scoring).data};
    out->size = 0;
    dnk_buffer_append(out, header, sizeof *header);
    for (dnk_table table = 0; table < DNK_TABLES; table++) {
        dnk_buffer_append(out, tables[table], header->counts[table] * dnk_table_item_size(table));
    }
    if (out->failed) return dnk_fail_memory(b->err);
    header->checksum = dnk_image_checksum(dnk_buffer_bytes(out));
    memcpy(out->data, header, sizeof *header);
    return DNK_OK;
}

static dnk_status build(builder *b, dnk_buffer *out) {
    DNK_TRY(dnk_source_check_count("tokens", b->source->token_count, DNK_MAX_TOKENS, b->err));
    DNK_TRY(dnk_source_check_count("merges", b->source->merge_count, DNK_MAX_MERGES, b->err));
    DNK_TRY(dnk_source_check_count("added tokens", b->source->added_count, DNK_MAX_ADDED, b->err));
    DNK_TRY(dnk_searcher_init(&b->searcher, b->err));
    DNK_TRY(dnk_steps_compile(b->steps.items, b->steps.count, b->err));
    DNK_TRY(dnk_steps_compile(b->decoder.items, b->decoder.count, b->err));
    DNK_TRY(store(b, dnk_str_of(""), &(dnk_image_span){0})); /* Gives the text table an address. */
    DNK_TRY(build_tokens(b));
    DNK_TRY(number_added(b));
    DNK_TRY(spell_added(b));
    for (dnk_added_set set = 0; set < DNK_ADDED_SETS; set++) DNK_TRY(build_added_set(b, set));
    DNK_TRY(build_merges(b));
    DNK_TRY(build_steps_and_frame(b));
    if (b->source->scored) DNK_TRY(dnk_scoring_build(b->source, &b->image, &b->scoring, b->err));
    return write_image(b, out);
}

dnk_status dnk_image_build(const dnk_tokenizer_source *source, dnk_buffer *image, dnk_error *err) {
    builder b = {.source = source, .err = err, .steps = source->steps, .decoder = source->decoder};
    b.image.header = (dnk_image_header){.magic = DNK_IMAGE_MAGIC,
                                        .version = DNK_IMAGE_VERSION,
                                        .flags = source->flags,
                                        .normalizer_count = (uint32_t)source->normalizer_count,
                                        .frame_before = (uint32_t)source->frame_before};
    const dnk_status status = build(&b, image);
    for (size_t i = 0; i < DNK_MAX_STEPS; i++) dnk_buffer_free(&b.scratch[i]);
    dnk_buffer_free(&b.bytes);
    dnk_buffer_free(&b.text);
    dnk_buffer_free(&b.scoring);
    dnk_steps_release(b.steps.items, b.steps.count);
    dnk_steps_release(b.decoder.items, b.decoder.count);
    dnk_searcher_free(&b.searcher);
    dnk_map_free(&b.added_by_spelling);
    dnk_arena_free(&b.arena);
    return status;
}
