/* The start of a character, in UTF-8 or as an escape, narrows it to a range, in which one must be allowed. */
#include "constrain/quoted.h"

#include "tokenizer/unicode.h"

enum { BETWEEN, UTF8_2, UTF8_3, UTF8_4, ESCAPE, UNIT, PAIR_SLASH, PAIR_U, PAIR_UNIT };
enum { HIGH = 0xD800, LOW = 0xDC00, SURROGATES_END = 0xE000, ASTRAL = 0x10000 };

const dnk_strings dnk_any_string = {.most = DNK_NEVER - 1};

bool dnk_strings_can_finish(const dnk_strings *strings, size_t state, uint32_t length) {
    const size_t lacking = length < strings->least ? strings->least - length : 0;
    return strings->shortest[lacking * strings->automaton->state_count + state] <= strings->most - length;
}

dnk_status dnk_strings_prepare(dnk_strings *strings, dnk_arena *arena, uint64_t *spent, bool *out_any, dnk_error *err) {
    const dnk_automaton *automaton = strings->automaton;
    *out_any = strings->least <= strings->most;
    if (!automaton || !*out_any) return DNK_OK;
    const size_t states = automaton->state_count;
    const size_t classes = automaton->class_count;
    strings->shortest = automaton->shortest;
    if (strings->least) {
        DNK_TRY(dnk_work_spend(spent, (uint64_t)strings->least * states * classes, err));
        uint32_t *table = dnk_arena_alloc(arena, (strings->least + 1) * states, sizeof *table);
        if (!table) return dnk_fail_memory(err);
        memcpy(table, automaton->shortest, states * sizeof *table);
        for (size_t at = states; at < (strings->least + 1) * states; at++) {
            const uint32_t *shorter = table + (at / states - 1) * states;
            const uint16_t *row = automaton->next + at % states * classes;
            table[at] = DNK_NEVER;
            for (size_t k = 0; k < classes; k++) {
                if (shorter[row[k]] < table[at]) table[at] = shorter[row[k]] + 1;
            }
        }
        strings->shortest = table;
    }
    *out_any = dnk_strings_can_finish(strings, 0, 0);
    return DNK_OK;
}

static uint16_t follow(const dnk_automaton *automaton, size_t state, uint32_t character) {
    return automaton->next[state * automaton->class_count + dnk_automaton_class(automaton, character)];
}

bool dnk_strings_hold(const dnk_strings *strings, dnk_str text) {
    size_t length = 0;
    size_t state = 0;
    for (size_t at = 0; at < text.size; length++) {
        const uint32_t character = (uint32_t)dnk_unicode_next(text.data, &at);
        if (strings->automaton) state = follow(strings->automaton, state, character);
    }
    if (length < strings->least || length > strings->most) return false;
    return !strings->automaton || strings->automaton->shortest[state] == 0;
}

/* Whether some character from `first` to `last` may come next. */
static bool admits(const dnk_strings *strings, const dnk_quoted_cursor *cursor, uint32_t first, uint32_t last) {
    if (first == 0) first = 1;
    if (first >= HIGH && first < SURROGATES_END) first = SURROGATES_END;
    if (last >= DNK_CHARACTERS_END) last = DNK_CHARACTERS_END - 1;
    if (first > last || cursor->length >= strings->most) return false;
    const dnk_automaton *automaton = strings->automaton;
    if (!automaton) return true;
    const uint16_t *row = automaton->next + cursor->state * automaton->class_count;
    for (size_t k = dnk_automaton_class(automaton, first); automaton->firsts[k] <= last; k++) {
        if (dnk_strings_can_finish(strings, row[k], cursor->length + 1)) return true;
    }
    return false;
}

static bool add_character(const dnk_strings *strings, dnk_quoted_cursor *cursor, uint32_t character) {
    if (cursor->length >= strings->most) return false;
    cursor->length++;
    cursor->code = character;
    cursor->phase = BETWEEN;
    if (!strings->automaton) return true;
    cursor->state = follow(strings->automaton, cursor->state, character);
    return dnk_strings_can_finish(strings, cursor->state, cursor->length);
}

static bool narrow_utf8(const dnk_strings *strings, dnk_quoted_cursor *cursor) {
    static const uint32_t least[] = {[UTF8_2] = 0x80, [UTF8_3] = 0x800, [UTF8_4] = ASTRAL};
    const uint32_t first = cursor->code << 6 * cursor->left;
    const uint32_t last = first + (1U << 6 * cursor->left) - 1;
    if (!admits(strings, cursor, first > least[cursor->phase] ? first : least[cursor->phase], last)) return false;
    return cursor->left > 0 || add_character(strings, cursor, first);
}

/* Keeps the part of a range that lies in [start, end), as offsets from `start`. */
static bool clip(dnk_regex_range *range, uint32_t start, uint32_t end) {
    if (range->last < start || range->first >= end) return false;
    *range = (dnk_regex_range){range->first > start ? range->first - start : 0,
                               (range->last < end ? range->last : end - 1) - start};
    return true;
}

/* `code` holds the digits so far: of one unit, or of both of a pair. */
static bool narrow_unit(const dnk_strings *strings, dnk_quoted_cursor *cursor) {
    const uint32_t digits = cursor->code << 4 * cursor->left;
    dnk_regex_range unit = {digits & 0xFFFF, (digits & 0xFFFF) + (1U << 4 * cursor->left) - 1};
    if (cursor->phase == PAIR_UNIT) {
        const uint32_t base = ASTRAL + (((digits >> 16) - HIGH) << 10);
        if (!clip(&unit, LOW, SURROGATES_END)) return false;
        return cursor->left ? admits(strings, cursor, base + unit.first, base + unit.last)
                            : add_character(strings, cursor, base + unit.first);
    }
    if (admits(strings, cursor, unit.first, unit.last)) return cursor->left || add_character(strings, cursor, digits);
    if (cursor->left == 0) cursor->phase = PAIR_SLASH;
    return clip(&unit, HIGH, LOW) &&
           admits(strings, cursor, ASTRAL + (unit.first << 10), ASTRAL + (unit.last << 10) + 0x3FF);
}

static bool step_escape(const dnk_strings *strings, dnk_quoted_cursor *cursor, uint8_t byte) {
    if (byte == 'u') {
        cursor->code = cursor->phase == ESCAPE ? 0 : cursor->code;
        cursor->phase = cursor->phase == ESCAPE ? UNIT : PAIR_UNIT;
        cursor->left = 4;
        return true;
    }
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, byte, sizeof letters - 1);
    return cursor->phase == ESCAPE && letter && add_character(strings, cursor, (uint8_t)meanings[letter - letters]);
}

static bool start_character(const dnk_strings *strings, dnk_quoted_cursor *cursor, uint8_t byte) {
    if (byte == '\\') {
        cursor->phase = ESCAPE;
        return admits(strings, cursor, 1, DNK_CHARACTERS_END);
    }
    if (byte < 0x80) return byte >= ' ' && add_character(strings, cursor, byte);
    if (byte < 0xC0 || byte >= 0xF8) return false;
    cursor->phase = cursor->left = (uint8_t)(UTF8_2 + (byte >= 0xE0) + (byte >= 0xF0));
    cursor->code = byte & (0x3FU >> cursor->left);
    return narrow_utf8(strings, cursor);
}

static bool continue_character(const dnk_strings *strings, dnk_quoted_cursor *cursor, uint8_t byte) {
    if (cursor->phase == ESCAPE || cursor->phase == PAIR_U) return step_escape(strings, cursor, byte);
    if (cursor->phase == PAIR_SLASH) {
        cursor->phase = PAIR_U;
        return byte == '\\';
    }
    cursor->left--;
    if (cursor->phase <= UTF8_4) {
        cursor->code = cursor->code << 6 | (byte & 0x3F);
        return (byte & 0xC0) == 0x80 && narrow_utf8(strings, cursor);
    }
    const bool is_letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'f';
    cursor->code = cursor->code << 4 | ((byte & 0xFU) + (is_letter ? 9 : 0));
    return (is_letter || (byte >= '0' && byte <= '9')) && narrow_unit(strings, cursor);
}

dnk_quoted_result dnk_quoted_step(const dnk_strings *strings, dnk_quoted_cursor *cursor, uint8_t byte) {
    if (cursor->phase == BETWEEN && byte == '"') {
        const bool matches = !strings->automaton || strings->automaton->shortest[cursor->state] == 0;
        return matches && cursor->length >= strings->least ? DNK_QUOTED_CLOSED : DNK_QUOTED_REFUSED;
    }
    const bool goes_on =
        cursor->phase == BETWEEN ? start_character(strings, cursor, byte) : continue_character(strings, cursor, byte);
    return goes_on ? DNK_QUOTED_OPEN : DNK_QUOTED_REFUSED;
}
