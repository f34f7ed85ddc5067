#include "constrain/matcher.h"

#include <stdlib.h>

#include "constrain/reading.h"

struct dnk_matcher {
    const dnk_grammar *grammar;
    size_t count;
    size_t cell_count;
    dnk_reading readings[DNK_MAX_READINGS];
    dnk_reading trials[2][DNK_MAX_READINGS];
    dnk_cell cells[DNK_MAX_CELLS]; /* Past `cell_count` they belong to a trial. */
    uint16_t moves[DNK_MAX_CELLS];
};

dnk_matcher *dnk_matcher_create(const dnk_grammar *grammar, bool spare_space) {
    dnk_matcher *matcher = malloc(sizeof *matcher); /* Most of it is never touched. */
    if (!matcher) return NULL;
    matcher->grammar = grammar;
    matcher->count = matcher->cell_count = 1;
    matcher->readings[0] = grammar->in_aside ? (dnk_reading){.phase = DNK_IN_ASIDE}
                                             : (dnk_reading){.phase = DNK_AT_START, .offset = spare_space};
    return matcher;
}

static dnk_stride try_text(dnk_matcher *matcher, dnk_str text, bool fixed_only) {
    dnk_stride stride = {.grammar = matcher->grammar,
                         .cells = matcher->cells,
                         .cell_count = matcher->cell_count,
                         .out = matcher->readings,
                         .count = matcher->count,
                         .fixed_only = fixed_only};
    for (size_t at = 0; at < text.size && stride.count; at++) {
        const dnk_reading *from = stride.out;
        const size_t count = stride.count;
        stride.out = matcher->trials[at % 2];
        stride.count = 0;
        stride.byte = (uint8_t)text.data[at];
        for (size_t i = 0; i < count; i++) dnk_reading_step(&stride, &from[i]);
    }
    return stride;
}

bool dnk_matcher_accepts(dnk_matcher *matcher, dnk_str text, bool fixed_only) {
    const dnk_reading *only = matcher->readings;
    if (matcher->count == 1 && only->phase == DNK_IN_STRING && !fixed_only) {
        /* The common case, several times faster. */
        dnk_quoted_cursor cursor = only->quoted;
        dnk_quoted_result result = DNK_QUOTED_OPEN;
        for (size_t at = 0; at < text.size && result == DNK_QUOTED_OPEN; at++) {
            result = dnk_quoted_step(&only->level.shape->strings, &cursor, (uint8_t)text.data[at]);
        }
        if (result != DNK_QUOTED_CLOSED) return result == DNK_QUOTED_OPEN;
    }
    return try_text(matcher, text, fixed_only).count > 0;
}

static void mark_links(uint16_t *moves, const dnk_level *level) {
    moves[level->up] = moves[level->keys] = 1;
}

static void move_links(const uint16_t *moves, dnk_level *level) {
    level->up = moves[level->up];
    level->keys = moves[level->keys];
}

/* Closes up the cells that some reading still leads to. */
static void collect(dnk_matcher *matcher) {
    uint16_t *moves = matcher->moves;
    memset(moves, 0, matcher->cell_count * sizeof *moves);
    for (size_t i = 0; i < matcher->count; i++) mark_links(moves, &matcher->readings[i].level);
    for (size_t cell = matcher->cell_count; cell-- > 1;) {
        if (moves[cell]) mark_links(moves, &matcher->cells[cell].level);
    }
    moves[0] = 0;
    uint16_t kept = 1;
    for (size_t cell = 1; cell < matcher->cell_count; cell++) {
        if (!moves[cell]) continue;
        matcher->cells[kept] = matcher->cells[cell];
        move_links(moves, &matcher->cells[kept].level);
        moves[cell] = kept++;
    }
    for (size_t i = 0; i < matcher->count; i++) move_links(moves, &matcher->readings[i].level);
    matcher->cell_count = kept;
}

_Static_assert(DNK_MAX_FREE_KEYS + DNK_MAX_VALUE_DEPTH + 2 <= DNK_MAX_CELLS / 4, "one reading's cells must fit");

bool dnk_matcher_advance(dnk_matcher *matcher, dnk_str text, bool fixed_only) {
    const dnk_stride stride = try_text(matcher, text, fixed_only);
    if (stride.count == 0) return false;
    memmove(matcher->readings, stride.out, stride.count * sizeof *stride.out);
    matcher->count = stride.count;
    matcher->cell_count = stride.cell_count;
    if (matcher->cell_count <= DNK_MAX_CELLS / 2) return true;
    for (collect(matcher); matcher->cell_count > DNK_MAX_CELLS * 3 / 8; collect(matcher)) {
        matcher->count = (matcher->count + 1) / 2;
    }
    return true;
}

bool dnk_matcher_is_complete(const dnk_matcher *matcher) {
    for (size_t i = 0; i < matcher->count; i++) {
        if (dnk_reading_is_complete(matcher->cells, &matcher->readings[i])) return true;
    }
    return false;
}

dnk_plain_room dnk_matcher_room(const dnk_matcher *matcher) {
    dnk_plain_room room = {0};
    for (const dnk_reading *it = matcher->readings; it < matcher->readings + matcher->count; it++) {
        if (it->phase == DNK_IN_ASIDE || (it->phase == DNK_IN_FREE_KEY && it->quoted.phase == 0)) {
            dnk_plain_room_add(&room, &dnk_any_string, &(dnk_quoted_cursor){0});
        } else if (it->phase == DNK_IN_STRING && it->quoted.phase == 0) {
            dnk_plain_room_add(&room, &it->level.shape->strings, &it->quoted);
        } else {
            memset(room.possible, 0xFF, sizeof room.possible);
        }
    }
    return room;
}
