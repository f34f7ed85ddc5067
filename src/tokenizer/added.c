#include "tokenizer/added.h"

#include "tokenizer/unicode.h"

/* The first of entries[low..high), which agree before `depth`, whose byte there is at least `byte`. */
static size_t lower_bound(const char *text, const dnk_image_added *entries, size_t low, size_t high, size_t depth,
                          int byte) {
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const dnk_image_span spelling = entries[middle].spelling;
        if (spelling.size > depth && (uint8_t)text[spelling.offset + depth] >= byte) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

const dnk_image_added *dnk_added_walk_on(dnk_added_walk *walk, char byte) {
    const size_t depth = walk->depth++;
    walk->low = lower_bound(walk->text, walk->entries, walk->low, walk->high, depth, (uint8_t)byte);
    walk->high = lower_bound(walk->text, walk->entries, walk->low, walk->high, depth, (uint8_t)byte + 1);
    if (walk->low == walk->high || walk->entries[walk->low].spelling.size != walk->depth) return NULL;
    return &walk->entries[walk->low];
}

dnk_added_found dnk_added_match(const dnk_vocabulary *vocabulary, dnk_added_set set, dnk_str text) {
    const dnk_image *image = &vocabulary->image;
    dnk_added_walk walk = {image->text, image->added[set], .high = image->header.counts[DNK_TABLE_ADDED + set]};
    dnk_added_found found = {0};
    while (walk.depth < text.size && walk.low < walk.high) {
        const dnk_image_added *entry = dnk_added_walk_on(&walk, text.data[walk.depth]);
        if (!entry) continue;
        found.longest = entry;
        found.any_special |= (entry->flags & DNK_ADDED_SPECIAL) != 0;
    }
    found.unfinished = walk.low < walk.high && walk.entries[walk.high - 1].spelling.size > text.size;
    return found;
}

const dnk_image_added *dnk_defined_match(const dnk_vocabulary *vocabulary, dnk_str text) {
    if (!vocabulary->starts_defined[(uint8_t)text.data[0]]) return NULL;
    const dnk_image *image = &vocabulary->image;
    dnk_added_walk walk = {image->text, image->pieces, .high = image->scoring.piece_count};
    const dnk_image_added *longest = NULL;
    while (walk.depth < text.size && walk.low < walk.high) {
        const dnk_image_added *entry = dnk_added_walk_on(&walk, text.data[walk.depth]);
        if (entry && (entry->flags & DNK_TOKEN_DEFINED)) longest = entry;
    }
    return longest;
}

/* The stand-in has the same length, and is neither escaped nor trimmed, so a template treats it like the original. */
char dnk_disguised_byte(char byte) {
    if (byte & 0x80) return (char)(byte ^ 1); /* The last byte of a character: this gives its neighbour. */
    return byte == '~' ? '^' : '~';
}

/* The last byte of the token's first visible character. */
static size_t byte_to_change(const char *text, size_t start, size_t end) {
    while (dnk_unicode_is_space(dnk_unicode_next(text, &start)) && start < end) continue;
    return start - 1;
}

bool dnk_vocabulary_disguise(const dnk_vocabulary *vocabulary, char *text, size_t size, bool continued) {
    size_t trimmed = size; /* A template may trim the text before it goes on. */
    for (size_t at = size; at > 0 && dnk_unicode_is_space(dnk_unicode_previous(text, &at));) trimmed = at;
    bool changed = false;
    for (size_t at = 0; at < size; at++) {
        if (!vocabulary->starts_added[DNK_ADDED_WRITTEN][(uint8_t)text[at]]) continue;
        const dnk_added_found found = dnk_added_match(vocabulary, DNK_ADDED_WRITTEN, (dnk_str){text + at, size - at});
        size_t end = found.any_special ? at + found.longest->spelling.size : 0;
        if (end == 0 && continued && at < trimmed &&
            dnk_added_match(vocabulary, DNK_ADDED_WRITTEN, (dnk_str){text + at, trimmed - at}).unfinished) {
            end = trimmed;
        }
        if (end == 0) continue;
        at = byte_to_change(text, at, end);
        text[at] = dnk_disguised_byte(text[at]);
        changed = true;
    }
    return changed;
}
