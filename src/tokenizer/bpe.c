#include "tokenizer/bpe.h"

#include <stdlib.h>

#include "tokenizer/added.h"
#include "tokenizer/unicode.h"

#define NONE UINT32_MAX

/* A node of the list that the merges shorten. In a scored vocabulary, its index is its offset in the word, and its id
 * is NONE for a character without a token. */
typedef struct dnk_bpe_symbol {
    uint32_t id;
    uint32_t previous, next;
    uint32_t merge; /* The index of its merge with the next symbol or, if scored, the id that this gives. */
} symbol;

dnk_status dnk_ids_append(dnk_ids *ids, int32_t id, dnk_error *err) {
    if (!DNK_RESERVE(ids->items, ids->capacity, ids->count + 1)) return dnk_fail_memory(err);
    ids->items[ids->count++] = id;
    return DNK_OK;
}

static void add_symbol(dnk_bpe *bpe, int32_t id) {
    const uint32_t at = (uint32_t)bpe->symbol_count++;
    bpe->symbols[at] = (symbol){(uint32_t)id, at - 1, at + 1, NONE};
}

static bool has_bytes(const dnk_vocabulary *vocabulary, dnk_str character) {
    for (size_t i = 0; i < character.size; i++) {
        if (vocabulary->byte_ids[(uint8_t)character.data[i]] < 0) return false;
    }
    return true;
}

static dnk_status refuse_character(int32_t character, dnk_error *err) {
    return dnk_fail(err, DNK_INVALID_MODEL, "the vocabulary has no token for U+%04X, and lacks its unk_token",
                    (unsigned)character);
}

dnk_status dnk_ids_append_unknown(dnk_ids *ids, size_t start, const dnk_vocabulary *vocabulary, dnk_str character,
                                  dnk_error *err) {
    if (has_bytes(vocabulary, character)) {
        for (size_t i = 0; i < character.size; i++) {
            DNK_TRY(dnk_ids_append(ids, vocabulary->byte_ids[(uint8_t)character.data[i]], err));
        }
        return DNK_OK;
    }
    const int32_t unknown = vocabulary->image.header.unknown;
    if (unknown < 0) return refuse_character(dnk_unicode_next(character.data, &(size_t){0}), err);
    return ids->count > start && ids->items[ids->count - 1] == unknown ? DNK_OK : dnk_ids_append(ids, unknown, err);
}

/* The id of the character at *at, which moves over it, or -1. */
static int32_t next_character_id(const dnk_vocabulary *vocabulary, dnk_str word, size_t *at) {
    const size_t start = *at;
    const int32_t character = dnk_unicode_next(word.data, at);
    if (character < DNK_DIRECT_CHARACTERS) return vocabulary->character_ids[character];
    return dnk_image_find(&vocabulary->image, (dnk_str){word.data + start, *at - start});
}

/* Unknown characters may be dropped or fused, so only the others count. */
size_t dnk_word_least_tokens(const dnk_vocabulary *vocabulary, dnk_str word, size_t enough) {
    const dnk_image *image = &vocabulary->image;
    size_t tokens = 0;
    for (size_t at = 0, bytes = 0; at < word.size && tokens < enough;) {
        const size_t start = at;
        const int32_t id = next_character_id(vocabulary, word, &at);
        const uint32_t flags = id < 0 ? 0 : image->tokens[id].flags & (DNK_TOKEN_SCORED | DNK_TOKEN_UNUSED);
        const bool is_token = image->scores ? flags == DNK_TOKEN_SCORED : id >= 0;
        if (!is_token && !has_bytes(vocabulary, (dnk_str){word.data + start, at - start})) continue;
        bytes += at - start;
        if (bytes < vocabulary->longest_spelling) continue;
        bytes -= vocabulary->longest_spelling;
        tokens++;
    }
    return tokens;
}

static bool add_bytes(dnk_bpe *bpe, const dnk_vocabulary *vocabulary, dnk_str character) {
    if (!has_bytes(vocabulary, character)) return false;
    for (size_t i = 0; i < character.size; i++) add_symbol(bpe, vocabulary->byte_ids[(uint8_t)character.data[i]]);
    return true;
}

/* At most one symbol for each byte. As in `tokenizers`, an unknown token waits for the next known character. */
static dnk_status spell(dnk_bpe *bpe, const dnk_vocabulary *vocabulary, dnk_str word, dnk_error *err) {
    const dnk_image_header *header = &vocabulary->image.header;
    if (!DNK_RESERVE(bpe->symbols, bpe->symbol_capacity, word.size)) return dnk_fail_memory(err);
    bpe->symbol_count = 0;
    bool waiting = false;
    for (size_t at = 0; at < word.size;) {
        const size_t start = at;
        const int32_t id = next_character_id(vocabulary, word, &at);
        const dnk_str text = {word.data + start, at - start};
        if (id < 0 && (add_bytes(bpe, vocabulary, text) || !(header->flags & DNK_IMAGE_HAS_UNKNOWN))) continue;
        if (id < 0 && header->unknown < 0) return refuse_character(dnk_unicode_next(text.data, &(size_t){0}), err);
        if (waiting && (id >= 0 || !(header->flags & DNK_IMAGE_FUSE_UNKNOWN))) add_symbol(bpe, header->unknown);
        if (id >= 0) add_symbol(bpe, id);
        waiting = id < 0;
    }
    if (waiting) add_symbol(bpe, header->unknown);
    if (bpe->symbol_count > 0) bpe->symbols[bpe->symbol_count - 1].next = NONE;
    return DNK_OK;
}

/* One symbol for each character or user-defined piece. */
static dnk_status spell_scored(dnk_bpe *bpe, const dnk_vocabulary *vocabulary, dnk_str word, dnk_error *err) {
    if (!DNK_RESERVE(bpe->symbols, bpe->symbol_capacity, word.size)) return dnk_fail_memory(err);
    bpe->symbol_count = 0;
    uint32_t previous = NONE;
    for (size_t at = 0; at < word.size; bpe->symbol_count++) {
        const uint32_t start = (uint32_t)at;
        const dnk_image_added *defined = dnk_defined_match(vocabulary, (dnk_str){word.data + at, word.size - at});
        const uint32_t id = defined ? defined->id : (uint32_t)next_character_id(vocabulary, word, &at);
        if (defined) at += defined->spelling.size;
        bpe->symbols[start] = (symbol){id, previous, at < word.size ? (uint32_t)at : NONE, NONE};
        previous = start;
    }
    return DNK_OK;
}

static bool has_flag(const dnk_image *image, uint32_t id, uint32_t flag) {
    return id != NONE && (image->tokens[id].flags & flag);
}

static size_t end_of(const dnk_bpe *bpe, size_t at) {
    return bpe->symbols[at].next == NONE ? bpe->word.size : bpe->symbols[at].next;
}

static uint32_t find_scored(const dnk_bpe *bpe, const dnk_image *image, uint32_t at) {
    const symbol *left = &bpe->symbols[at], *right = &bpe->symbols[left->next];
    if (has_flag(image, left->id, DNK_TOKEN_DEFINED) || has_flag(image, right->id, DNK_TOKEN_DEFINED)) return NONE;
    const uint32_t id = (uint32_t)dnk_image_find(image, (dnk_str){bpe->word.data + at, end_of(bpe, left->next) - at});
    return has_flag(image, id, DNK_TOKEN_SCORED) ? id : NONE;
}

/* The higher the score, the lower the rank. As in SentencePiece, 0 is higher than -0. */
static uint32_t rank_of_score(float score) {
    uint32_t bits = 0;
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : INT32_MAX - bits;
}

static uint32_t find_merge(const dnk_image *image, uint32_t left, uint32_t right) {
    uint32_t low = left > 0 ? image->tokens[left - 1].merges_end : 0, high = image->tokens[left].merges_end;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (image->merges[middle].right == right) return middle;
        if (image->merges[middle].right < right) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return NONE;
}

static void push(dnk_bpe *bpe, uint64_t key) {
    size_t at = bpe->queue_count++;
    for (; at > 0 && bpe->queue[(at - 1) / 2] > key; at = (at - 1) / 2) bpe->queue[at] = bpe->queue[(at - 1) / 2];
    bpe->queue[at] = key;
}

static uint64_t pop(dnk_bpe *bpe) {
    uint64_t *queue = bpe->queue;
    const size_t count = --bpe->queue_count;
    const uint64_t least = queue[0], last = queue[count];
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * child + 1) {
        child += child + 1 < count && queue[child + 1] < queue[child];
        if (last <= queue[child]) break;
        queue[at] = queue[child];
    }
    queue[at] = last;
    return least;
}

/* Notes the merge of the symbol at this position with the next. */
static void note_merge(dnk_bpe *bpe, const dnk_image *image, uint32_t at) {
    symbol *left = &bpe->symbols[at];
    left->merge = NONE;
    if (left->next == NONE) return;
    left->merge =
        image->scores ? find_scored(bpe, image, at) : find_merge(image, left->id, bpe->symbols[left->next].id);
}

static uint32_t rank_at(const dnk_bpe *bpe, const dnk_image *image, uint32_t at) {
    const uint32_t merge = at == NONE ? NONE : bpe->symbols[at].merge;
    if (merge == NONE) return NONE;
    return image->scores ? rank_of_score(image->scores[merge]) : image->merges[merge].rank;
}

/* Looks at `count` symbols from `at` on. Only a merge that comes before both of its neighbours can be the next one, so
 * only those are queued, and a long run of one character keeps the queue short. */
static void queue_merges(dnk_bpe *bpe, const dnk_image *image, uint32_t at, size_t count) {
    uint32_t before = rank_at(bpe, image, bpe->symbols[at].previous), rank = rank_at(bpe, image, at);
    for (; count > 0 && at != NONE; count--, at = bpe->symbols[at].next) {
        const uint32_t after = rank_at(bpe, image, bpe->symbols[at].next);
        if (rank < before && rank <= after) push(bpe, (uint64_t)rank << 32 | at);
        before = rank;
        rank = after;
    }
}

static void merge_at(dnk_bpe *bpe, const dnk_image *image, uint32_t at) {
    symbol *left = &bpe->symbols[at], *right = &bpe->symbols[left->next];
    left->id = image->scores ? left->merge : image->merges[left->merge].result;
    left->next = right->next;
    right->merge = NONE;
    if (left->next != NONE) bpe->symbols[left->next].previous = at;
    if (left->previous != NONE) note_merge(bpe, image, left->previous);
    note_merge(bpe, image, at);

    /* Two merges have changed, and with them the standing of the one on either side. */
    size_t count = 2;
    for (; count < 4 && bpe->symbols[at].previous != NONE; count++) at = bpe->symbols[at].previous;
    queue_merges(bpe, image, at, count);
}

static void merge_all(dnk_bpe *bpe, const dnk_image *image) {
    for (uint32_t at = 0; at != NONE; at = bpe->symbols[at].next) note_merge(bpe, image, at);
    queue_merges(bpe, image, 0, bpe->symbol_count);
    while (bpe->queue_count > 0) {
        const uint64_t key = pop(bpe);
        if (rank_at(bpe, image, (uint32_t)key) == key >> 32) merge_at(bpe, image, (uint32_t)key); /* Else stale. */
    }
}

/* Undoes the last merges of the symbol at `at`, until it is not an unused piece. Returns its id, and shortens *end.
 * Those that it took in still lie where they were, each with the id and the end that it had then. */
static uint32_t undo_unused(const dnk_bpe *bpe, const dnk_vocabulary *vocabulary, size_t at, size_t *end) {
    const size_t whole = *end;
    *end = at;
    uint32_t kept = (uint32_t)next_character_id(vocabulary, bpe->word, end);
    if (has_flag(&vocabulary->image, kept, DNK_TOKEN_UNUSED)) kept = NONE;
    for (size_t taken = *end; taken < whole;) {
        taken = end_of(bpe, taken);
        const uint32_t id = (uint32_t)dnk_image_find(&vocabulary->image, (dnk_str){bpe->word.data + at, taken - at});
        if (has_flag(&vocabulary->image, id, DNK_TOKEN_UNUSED)) continue;
        kept = id;
        *end = taken;
    }
    return kept;
}

static dnk_status append_scored(const dnk_bpe *bpe, const dnk_vocabulary *vocabulary, dnk_ids *ids, dnk_error *err) {
    const size_t start = ids->count;
    for (size_t at = 0, end = 0; at < bpe->word.size; at = end) {
        end = end_of(bpe, at);
        uint32_t id = bpe->symbols[at].id;
        /* A damaged image may call a user-defined piece unused. No merges made that, so none can be undone. */
        if (has_flag(&vocabulary->image, id, DNK_TOKEN_UNUSED) &&
            !dnk_defined_match(vocabulary, (dnk_str){bpe->word.data + at, bpe->word.size - at})) {
            id = undo_unused(bpe, vocabulary, at, &end);
        }
        const dnk_str text = {bpe->word.data + at, end - at};
        DNK_TRY(id == NONE ? dnk_ids_append_unknown(ids, start, vocabulary, text, err)
                           : dnk_ids_append(ids, (int32_t)id, err));
    }
    return DNK_OK;
}

dnk_status dnk_bpe_encode(dnk_bpe *bpe, const dnk_vocabulary *vocabulary, dnk_str word, dnk_ids *ids, dnk_error *err) {
    const dnk_image *image = &vocabulary->image;
    if (image->header.flags & DNK_IMAGE_IGNORE_MERGES) {
        const int32_t id = dnk_image_find(image, word);
        if (id >= 0) return dnk_ids_append(ids, id, err);
    }
    bpe->word = word;
    DNK_TRY((image->scores ? spell_scored : spell)(bpe, vocabulary, word, err));
    if (bpe->symbol_count == 0) return DNK_OK;
    /* Each merge takes one entry from the queue, and adds two at most, since no two neighbours both qualify. */
    if (!DNK_RESERVE(bpe->queue, bpe->queue_capacity, 2 * bpe->symbol_count)) return dnk_fail_memory(err);
    merge_all(bpe, image);
    if (image->scores) return append_scored(bpe, vocabulary, ids, err);
    for (uint32_t at = 0; at != NONE; at = bpe->symbols[at].next) {
        DNK_TRY(dnk_ids_append(ids, (int32_t)bpe->symbols[at].id, err));
    }
    return DNK_OK;
}

void dnk_bpe_free(dnk_bpe *bpe) {
    free(bpe->symbols);
    free(bpe->queue);
}
