#include "tokenizer/image.h"

#include "base/map.h"
#include "tokenizer/unicode.h"

size_t dnk_table_item_size(dnk_table table) {
    switch (table) {
    case DNK_TABLE_TOKENS: return sizeof(dnk_image_token);
    case DNK_TABLE_MERGES: return sizeof(dnk_image_merge);
    case DNK_TABLE_STEPS: return sizeof(dnk_image_step);
    case DNK_TABLE_SLOTS:
    case DNK_TABLE_SCORING:
    case DNK_TABLE_FRAME: return sizeof(uint32_t);
    case DNK_TABLE_TEXT: return 1;
    default: return sizeof(dnk_image_added);
    }
}

uint64_t dnk_image_checksum(dnk_bytes image) {
    const size_t start = offsetof(dnk_image_header, flags);
    return dnk_hash(image.data + start, image.size - start, 0);
}

size_t dnk_image_slot(const dnk_image *image, dnk_str spelling) {
    const size_t mask = image->header.counts[DNK_TABLE_SLOTS] - 1;
    for (size_t slot = (size_t)dnk_hash(spelling.data, spelling.size, 0) & mask;; slot = (slot + 1) & mask) {
        const int32_t id = image->slots[slot];
        if (id < 0 || dnk_str_equal(dnk_image_text(image, image->tokens[id].spelling), spelling)) return slot;
    }
}

int32_t dnk_image_find(const dnk_image *image, dnk_str spelling) {
    return image->slots[dnk_image_slot(image, spelling)];
}

static bool locate_scoring(const uint32_t *words, dnk_image *image) {
    const uint32_t *counts = image->header.counts;
    const uint64_t size = (uint64_t)counts[DNK_TABLE_SCORING] * sizeof *words;
    const dnk_image_scoring *scoring = &image->scoring;
    if (image->header.version != DNK_IMAGE_SCORED_VERSION) return size == 0;
    if (size < sizeof *scoring || counts[DNK_TABLE_TEXT] % sizeof *words != 0) return false;
    memcpy(&image->scoring, words, sizeof *scoring);
    const uint64_t used = sizeof *scoring + ((uint64_t)counts[DNK_TABLE_TOKENS] + scoring->trie_count) * sizeof *words +
                          (uint64_t)scoring->piece_count * sizeof *image->pieces + scoring->replacements_size;
    if (used > size) return false;
    image->scores = (const float *)(words + sizeof *scoring / sizeof *words);
    image->pieces = (const dnk_image_added *)(image->scores + counts[DNK_TABLE_TOKENS]);
    const uint32_t *trie = (const uint32_t *)(image->pieces + scoring->piece_count);
    image->map = (dnk_character_map){
        trie, scoring->trie_count, {(const char *)(trie + scoring->trie_count), scoring->replacements_size}};
    return true;
}

static bool locate_tables(dnk_bytes bytes, dnk_image *image) {
    const void *tables[DNK_TABLES];
    size_t at = sizeof image->header;
    for (dnk_table table = 0; table < DNK_TABLES; table++) {
        const uint64_t size = (uint64_t)image->header.counts[table] * dnk_table_item_size(table);
        if (size > bytes.size - at) return false;
        tables[table] = bytes.data + at;
        at += (size_t)size;
    }
    image->tokens = tables[DNK_TABLE_TOKENS];
    image->slots = tables[DNK_TABLE_SLOTS];
    image->merges = tables[DNK_TABLE_MERGES];
    for (size_t set = 0; set < DNK_ADDED_SETS; set++) image->added[set] = tables[DNK_TABLE_ADDED + set];
    image->steps = tables[DNK_TABLE_STEPS];
    image->frame = tables[DNK_TABLE_FRAME];
    image->text = tables[DNK_TABLE_TEXT];
    return at == bytes.size && locate_scoring(tables[DNK_TABLE_SCORING], image);
}

static bool is_span(const dnk_image *image, dnk_image_span span) {
    return span.size <= DNK_MAX_TOKEN_BYTES &&
           (uint64_t)span.offset + span.size <= image->header.counts[DNK_TABLE_TEXT];
}

static bool is_text(const dnk_image *image, dnk_image_span span) {
    return is_span(image, span) && dnk_unicode_check(dnk_image_text(image, span), NULL) == DNK_OK;
}

static bool tokens_are_sound(const dnk_image *image) {
    const uint32_t *counts = image->header.counts;
    const uint32_t token_count = counts[DNK_TABLE_TOKENS];
    if (token_count > DNK_MAX_TOKENS + DNK_MAX_ADDED) return false;
    uint32_t merges_end = 0;
    for (const dnk_image_token *token = image->tokens; token < image->tokens + token_count; token++) {
        if (!is_span(image, token->spelling) || !is_span(image, token->piece)) return false;
        if (token->merges_end < merges_end) return false;
        merges_end = token->merges_end;
    }
    if (merges_end != counts[DNK_TABLE_MERGES]) return false;
    for (size_t i = 0; i < merges_end; i++) {
        if (image->merges[i].result >= token_count) return false;
    }
    for (size_t i = 0; i < counts[DNK_TABLE_FRAME]; i++) {
        if (image->frame[i] >= token_count) return false;
    }
    return image->header.frame_before <= counts[DNK_TABLE_FRAME] && image->header.unknown < (int32_t)token_count;
}

static bool slots_are_sound(const dnk_image *image) {
    const size_t count = image->header.counts[DNK_TABLE_SLOTS];
    size_t free_slots = 0;
    for (size_t i = 0; i < count; i++) {
        if (image->slots[i] < -1 || image->slots[i] >= (int32_t)image->header.counts[DNK_TABLE_TOKENS]) return false;
        free_slots += image->slots[i] < 0;
    }
    return free_slots > 0 && (count & (count - 1)) == 0;
}

static bool entries_are_sound(const dnk_image *image, const dnk_image_added *entries, size_t count) {
    dnk_str previous = {"", 0};
    for (size_t i = 0; i < count; i++) {
        if (entries[i].spelling.size == 0 || !is_text(image, entries[i].spelling)) return false;
        const dnk_str spelling = dnk_image_text(image, entries[i].spelling);
        if (entries[i].id >= image->header.counts[DNK_TABLE_TOKENS]) return false;
        if (dnk_spelling_compare(previous, spelling) > 0) return false;
        previous = spelling;
    }
    return true;
}

static bool added_are_sound(const dnk_image *image) {
    for (size_t set = 0; set < DNK_ADDED_SETS; set++) {
        if (!entries_are_sound(image, image->added[set], image->header.counts[DNK_TABLE_ADDED + set])) return false;
    }
    return true;
}

/* Unigram has a piece for each token, so this checks only what safety needs. A walk stays within a table of any order,
 * and only after a user-defined piece does reading go on from where the piece ends. */
static bool pieces_are_sound(const dnk_image *image) {
    for (size_t i = 0; i < image->scoring.piece_count; i++) {
        const dnk_image_added *piece = &image->pieces[i];
        if (piece->spelling.size == 0 || piece->id >= image->header.counts[DNK_TABLE_TOKENS]) return false;
        if (!(piece->flags & DNK_TOKEN_DEFINED ? is_text : is_span)(image, piece->spelling)) return false;
    }
    return true;
}

bool dnk_character_map_is_sound(const dnk_character_map *map) {
    const dnk_str text = map->replacements;
    return text.size == 0 || (text.data[text.size - 1] == '\0' && dnk_unicode_check(text, NULL) == DNK_OK);
}

static bool steps_are_sound(const dnk_image *image) {
    const size_t count = image->header.counts[DNK_TABLE_STEPS];
    for (size_t i = 0; i < count; i++) {
        const dnk_image_step *step = &image->steps[i];
        if (step->kind >= DNK_STEP_KINDS || !is_text(image, step->pattern) || !is_text(image, step->content)) {
            return false;
        }
    }
    return count <= DNK_MAX_STEPS && image->header.normalizer_count <= count;
}

static dnk_status damaged(dnk_error *err, const char *why) {
    return dnk_fail(err, DNK_INVALID_MODEL, "the stored tokenizer is damaged: %s", why);
}

dnk_status dnk_image_read(dnk_bytes bytes, dnk_image *out, dnk_error *err) {
    *out = (dnk_image){0};
    if (bytes.size < sizeof out->header) return damaged(err, "it is too short");
    if ((uintptr_t)bytes.data % 8 != 0) return damaged(err, "it is not aligned");
    memcpy(&out->header, bytes.data, sizeof out->header);
    if (out->header.magic != DNK_IMAGE_MAGIC) return damaged(err, "its signature is wrong");
    if (out->header.version != DNK_IMAGE_VERSION && out->header.version != DNK_IMAGE_SCORED_VERSION) {
        return dnk_fail(
            err, DNK_UNSUPPORTED,
            "the stored tokenizer has version %u, and this library reads up to version %d; convert the model again",
            (unsigned)out->header.version, DNK_IMAGE_SCORED_VERSION);
    }
    if (!locate_tables(bytes, out)) return damaged(err, "its tables do not add up to its size");
    if (out->header.checksum != dnk_image_checksum(bytes)) return damaged(err, "its checksum is wrong");
    if (!tokens_are_sound(out) || !slots_are_sound(out) || !added_are_sound(out) || !steps_are_sound(out) ||
        !pieces_are_sound(out) || !dnk_character_map_is_sound(&out->map)) {
        return damaged(err, "its tables disagree");
    }
    return DNK_OK;
}

int dnk_spelling_compare(dnk_str a, dnk_str b) {
    const int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}
