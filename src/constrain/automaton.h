/* A regex as a table: one state after each character. */
#ifndef DNK_CONSTRAIN_AUTOMATON_H
#define DNK_CONSTRAIN_AUTOMATON_H

#include "base/arena.h"
#include "base/fuzzing.h"
#include "constrain/regex.h"

enum { DNK_MAX_STATES = 4096, DNK_NEVER = INT32_MAX };

/* Compiling spends steps, so that no schema takes long, however it multiplies out. */
enum { DNK_MAX_WORK = DNK_OR_FUZZING(1 << 25, 1 << 21) };
dnk_status dnk_work_spend(uint64_t *spent, uint64_t steps, dnk_error *err);

/* State 0 is the start. A class is a range of characters that every state treats alike. */
typedef struct dnk_automaton {
    size_t state_count, class_count;
    const uint32_t *firsts; /* [class_count + 1], ascending. */
    uint8_t ascii_classes[128];
    const uint16_t *next;     /* [state_count][class_count] */
    const uint32_t *shortest; /* [state_count], the fewest characters to a match, or DNK_NEVER. */
} dnk_automaton;

/* No match holds U+0000 or a surrogate. */
dnk_status dnk_automaton_build(const dnk_regex *regex, dnk_arena *arena, uint64_t *spent, dnk_automaton *out,
                               dnk_error *err);

static inline size_t dnk_automaton_class(const dnk_automaton *automaton, uint32_t character) {
    if (character < 128) return automaton->ascii_classes[character];
    size_t low = automaton->ascii_classes[127];
    for (size_t end = automaton->class_count; end - low > 1;) {
        const size_t middle = (low + end) / 2;
        *(automaton->firsts[middle] <= character ? &low : &end) = middle;
    }
    return low;
}

#endif
