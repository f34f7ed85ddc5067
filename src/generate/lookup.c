#include "generate/lookup.h"

#include "base/size.h"

enum { LONG_MATCH = 4, LONGEST_MATCH = 24 };

/* The shortest match of each class, and how often the token after one repeats, before anything is known of the task. */
static const struct {
    size_t length;
    float prior;
} classes[DNK_LOOKUP_CLASSES] = {
    {1, 0.15F}, {2, 0.3F}, {3, 0.45F}, {LONG_MATCH, 0.55F}, {6, 0.7F}, {12, 0.85F}, {LONGEST_MATCH, 0.92F}};

typedef struct match {
    size_t length; /* 0 if the last token is new. */
    size_t next;   /* The index of the token that followed. */
} match;

void dnk_lookup_init(dnk_lookup_guesser *lookup) {
    lookup->cursor = 0;
    for (size_t i = 0; i < DNK_LOOKUP_CLASSES; i++) lookup->odds[i] = dnk_odds_start(classes[i].prior);
}

static size_t class_of(size_t length) {
    size_t index = DNK_LOOKUP_CLASSES - 1;
    while (classes[index].length > length) index--;
    return index;
}

static size_t distance(size_t a, size_t b) {
    return dnk_max(a, b) - dnk_min(a, b);
}

/* Of equal matches, the one nearest the cursor wins, since after an edit the copying resumes about where it stopped.
 * A plain scan is far cheaper than the attention over the same tokens, and has no index for a shift to spoil. */
static match find_match(const dnk_lookup_guesser *lookup, const int32_t *text, size_t length) {
    const size_t cursor = lookup->cursor ? lookup->cursor : length;
    match best = {0, 0};
    for (size_t next = 1; next < length; next++) {
        const size_t most = dnk_min(next, LONGEST_MATCH);
        size_t same = 0;
        while (same < most && text[next - 1 - same] == text[length - 1 - same]) same++;
        if (same > best.length || (same == best.length && distance(next, cursor) < distance(best.next, cursor))) {
            best = (match){same, next};
        }
    }
    return best;
}

size_t dnk_lookup_guess(const dnk_lookup_guesser *lookup, const dnk_step_price *price, int32_t *text, size_t length,
                        size_t most) {
    const match found = find_match(lookup, text, length);
    if (found.length == 0) return 0;
    dnk_wager wager = {.price = price, .count = most};
    for (size_t i = 0; i < most; i++) wager.chances[i] = lookup->odds[class_of(found.length + i)].chance;
    const size_t count = dnk_wager_best(&wager);
    for (size_t i = 0; i < count; i++) text[length + i] = text[found.next + i]; /* A short period runs into its copy. */
    return count;
}

void dnk_lookup_observe(dnk_lookup_guesser *lookup, const int32_t *text, size_t length, int32_t token) {
    const match found = find_match(lookup, text, length);
    if (found.length == 0) return;
    const bool held = text[found.next] == token;
    dnk_odds_record(&lookup->odds[class_of(found.length)], held);
    if (held && found.length >= LONG_MATCH) lookup->cursor = found.next + 1;
}
