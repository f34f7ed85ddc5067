#include "constrain/plain.h"

#include "tokenizer/unicode.h"

enum { LOWER_HEX, LOWER, UPPER_HEX, UPPER, DIGIT, BEYOND_ASCII, RARE_MARK, FIRST_MARK };
enum { MAX_FRONT = 16 };

/* The kinds are those that patterns tend to tell apart. */
static uint32_t kind_of(uint8_t byte) {
    static const char marks[] = " .,-_'!?:;/@+#%&()*=<>$~";
    if (byte >= 'a' && byte <= 'z') return 1U << (byte <= 'f' ? LOWER_HEX : LOWER);
    if (byte >= 'A' && byte <= 'Z') return 1U << (byte <= 'F' ? UPPER_HEX : UPPER);
    if (byte >= '0' && byte <= '9') return 1U << DIGIT;
    if (byte >= 0x80) return 1U << BEYOND_ASCII;
    const char *mark = memchr(marks, byte, sizeof marks - 1);
    return 1U << (mark ? FIRST_MARK + (mark - marks) : RARE_MARK);
}

static bool needs_escape(uint8_t byte) {
    return byte < ' ' || byte == '"' || byte == '\\';
}

size_t dnk_plain_measure(dnk_str text, uint32_t *out_kinds) {
    size_t length = 0;
    *out_kinds = 0;
    for (size_t at = 0; at < text.size; at++) {
        const uint8_t byte = (uint8_t)text.data[at];
        length += (byte & 0xC0) != 0x80;
        if (needs_escape(byte) || length > DNK_MAX_PLAIN) return 0;
        *out_kinds |= kind_of(byte);
    }
    return *out_kinds & 1U << BEYOND_ASCII && dnk_unicode_check(text, NULL) != DNK_OK ? 0 : length;
}

/* The states that the plain texts of one length reach, unless they are refused. */
typedef struct front {
    uint16_t states[MAX_FRONT];
    size_t count;
} front;

static bool add_state(front *to, uint16_t state) {
    for (size_t i = 0; i < to->count; i++) {
        if (to->states[i] == state) return true;
    }
    if (to->count == MAX_FRONT) return false;
    to->states[to->count++] = state;
    return true;
}

static uint32_t kinds_of_class(const dnk_automaton *automaton, const uint32_t *ascii_kinds, size_t k) {
    const uint32_t first = automaton->firsts[k];
    const bool is_beyond = automaton->firsts[k + 1] > 0x80 && (first < 0xD800 || first > 0xDFFF);
    return (first < 0x80 ? ascii_kinds[k] : 0) | (uint32_t)is_beyond << BEYOND_ASCII;
}

/* Follows every text at once. With `narrows`, it finds the safe kinds: one is dropped as soon as any character of it is
 * refused. Otherwise it finds the possible ones. */
static void explore(uint32_t *by_length, bool narrows, const dnk_strings *strings, const dnk_quoted_cursor *cursor,
                    const uint32_t *ascii_kinds) {
    const dnk_automaton *automaton = strings->automaton;
    front from = {{cursor->state}, 1};
    uint32_t wanted = UINT32_MAX;
    uint32_t seen = 0;
    bool lost = false;
    for (uint32_t length = 1; length <= DNK_MAX_PLAIN && length <= strings->most - cursor->length; length++) {
        front to = {0};
        const bool is_known = !lost;
        for (size_t i = 0; i < from.count && is_known; i++) {
            const uint16_t *row = automaton->next + from.states[i] * automaton->class_count;
            for (size_t k = 0; k < automaton->class_count; k++) {
                const uint32_t kinds = kinds_of_class(automaton, ascii_kinds, k) & wanted;
                if (!kinds) continue;
                if (dnk_strings_can_finish(strings, row[k], cursor->length + length)) {
                    seen |= kinds;
                    lost |= !add_state(&to, row[k]);
                } else if (narrows) {
                    wanted &= ~kinds;
                }
            }
        }
        if (is_known ? to.count == 0 : narrows) return;
        by_length[length] = narrows ? wanted : is_known ? seen : UINT32_MAX;
        from = to;
    }
}

void dnk_plain_room_add(dnk_plain_room *room, const dnk_strings *strings, const dnk_quoted_cursor *cursor) {
    const dnk_automaton *automaton = strings->automaton;
    if (!automaton) {
        for (size_t length = 1; length <= DNK_MAX_PLAIN && length <= strings->most - cursor->length; length++) {
            room->safe[length] = room->possible[length] = UINT32_MAX;
        }
        return;
    }
    uint32_t ascii_kinds[0x80] = {0};
    for (uint8_t byte = 0; byte < 0x80; byte++) {
        if (!needs_escape(byte)) ascii_kinds[automaton->ascii_classes[byte]] |= kind_of(byte);
    }
    dnk_plain_room own = {0};
    explore(own.safe, true, strings, cursor, ascii_kinds);
    explore(own.possible, false, strings, cursor, ascii_kinds);
    for (size_t length = 1; length <= DNK_MAX_PLAIN; length++) {
        /* A mixture of two strings' safe kinds may be safe in neither. */
        if (room->safe[length] == 0) room->safe[length] = own.safe[length];
        room->possible[length] |= own.possible[length];
    }
}
