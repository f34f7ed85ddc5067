/* The parts of a pattern that stand for one character. */
#include <stdlib.h>

#include "base/size.h"
#include "constrain/regex_parser.h"
#include "tokenizer/unicode.h"

enum { LAST = DNK_CHARACTERS_END - 1, MAX_RANGES = 1 << 17, MANY = -1 };

/* The first `certain` ranges belong to the set in every dialect, and the rest only in some. */
typedef struct named_set {
    char letter;
    size_t certain, count;
    dnk_regex_range ranges[12];
} named_set;

static const named_set NAMED[] = {
    {'d', 1, 2, {{'0', '9'}, {0x660, LAST}}},
    {'w', 4, 5, {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, {0xAA, LAST}}},
    {'s',
     2,
     12,
     {{'\t', '\r'},
      {' ', ' '},
      {0x1C, 0x1F},
      {0x85, 0x85},
      {0xA0, 0xA0},
      {0x1680, 0x1680},
      {0x2000, 0x200A},
      {0x2028, 0x2029},
      {0x202F, 0x202F},
      {0x205F, 0x205F},
      {0x3000, 0x3000},
      {0xFEFF, 0xFEFF}}},
};
static const named_set LINE_ENDS = {'.', 1, 3, {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}};

bool dnk_regex_take(dnk_regex_parser *parser, const char *text) {
    const size_t size = strlen(text);
    if (parser->text.size - parser->at < size || memcmp(parser->text.data + parser->at, text, size) != 0) return false;
    parser->at += size;
    return true;
}

dnk_status dnk_regex_add_range(dnk_regex_parser *parser, uint32_t first, uint32_t last) {
    dnk_regex *regex = parser->regex;
    if (regex->range_count == MAX_RANGES) {
        return dnk_fail(parser->err, DNK_LIMIT_EXCEEDED, "it is over the limit of %d character ranges", MAX_RANGES);
    }
    if (!DNK_RESERVE(regex->ranges, regex->range_capacity, regex->range_count + 1)) return dnk_fail_memory(parser->err);
    regex->ranges[regex->range_count++] = (dnk_regex_range){first, last};
    return DNK_OK;
}

static int compare_ranges(const void *a, const void *b) {
    return (int)((const dnk_regex_range *)a)->first - (int)((const dnk_regex_range *)b)->first;
}

/* Replaces the ranges from `start` on by the gaps between them. */
static dnk_status invert(dnk_regex_parser *parser, size_t start) {
    dnk_regex *regex = parser->regex;
    const size_t end = regex->range_count;
    if (end > start) qsort(regex->ranges + start, end - start, sizeof *regex->ranges, compare_ranges);
    regex->range_count = start;
    uint32_t next = 0;
    for (size_t i = start; i < end; i++) {
        const dnk_regex_range range = regex->ranges[i];
        if (range.first > next) regex->ranges[regex->range_count++] = (dnk_regex_range){next, range.first - 1};
        if (range.last >= next) next = range.last + 1;
    }
    return next <= LAST ? dnk_regex_add_range(parser, next, LAST) : DNK_OK;
}

static dnk_status add_named(dnk_regex_parser *parser, const named_set *set, bool negated) {
    const size_t start = parser->regex->range_count;
    for (size_t i = 0; i < (parser->wide != negated ? set->count : set->certain); i++) {
        DNK_TRY(dnk_regex_add_range(parser, set->ranges[i].first, set->ranges[i].last));
    }
    return negated ? invert(parser, start) : DNK_OK;
}

static dnk_status read_code(dnk_regex_parser *parser, size_t digits, int32_t *out) {
    char hex[5] = "";
    memcpy(hex, parser->text.data + parser->at, dnk_min(digits, parser->text.size - parser->at));
    *out = (int32_t)strtol(hex, NULL, 16);
    if (strspn(hex, "0123456789abcdefABCDEF") != digits || (*out >= 0xD800 && *out <= 0xDFFF)) {
        return dnk_fail(parser->err, DNK_UNSUPPORTED, "\\x and \\u need 2 and 4 hexadecimal digits, and no surrogate");
    }
    parser->at += digits;
    return DNK_OK;
}

/* Gives one character, or adds a named set and gives MANY. */
static dnk_status read_member(dnk_regex_parser *parser, int32_t *out) {
    const bool escaped = dnk_regex_take(parser, "\\");
    if (parser->at == parser->text.size) return dnk_fail(parser->err, DNK_INVALID_ARGUMENT, "it ends too early");
    const int32_t character = *out = dnk_unicode_next(parser->text.data, &parser->at);
    const int32_t lower = character | 0x20;
    if (!escaped || !((lower >= 'a' && lower <= 'z') || (character >= '0' && character <= '9'))) return DNK_OK;
    if (character == 'x' || character == 'u') return read_code(parser, character == 'x' ? 2 : 4, out);
    for (size_t i = 0; i < DNK_COUNT_OF(NAMED); i++) {
        if (NAMED[i].letter != lower) continue;
        *out = MANY;
        return add_named(parser, &NAMED[i], character != lower);
    }
    static const char controls[] = "tnvfr";
    const char *control = strchr(controls, character);
    if (!control) return dnk_fail(parser->err, DNK_UNSUPPORTED, "the escape \\%c is not supported", (char)character);
    *out = '\t' + (int32_t)(control - controls);
    return DNK_OK;
}

static dnk_status read_class_item(dnk_regex_parser *parser) {
    int32_t first = 0;
    DNK_TRY(read_member(parser, &first));
    if (first == MANY) return DNK_OK;
    int32_t last = first;
    const bool is_last = parser->at + 1 < parser->text.size && parser->text.data[parser->at + 1] == ']';
    if (!is_last && dnk_regex_take(parser, "-")) DNK_TRY(read_member(parser, &last));
    if (last < first) return dnk_fail(parser->err, DNK_INVALID_ARGUMENT, "a range of characters is out of order");
    return dnk_regex_add_range(parser, (uint32_t)first, (uint32_t)last);
}

static dnk_status read_class(dnk_regex_parser *parser) {
    const size_t start = parser->regex->range_count;
    const bool negated = dnk_regex_take(parser, "^");
    if (dnk_regex_take(parser, "]")) return dnk_fail(parser->err, DNK_UNSUPPORTED, "an empty class is not supported");
    parser->wide ^= negated;
    while (!dnk_regex_take(parser, "]")) {
        if (dnk_regex_take(parser, "[:")) return dnk_fail(parser->err, DNK_UNSUPPORTED, "[:name:] is not supported");
        if (dnk_regex_take(parser, "&&")) {
            return dnk_fail(parser->err, DNK_UNSUPPORTED, "&& in a class is not supported");
        }
        DNK_TRY(read_class_item(parser));
    }
    parser->wide ^= negated;
    return negated ? invert(parser, start) : DNK_OK;
}

dnk_status dnk_regex_read_set(dnk_regex_parser *parser) {
    if (dnk_regex_take(parser, ".")) return add_named(parser, &LINE_ENDS, true);
    if (dnk_regex_take(parser, "[")) return read_class(parser);
    int32_t character = 0;
    DNK_TRY(read_member(parser, &character));
    return character == MANY ? DNK_OK : dnk_regex_add_range(parser, (uint32_t)character, (uint32_t)character);
}
