#include "tokenizer/piece_text.h"

#include "tokenizer/added.h"
#include "tokenizer/unicode.h"

/* A unit of the trie is a value, which has the top bit, or a node: a label in the low byte, these two flags, and above
 * them an offset. A node's children lie at its own index XOR that offset XOR their label, and its value at label 0. */
enum { HAS_VALUE = 1 << 8, FAR_OFFSET = 1 << 9 };
static const uint32_t value_bit = 1U << 31;

enum { LONGEST_RULE = 256 }; /* Bytes. Real rules have a few characters; a trie with a cycle has no end. */

static size_t offset_of(uint32_t unit) {
    return (size_t)(unit >> 10) << (unit & FAR_OFFSET ? 8 : 0);
}

static bool starts_character(dnk_str text, size_t at) {
    return at == text.size || (text.data[at] & 0xC0) != 0x80;
}

/* Applies the longest rule that starts `text`, if there is one. False if the map is damaged. */
static bool apply_rule(const dnk_character_map *map, dnk_str text, dnk_str *replacement, size_t *taken) {
    size_t node = offset_of(map->trie[0]), value = SIZE_MAX;
    for (size_t at = 0; at < text.size;) {
        const uint8_t byte = (uint8_t)text.data[at++];
        node ^= byte;
        if (node >= map->trie_count || at > LONGEST_RULE) return false;
        const uint32_t unit = map->trie[node];
        if ((unit & (value_bit | 0xFF)) != byte) break;
        node ^= offset_of(unit);
        if (!(unit & HAS_VALUE)) continue;
        if (node >= map->trie_count || !starts_character(text, at)) return false;
        value = map->trie[node] & ~value_bit;
        *taken = at;
    }
    if (value == SIZE_MAX) return true;
    if (value >= map->replacements.size || !starts_character(map->replacements, value)) return false;
    *replacement = dnk_str_of(map->replacements.data + value);
    return true;
}

/* Takes a user-defined piece, the characters of a rule or one character off `rest`, and gives what stands for it. */
static bool take(const dnk_vocabulary *vocabulary, dnk_str *rest, dnk_str *out) {
    const dnk_character_map *map = &vocabulary->image.map;
    const dnk_image_added *defined = dnk_defined_match(vocabulary, *rest);
    size_t taken = defined ? defined->spelling.size : 0;
    if (!defined) dnk_unicode_next(rest->data, &taken);
    *out = (dnk_str){rest->data, taken};
    if (!defined && map->trie_count > 0 && !apply_rule(map, *rest, out, &taken)) return false;
    *rest = (dnk_str){rest->data + taken, rest->size - taken};
    return true;
}

static void append_spelled(dnk_buffer *out, dnk_str text, dnk_str space) {
    size_t start = 0;
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] != ' ') continue;
        dnk_buffer_append(out, text.data + start, at - start);
        dnk_buffer_append(out, space.data, space.size);
        start = at + 1;
    }
    dnk_buffer_append(out, text.data + start, text.size - start);
}

static void trim_end(dnk_buffer *text, dnk_str space) {
    while (text->size >= space.size && memcmp(text->data + text->size - space.size, space.data, space.size) == 0) {
        text->size -= space.size;
    }
}

dnk_status dnk_piece_text_write(const dnk_vocabulary *vocabulary, dnk_fragment fragment, size_t room, dnk_buffer *out,
                                dnk_error *err) {
    const uint32_t options = vocabulary->image.scoring.options;
    const dnk_str space = dnk_str_of(options & DNK_SCORING_MARK_SPACES ? DNK_SPACE_MARK : " ");
    const bool squeeze = options & DNK_SCORING_SQUEEZE;
    const bool add_space = (options & DNK_SCORING_ADD_SPACE) && (fragment.first || !(options & DNK_SCORING_FIRST_ONLY));
    out->size = 0;
    if (add_space && !(options & DNK_SCORING_SPACE_AFTER)) dnk_buffer_append(out, space.data, space.size);
    bool drop_spaces = squeeze, blank = squeeze;
    for (dnk_str rest = fragment.text, part; rest.size > 0;) {
        if (!take(vocabulary, &rest, &part)) {
            return dnk_fail(err, DNK_INVALID_MODEL, "the tokenizer's precompiled character map is damaged");
        }
        blank = blank && dnk_str_is(part, " ");
        while (drop_spaces && part.size > 0 && part.data[0] == ' ') part = (dnk_str){part.data + 1, part.size - 1};
        if (part.size > 0) drop_spaces = squeeze && part.data[part.size - 1] == ' ';
        append_spelled(out, part, space);
        if (out->size > room) return dnk_refuse_growth(err);
    }
    if (squeeze) trim_end(out, space);
    if (add_space && (options & DNK_SCORING_SPACE_AFTER) && !blank) dnk_buffer_append(out, space.data, space.size);
    return out->failed ? dnk_fail_memory(err) : DNK_OK;
}
