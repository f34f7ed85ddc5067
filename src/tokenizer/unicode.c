#include "tokenizer/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/size.h"

typedef struct range {
    int32_t first, last;
    char category[3];
} range;

/* Assigned in Unicode 15.0 to 16.0. */
static const range recent[] = {
    {0x897, 0x897, "Mn"},     {0xCF3, 0xCF3, "Mc"},     {0xECE, 0xECE, "Mn"},     {0x1B4E, 0x1B4F, "Po"},
    {0x1B7F, 0x1B7F, "Po"},   {0x1C89, 0x1C89, "Lu"},   {0x1C8A, 0x1C8A, "Ll"},   {0x2427, 0x2429, "So"},
    {0x2FFC, 0x2FFF, "So"},   {0x31E4, 0x31E5, "So"},   {0x31EF, 0x31EF, "So"},   {0xA7CB, 0xA7CC, "Lu"},
    {0xA7CD, 0xA7CD, "Ll"},   {0xA7DA, 0xA7DA, "Lu"},   {0xA7DB, 0xA7DB, "Ll"},   {0xA7DC, 0xA7DC, "Lu"},
    {0x105C0, 0x105F3, "Lo"}, {0x10D40, 0x10D49, "Nd"}, {0x10D4A, 0x10D4D, "Lo"}, {0x10D4E, 0x10D4E, "Lm"},
    {0x10D4F, 0x10D4F, "Lo"}, {0x10D50, 0x10D65, "Lu"}, {0x10D69, 0x10D6D, "Mn"}, {0x10D6E, 0x10D6E, "Pd"},
    {0x10D6F, 0x10D6F, "Lm"}, {0x10D70, 0x10D85, "Ll"}, {0x10D8E, 0x10D8F, "Sm"}, {0x10EC2, 0x10EC4, "Lo"},
    {0x10EFC, 0x10EFF, "Mn"}, {0x1123F, 0x11240, "Lo"}, {0x11241, 0x11241, "Mn"}, {0x11380, 0x11389, "Lo"},
    {0x1138B, 0x1138B, "Lo"}, {0x1138E, 0x1138E, "Lo"}, {0x11390, 0x113B5, "Lo"}, {0x113B7, 0x113B7, "Lo"},
    {0x113B8, 0x113BA, "Mc"}, {0x113BB, 0x113C0, "Mn"}, {0x113C2, 0x113C2, "Mc"}, {0x113C5, 0x113C5, "Mc"},
    {0x113C7, 0x113CA, "Mc"}, {0x113CC, 0x113CD, "Mc"}, {0x113CE, 0x113CE, "Mn"}, {0x113CF, 0x113CF, "Mc"},
    {0x113D0, 0x113D0, "Mn"}, {0x113D1, 0x113D1, "Lo"}, {0x113D2, 0x113D2, "Mn"}, {0x113D3, 0x113D3, "Lo"},
    {0x113D4, 0x113D5, "Po"}, {0x113D7, 0x113D8, "Po"}, {0x113E1, 0x113E2, "Mn"}, {0x116D0, 0x116E3, "Nd"},
    {0x11B00, 0x11B09, "Po"}, {0x11BC0, 0x11BE0, "Lo"}, {0x11BE1, 0x11BE1, "Po"}, {0x11BF0, 0x11BF9, "Nd"},
    {0x11F00, 0x11F01, "Mn"}, {0x11F02, 0x11F02, "Lo"}, {0x11F03, 0x11F03, "Mc"}, {0x11F04, 0x11F10, "Lo"},
    {0x11F12, 0x11F33, "Lo"}, {0x11F34, 0x11F35, "Mc"}, {0x11F36, 0x11F3A, "Mn"}, {0x11F3E, 0x11F3F, "Mc"},
    {0x11F40, 0x11F40, "Mn"}, {0x11F41, 0x11F41, "Mc"}, {0x11F42, 0x11F42, "Mn"}, {0x11F43, 0x11F4F, "Po"},
    {0x11F50, 0x11F59, "Nd"}, {0x11F5A, 0x11F5A, "Mn"}, {0x1342F, 0x1342F, "Lo"}, {0x13439, 0x1343F, "Cf"},
    {0x13440, 0x13440, "Mn"}, {0x13441, 0x13446, "Lo"}, {0x13447, 0x13455, "Mn"}, {0x13460, 0x143FA, "Lo"},
    {0x16100, 0x1611D, "Lo"}, {0x1611E, 0x16129, "Mn"}, {0x1612A, 0x1612C, "Mc"}, {0x1612D, 0x1612F, "Mn"},
    {0x16130, 0x16139, "Nd"}, {0x16D40, 0x16D42, "Lm"}, {0x16D43, 0x16D6A, "Lo"}, {0x16D6B, 0x16D6C, "Lm"},
    {0x16D6D, 0x16D6F, "Po"}, {0x16D70, 0x16D79, "Nd"}, {0x18CFF, 0x18CFF, "Lo"}, {0x1B132, 0x1B132, "Lo"},
    {0x1B155, 0x1B155, "Lo"}, {0x1CC00, 0x1CCEF, "So"}, {0x1CCF0, 0x1CCF9, "Nd"}, {0x1CD00, 0x1CEB3, "So"},
    {0x1D2C0, 0x1D2D3, "No"}, {0x1DF25, 0x1DF2A, "Ll"}, {0x1E030, 0x1E06D, "Lm"}, {0x1E08F, 0x1E08F, "Mn"},
    {0x1E4D0, 0x1E4EA, "Lo"}, {0x1E4EB, 0x1E4EB, "Lm"}, {0x1E4EC, 0x1E4EF, "Mn"}, {0x1E4F0, 0x1E4F9, "Nd"},
    {0x1E5D0, 0x1E5ED, "Lo"}, {0x1E5EE, 0x1E5EF, "Mn"}, {0x1E5F0, 0x1E5F0, "Lo"}, {0x1E5F1, 0x1E5FA, "Nd"},
    {0x1E5FF, 0x1E5FF, "Po"}, {0x1F6DC, 0x1F6DC, "So"}, {0x1F774, 0x1F776, "So"}, {0x1F77B, 0x1F77F, "So"},
    {0x1F7D9, 0x1F7D9, "So"}, {0x1F8B2, 0x1F8BB, "So"}, {0x1F8C0, 0x1F8C1, "So"}, {0x1FA75, 0x1FA77, "So"},
    {0x1FA87, 0x1FA89, "So"}, {0x1FA8F, 0x1FA8F, "So"}, {0x1FAAD, 0x1FAAF, "So"}, {0x1FABB, 0x1FABF, "So"},
    {0x1FAC6, 0x1FAC6, "So"}, {0x1FACE, 0x1FACF, "So"}, {0x1FADA, 0x1FADC, "So"}, {0x1FADF, 0x1FADF, "So"},
    {0x1FAE8, 0x1FAE9, "So"}, {0x1FAF7, 0x1FAF8, "So"}, {0x1FBCB, 0x1FBEF, "So"}, {0x2B739, 0x2B739, "Lo"},
    {0x2EBF0, 0x2EE5D, "Lo"}, {0x31350, 0x323AF, "Lo"},
};

/* Normalization neither changes these nor moves anything across them. All but U+11A7 gained a decomposition, a
 * composition or a combining class after Unicode 9. That one has none, but utf8proc 2.8 drops it after a syllable. */
static const int32_t inert[][2] = {
    {0x7FD, 0x7FD},     {0x897, 0x89F},     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},     {0xC3C, 0xC3C},
    {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x11A7, 0x11A7},   {0x1715, 0x1715},   {0x1ABF, 0x1AEB},
    {0x1DF6, 0x1DFA},   {0x32FF, 0x32FF},   {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xAB69, 0xAB69},
    {0x105C0, 0x105FF}, {0x10780, 0x107BF}, {0x10D00, 0x10FFF}, {0x11070, 0x11070}, {0x1133B, 0x1133B},
    {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11800, 0x11BFF}, {0x11D00, 0x11FFF}, {0x16100, 0x1613F},
    {0x16D40, 0x16D7F}, {0x16FF0, 0x16FF1}, {0x1CCD6, 0x1CCF9}, {0x1E030, 0x1E7FF}, {0x1F16C, 0x1F16C},
    {0x1FBF0, 0x1FBF9},
};

static size_t skip_ascii(dnk_str text, size_t at) {
    while (at < text.size && (uint8_t)text.data[at] < 0x80) at++;
    return at;
}

dnk_status dnk_unicode_check(dnk_str text, dnk_error *err) {
    for (size_t at = skip_ascii(text, 0); at < text.size; at = skip_ascii(text, at)) {
        int32_t character = 0;
        const utf8proc_ssize_t length =
            utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)dnk_min(text.size - at, 4), &character);
        if (length <= 0) return dnk_fail(err, DNK_INVALID_ARGUMENT, "invalid UTF-8 at byte offset %zu", at);
        at += (size_t)length;
    }
    return DNK_OK;
}

int32_t dnk_unicode_next(const char *text, size_t *offset) {
    int32_t character = (uint8_t)text[(*offset)++];
    if (character < 0x80) return character;
    const int more = 1 + (character >= 0xE0) + (character >= 0xF0);
    character &= 0x3F >> more;
    for (int i = 0; i < more; i++) character = character << 6 | (text[(*offset)++] & 0x3F);
    return character;
}

int32_t dnk_unicode_previous(const char *text, size_t *offset) {
    do {
        --*offset;
    } while ((text[*offset] & 0xC0) == 0x80);
    size_t start = *offset;
    return dnk_unicode_next(text, &start);
}

void dnk_unicode_append(dnk_buffer *out, int32_t character) {
    uint8_t bytes[4];
    dnk_buffer_append(out, bytes, (size_t)utf8proc_encode_char(character, bytes));
}

bool dnk_unicode_is_space(int32_t character) {
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           utf8proc_category_string(character)[0] == 'Z';
}

static const char *category_of(int32_t character) {
    if (utf8proc_category(character) == UTF8PROC_CATEGORY_CN) {
        for (size_t i = 0; i < DNK_COUNT_OF(recent); i++) {
            if (character >= recent[i].first && character <= recent[i].last) return recent[i].category;
        }
    }
    return utf8proc_category_string(character);
}

bool dnk_unicode_is_word(int32_t character) {
    /* The joiners, and letters in circles and squares. */
    static const int32_t others[][2] = {
        {0x200C, 0x200D}, {0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}};
    for (size_t i = 0; i < DNK_COUNT_OF(others); i++) {
        if (character >= others[i][0] && character <= others[i][1]) return true;
    }
    const char *category = category_of(character);
    return category[0] == 'L' || category[0] == 'M' || strstr("Nd Nl Pc", category) != NULL;
}

void dnk_unicode_append_recent(dnk_buffer *pattern, dnk_str category) {
    for (size_t i = 0; i < DNK_COUNT_OF(recent); i++) {
        if (dnk_str_equal(category, (dnk_str){recent[i].category, category.size == 1 ? 1 : 2})) {
            dnk_buffer_printf(pattern, "\\x{%X}-\\x{%X}", (unsigned)recent[i].first, (unsigned)recent[i].last);
        }
    }
}

static bool is_inert(int32_t character) {
    for (size_t i = 0; i < DNK_COUNT_OF(inert) && character >= inert[i][0]; i++) {
        if (character <= inert[i][1]) return true;
    }
    return false;
}

/* Decomposed characters that wait for the end of their combining sequence. */
typedef struct cluster {
    int32_t *items;
    size_t count;
    size_t capacity;
} cluster;

static int combining_class(int32_t character) {
    return utf8proc_get_property(character)->combining_class;
}

/* A stable merge sort by combining class; utf8proc's own ordering is quadratic in a run of marks. */
static void sort_marks(int32_t *marks, size_t count, int32_t *spare) {
    if (count < 2) return;
    const size_t half = count / 2;
    sort_marks(marks, half, spare);
    sort_marks(marks + half, count - half, spare);
    if (combining_class(marks[half - 1]) <= combining_class(marks[half])) return;
    memcpy(spare, marks, half * sizeof *marks);
    for (size_t left = 0, right = half, to = 0; left < half; to++) {
        const bool overtakes = right < count && combining_class(marks[right]) < combining_class(spare[left]);
        marks[to] = overtakes ? marks[right++] : spare[left++];
    }
}

static void flush(cluster *pending, bool compose, dnk_buffer *out) {
    size_t count = pending->count;
    pending->count = 0;
    if (count > 1) {
        if (!DNK_RESERVE(pending->items, pending->capacity, count + count / 2)) {
            out->failed = true;
            return;
        }
        for (size_t start = 0, end = 0; start < count; start = ++end) {
            while (end < count && combining_class(pending->items[end]) != 0) end++;
            sort_marks(pending->items + start, end - start, pending->items + count);
        }
        if (compose) {
            count = (size_t)utf8proc_normalize_utf32(pending->items, (utf8proc_ssize_t)count,
                                                     UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        }
    }
    if (count == 0) return;
    /* In place. Its final NUL needs the room of one more item, which a cluster always has. */
    const utf8proc_ssize_t size = utf8proc_reencode(pending->items, (utf8proc_ssize_t)count, 0);
    dnk_buffer_append(out, pending->items, (size_t)size);
}

void dnk_unicode_normalize(dnk_str text, bool compatibility, bool compose, dnk_buffer *out) {
    enum { LONGEST = 18 }; /* The decomposition of U+FDFA. */
    const utf8proc_option_t options = UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0);
    cluster pending = {0};
    for (size_t at = 0; at < text.size && !out->failed;) {
        const size_t run = skip_ascii(text, at) - at;
        if (run > 1) { /* Only its last character can join anything. */
            flush(&pending, compose, out);
            dnk_buffer_append(out, text.data + at, run - 1);
            at += run - 1;
        }
        const int32_t character = dnk_unicode_next(text.data, &at);
        const bool apart = is_inert(character);
        if (apart || character < 0x80) flush(&pending, compose, out); /* ASCII never joins what precedes it. */
        if (apart) {
            dnk_unicode_append(out, character);
        } else if (DNK_RESERVE(pending.items, pending.capacity, pending.count + LONGEST + 1)) {
            pending.count +=
                (size_t)utf8proc_decompose_char(character, pending.items + pending.count, LONGEST, options, NULL);
        } else {
            out->failed = true;
        }
    }
    flush(&pending, compose, out);
    free(pending.items);
}

void dnk_unicode_lowercase(dnk_str text, dnk_buffer *out) {
    for (size_t at = 0; at < text.size;) {
        const int32_t character = dnk_unicode_next(text.data, &at);
        dnk_unicode_append(out, utf8proc_tolower(character));
        if (character == 0x130) dnk_unicode_append(out, 0x307); /* A dotted capital I keeps its dot. */
    }
}

/* The 68 bytes that Latin-1 does not print are 0x00-0x20, 0x7F-0xA0 and 0xAD. They take U+0100 onwards, in order. */
int32_t dnk_character_of_byte(uint8_t byte) {
    if (byte <= 0x20) return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0) return 0x121 + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

int dnk_byte_of_character(int32_t character) {
    if (character < 0x100) return dnk_character_of_byte((uint8_t)character) == character ? character : -1;
    if (character <= 0x120) return character - 0x100;
    if (character < 0x143) return 0x7F + character - 0x121;
    return character == 0x143 ? 0xAD : -1;
}
