/* A tree takes ten to seventy times the memory of its text, so a list that is too long is found before one is built.
 * This looks only at quotes and punctuation, and leaves it to the parser to say whether the text is JSON. */
#include "base/size.h"
#include "formats/json.h"

enum { LEVELS = DNK_JSON_CAP_KEYS + 1 };

/* An open list or object. */
typedef struct level {
    const dnk_json_cap *cap; /* NULL if it has none. */
    dnk_str key;             /* Of the member in hand. */
    size_t count;
} level;

static bool leads_to(const dnk_json_cap *cap, const level *levels, size_t depth) {
    for (size_t i = 0; i < depth; i++) {
        if (!cap->path[i] || !dnk_str_is(levels[i].key, cap->path[i])) return false;
    }
    return depth == DNK_JSON_CAP_KEYS || !cap->path[depth];
}

static void enter(const dnk_json_cap *caps, level *levels, size_t depth, bool is_object) {
    while (caps->what && !leads_to(caps, levels, depth)) caps++;
    const bool applies = caps->what && caps->is_object == is_object;
    /* An object is counted by its colons, and a list by its commas. */
    levels[depth] = (level){.cap = applies ? caps : NULL, .count = !is_object};
}

/* The offset of the closing quote, or the text's end. */
static size_t end_of_string(dnk_str text, size_t at) {
    while (at < text.size && text.data[at] != '"') at += text.data[at] == '\\' ? 2 : 1;
    return dnk_min(at, text.size);
}

dnk_status dnk_json_check_caps(dnk_bytes bytes, const dnk_json_cap *caps, dnk_error *err) {
    size_t least = SIZE_MAX;
    for (const dnk_json_cap *cap = caps; cap && cap->what; cap++) least = dnk_min(least, cap->limit);
    if (bytes.size / 2 <= least) return DNK_OK;
    const dnk_str text = dnk_text_of(bytes);
    level levels[LEVELS];
    dnk_str string = {0};
    for (size_t at = 0, depth = 0; at < text.size; at++) {
        const char c = text.data[at];
        if (c == '"') {
            const size_t start = at + 1;
            at = end_of_string(text, start);
            string = (dnk_str){text.data + start, at - start};
        } else if (c == '{' || c == '[') {
            if (depth < LEVELS) enter(caps, levels, depth, c == '{');
            depth++;
        } else if (c == '}' || c == ']') {
            depth -= depth > 0;
        } else if ((c == ':' || c == ',') && depth > 0 && depth <= LEVELS) {
            level *open = &levels[depth - 1];
            if (c == ':') open->key = string;
            const dnk_json_cap *cap = open->cap;
            if (!cap || cap->is_object != (c == ':')) continue;
            if (cap->uncounted && dnk_str_is(open->key, cap->uncounted)) continue;
            if (++open->count <= cap->limit) continue;
            return dnk_fail(err, DNK_LIMIT_EXCEEDED, "it is over the limit of %zu %s", cap->limit, cap->what);
        }
    }
    return DNK_OK;
}
